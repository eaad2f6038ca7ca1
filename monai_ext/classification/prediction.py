"""A model over scans, into a predictions table."""

from collections.abc import Callable, Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Engine, Events

from monai_ext import registry
from monai_ext.classification.engines import progress_bars, quiet_engine
from monai_ext.classification.model import ScanModel
from monai_ext.classification.outcome import Outcome
from monai_ext.classification.pipeline import ScanError
from monai_ext.classification.samples import Sample, unlabelled_samples
from monai_ext.errors import InputError
from monai_ext.handlers.prediction_table import PredictionTable, rows_of_own_table
from monai_ext.io.cells import as_text_cell


def predict(
    model: str | PathLike[str],
    inputs: str | PathLike[str] | Iterable[str | PathLike[str]],
    out: str | PathLike[str],
    *,
    trust: bool = False,
    overwrite: bool = False,
    progress: bool = False,
) -> Outcome:
    """Classify scans and write a row for each as soon as it is done. A scan that fails gets a row with the cause.

    Args:
        model: a model folder from `train` or `pack`.
        inputs: scans, folders to search, tables with an ``image`` column or MedMNIST files.
        out: the CSV file. An earlier table for the same classes is replaced if this run covers all its results.
        trust: let the model's config import code and write files.
        overwrite: replace whatever file is at ``out``.
        progress: show a progress bar on standard error.
    """
    samples = unlabelled_samples([inputs] if isinstance(inputs, str | PathLike) else inputs)
    opened = ScanModel.open(model, trust=trust)
    if not overwrite:
        check_replaceable(Path(out), opened.classes, samples)
    failures = score_into_table(opened, samples, Path(out), progress=progress)
    return Outcome(out=Path(out), count=len(samples) - len(failures), failures=failures)


def check_replaceable(table: Path, classes: Sequence[str], samples: Sequence[Sample]) -> None:
    """Refuse a file that is not a table for these classes, or that has a result which this run would not bring back."""
    names = {as_text_cell(sample.name).encode(errors="backslashreplace").decode() for sample in samples}
    for row in rows_of_own_table(table, classes):
        if len(row) > 1 and row[1] and row[0] not in names:
            raise InputError(
                f"{table} holds results for other scans, such as {row[0]}; choose another path or pass --overwrite"
            )


def score_into_table(
    model: ScanModel,
    samples: Sequence[Sample],
    table: Path,
    *,
    progress: bool,
    on_result: Callable[[Sample, torch.Tensor], None] | None = None,
) -> tuple[str, ...]:
    """Score one scan at a time, so that no scan's shape, fault or values touch another's row; return the failures."""
    failures = []

    def step(_: Engine, sample: Sample) -> list[dict[str, Any]]:
        try:
            logits = model.score(sample)
        except ScanError as error:
            failures.append(str(error))
            return [{"image": sample.name, "error": str(error).removeprefix(f"{sample.name}: ")}]
        if on_result:
            on_result(sample, logits)
        return [{"image": sample.name, "pred": logits}]

    if table.is_dir():
        raise InputError(f"{table} is a folder; name a CSV file")
    engine = quiet_engine(step)
    registry.get(PredictionTable.__name__)(table, model.classes, overwrite=True).attach(engine)
    with progress_bars(progress) as bars:
        task = bars.add_task("Classifying", total=len(samples))
        engine.add_event_handler(Events.ITERATION_COMPLETED, lambda: bars.advance(task))
        engine.run(samples)
    return tuple(failures)
