"""The state that lets a run continue, kept in its run folder."""

import hashlib
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import torch

from monai_ext.cohort.samples import Sample
from monai_ext.errors import InputError, one_line
from monai_ext.io.atomic import write_files
from monai_ext.models.config import ModelConfig
from monai_ext.models.model import offline
from monai_ext.models.run_folder import RESUME_STATE, state_of
from monai_ext.models.steps import build_quietly
from monai_ext.models.weights import read_torch_file
from monai_ext.training.fitting import Fit
from monai_ext.training.prepared import PreparedScans

FORMAT = 2
# These may differ from the run that is resumed.
_FREE = {"format", "balance", "handlers", "positive_class", "threshold", "thresholds", "image_columns", "modalities"}
_FREE |= {f"training.{name}" for name in ("epochs", "patience", "precision", "calibrate", "threshold")}
_NEEDED = {"config", "scans", "epoch", "network", "optimizer", "best_weights", "best_metrics"}


def write_state(
    folder: Path, config: ModelConfig, scans: PreparedScans, start: str | None, fit: dict[str, Any]
) -> None:
    content = BytesIO()
    data = {"scans": _fingerprint(scans), "checksums": [scan.checksum for scan in (*scans.train, *scans.val)]}
    torch.save({"config": config.as_data(), "start": start, **data, **fit}, content)
    write_files(folder, {RESUME_STATE: content.getvalue()})


def read_state(folder: Path | None) -> dict[str, Any] | None:
    if folder is None or (path := state_of(folder)) is None:
        return None
    state = read_torch_file(path)
    if (
        not isinstance(state, dict)
        or state.get("format") not in (1, FORMAT)
        or any(state.get(key) is None for key in _NEEDED)
    ):
        raise InputError(f"{path} is not the state of a run that this monai-ext can resume")
    state["config"].setdefault("pet_units", "stored")
    return state


def is_from_0_1(state: dict[str, Any] | None) -> bool:
    """Such a run keeps that release's splits, and its probabilities stay uncorrected."""
    return state is not None and state["format"] == 1


def units_of_0_1(samples: Sequence[Sample]) -> list[str]:
    """What that release kept on one side of a split."""
    return [sample.group_key() or sample.places()[0] for sample in samples]


def stored_sections(state: dict[str, Any], own: dict[str, Any], *, trust: bool) -> dict[str, Any]:
    """Return the stored config. What the user's own does not replace may come from someone else, so it needs trust."""
    if not trust:
        build_quietly(offline({key: value for key, value in state["config"].items() if key not in own}), trust=False)
    return state["config"]


def check_same_run(
    state: dict[str, Any], config: ModelConfig, scans: PreparedScans, start: str | None, folder: Path
) -> None:
    """``start`` is a digest of the weights that it was fine-tuned from."""
    before, now = (_settings(data) for data in (state["config"], config.as_data()))
    for key in before | now:
        if key not in _FREE and before.get(key) != now.get(key):
            raise InputError(f"cannot resume {folder}: {key} was {before.get(key)} and is now {now.get(key)}")
    if state.get("start") != start:
        raise InputError(f"cannot resume {folder}: pass the same --weights as at its start, if any")
    if state["scans"] != _fingerprint(scans):
        advice = (
            "; if it began without a column of splits or patients that is now used, it may have leaked, so start again "
            "with --overwrite, or go on as before with --split-column none or --group-column none"
        ) * is_from_0_1(state)
        also = ", variables" * bool(config.features)
        raise InputError(f"cannot resume {folder}: it was trained on other scans, labels{also} or splits{advice}")
    for scan, checksum in zip((*scans.train, *scans.val), state.get("checksums", ()), strict=False):
        if scan.checksum != checksum:
            raise InputError(f"cannot resume {folder}: {scan.sample.name} has changed since the run began")
    if now["training.epochs"] < state["epoch"]:
        raise InputError(f"cannot resume {folder} to epoch {now['training.epochs']}: it has done {state['epoch']}")


def restore(fit: Fit, state: dict[str, Any], folder: Path) -> None:
    try:
        fit.load_state_dict(state)
    except (RuntimeError, ValueError) as error:
        raise InputError(f"cannot resume {folder}: its state does not fit the network: {one_line(error)}") from error


def _settings(config: dict[str, Any]) -> dict[str, Any]:
    sections = {key: value for key, value in config.items() if key != "training"}
    return sections | {f"training.{key}": value for key, value in config["training"].items()}


def _fingerprint(scans: PreparedScans) -> str:
    """Only the last part of each name counts, so that the data may move."""
    rows = [(Path(s.sample.name).name, s.target, s.sample.split, *s.variables) for s in (*scans.train, *scans.val)]
    return hashlib.sha256(ascii(rows).encode()).hexdigest()
