"""What several commands print, and how they end."""

import os
import sys
from collections.abc import Sequence

import typer

import monai_ext
from monai_ext.wording import counted

_FAILURES_SHOWN = 10


def say(done: "monai_ext.Outcome") -> None:
    """Under torchrun one process speaks and sets the status, since torchrun ends all at the first that is not 0."""
    if os.environ.get("RANK", "0") != "0" and int(os.environ.get("WORLD_SIZE", "1")) > 1:
        raise typer.Exit(0)
    print(done.summary)


def finish(failures: Sequence[str]) -> None:
    for failure in failures[:_FAILURES_SHOWN]:
        complain("failed", failure)
    if len(failures) > _FAILURES_SHOWN:
        complain("failed", counted(len(failures) - _FAILURES_SHOWN, "more scan"))
    if failures:
        raise typer.Exit(1)


def complain(kind: str, message: object) -> None:
    print(f"{kind}: {' '.join(str(message).splitlines())}", file=sys.stderr)
