"""What several commands print, and how they end."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import typer

from monai_ext import classification

_FAILURES_SHOWN = 10
_TITLES = {"auc": "AUC", "accuracy": "accuracy", "dice": "Dice", "hd95": "HD95 (mm)", "surface_dice": "surface Dice"}


def scores(metrics: Mapping[str, Any]) -> str:
    return ", ".join(f"{title} {_shown(metrics[name])}" for name, title in _TITLES.items() if name in metrics)


def say_sensitivity(metrics: Mapping[str, Any]) -> None:
    if name := metrics.get("positive_class"):
        print(
            f"Sensitivity {_shown(metrics['sensitivity'])} and specificity {_shown(metrics['specificity'])} for {name}."
        )


def _shown(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.3f}"


def say_how_it_ran(done: "classification.Outcome", table: Path) -> None:
    from monai_ext.jobs.table import details_beside

    if details_beside(table).exists():
        print(f"Details of each scan, such as warnings, are in {details_beside(table)}.")
    print(f"Back end: {done.backend}." if done.backend else "No network ran.")


def leave_the_rest_to_rank_0() -> None:
    """Under torchrun one process speaks and sets the status, since torchrun ends all at the first that is not 0."""
    if os.environ.get("RANK", "0") != "0" and int(os.environ.get("WORLD_SIZE", "1")) > 1:
        raise typer.Exit(0)


def finish(failures: Sequence[str]) -> None:
    for failure in failures[:_FAILURES_SHOWN]:
        complain("failed", failure)
    if len(failures) > _FAILURES_SHOWN:
        complain("failed", f"{len(failures) - _FAILURES_SHOWN} more scans")
    if failures:
        raise typer.Exit(1)


def complain(kind: str, message: object) -> None:
    print(f"{kind}: {' '.join(str(message).splitlines())}", file=sys.stderr)
