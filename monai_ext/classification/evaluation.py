"""A model against labels."""

import json
from os import PathLike
from pathlib import Path

import numpy as np
import torch

from monai_ext.classification.config import FORMAT
from monai_ext.classification.labels import class_numbers
from monai_ext.classification.metrics import measure
from monai_ext.classification.model import ScanModel
from monai_ext.classification.outcome import Outcome
from monai_ext.classification.prediction import check_replaceable, score_into_table
from monai_ext.classification.samples import Sample, labelled_samples
from monai_ext.errors import InputError
from monai_ext.handlers.prediction_table import probabilities_of
from monai_ext.io.atomic import write_files

METRICS = "metrics.json"
PREDICTIONS = "predictions.csv"


def evaluate(
    model: str | PathLike[str],
    data: str | PathLike[str],
    out: str | PathLike[str],
    *,
    trust: bool = False,
    overwrite: bool = False,
    progress: bool = False,
) -> Outcome:
    """Score the test split, or every scan of data that has no splits; write ``metrics.json`` and ``predictions.csv``.

    Args:
        model: a model folder from `train` or `pack`.
        data: a table with ``image`` and ``label``, a folder for each class, or a MedMNIST file.
        out: the folder to write to. An earlier evaluation of the same scans is replaced.
        trust: let the model's config import code and write files.
        overwrite: replace whatever files have those two names.
        progress: show a progress bar on standard error.
    """
    folder = Path(out)
    samples = labelled_samples(data, ["test"])
    opened = ScanModel.open(model, trust=trust)
    numbers = class_numbers(samples, opened.classes)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; name a folder")
    if not overwrite:
        check_replaceable(folder / PREDICTIONS, opened.classes, samples)
        _check_own_metrics(folder / METRICS)
    (folder / METRICS).unlink(missing_ok=True)  # It must never describe another table than the one beside it.

    labels: list[int] = []
    probabilities: list[list[float]] = []

    def keep(sample: Sample, logits: torch.Tensor) -> None:
        labels.append(numbers[sample])
        probabilities.append(probabilities_of(logits).tolist())

    failures = score_into_table(opened, samples, folder / PREDICTIONS, progress=progress, on_result=keep)
    metrics = {
        "format": FORMAT,
        **measure(np.array(labels, dtype=int), np.reshape(probabilities, (-1, len(opened.classes)))),
        "classes": opened.classes,
        "split": samples[0].split,
        "failed": len(failures),
    }
    write_files(folder, {METRICS: f"{json.dumps(metrics, indent=2)}\n".encode()})
    return Outcome(out=folder, count=len(labels), failures=failures, metrics=metrics)


def _check_own_metrics(path: Path) -> None:
    try:
        own = not path.exists() or {"format", "auc", "confusion"} <= set(json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        own = False
    if not own:
        raise InputError(f"{path} exists and is not from evaluate; choose another folder or pass --overwrite")
