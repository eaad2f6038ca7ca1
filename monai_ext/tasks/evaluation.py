"""What `evaluate` leaves to a task: reading the truth, the figures, and the body of the report."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from monai_ext.cohort.layout import Layout
from monai_ext.cohort.samples import named_apart
from monai_ext.cohort.sources import labelled_samples, split_scored, splits_named
from monai_ext.io.tables.predictions import TABLE
from monai_ext.tasks.baselines import compared
from monai_ext.tasks.predictor import Row


class Request(NamedTuple):
    source: Path
    """The model folder, or another tool's folder of results."""
    data: str | PathLike[str]
    split: str | None
    layout: Layout
    out: Path


class Report(NamedTuple):
    context: Mapping[str, Any]
    """For the template."""
    tables: Mapping[str, bytes] = {}


class Evaluation:
    """This one suits a `ScanTask`. A subclass's constructor sets ``samples``, ``split`` and ``predictor`` too."""

    table = TABLE
    more_tables: Sequence[str] = ()
    """The names of those that `report` makes."""
    template = "jobs/page.html.jinja"

    def __init__(self, task: Any, pool: Any, request: Request) -> None:
        samples = labelled_samples(request.data, splits_named(request.split), request.layout)
        self.task, self.pool = task, pool
        self.split, self.samples = split_scored(samples, request.split, request.data), named_apart(samples)
        self.targets = dict(zip(self.samples, task.targets(self.samples, pool.model), strict=True))
        self.predictor: Any = task.predictor(task, pool, self.samples, request.out / self.table)
        self.predictor.takes_fingerprints = True

    def figures(self, rows: Sequence[Row]) -> dict[str, Any]:
        """What ``metrics.json`` says of the scans that count."""
        samples, results = [row.sample for row in rows], [row.result.values for row in rows]
        return self.task.figures(samples, results, [self.targets[s] for s in samples]) | {"tta": self.task.options.tta}

    def baselines(self, rows: Sequence[Row], figures: Mapping[str, Any]) -> dict[str, Any] | None:
        """None for a model that was not trained here."""
        distribution = self.pool and self.pool.model.distribution
        if not (rows and distribution and (baseline := distribution.baseline)):
            return None
        samples, results = [row.sample for row in rows], [row.result.values for row in rows]
        linear = baseline.linear and baseline.linear.outputs(list(map(self.task.variables, samples)))
        targets = [self.targets[sample] for sample in samples]
        return compared(self.task, samples, results, targets, figures, baseline.constant, linear)

    def report(self, rows: Sequence[Row], seen: Sequence[str], is_edited: Callable[[Path], bool]) -> Report:
        """``seen`` says of each scan whether the model learned from it or its patient."""
        cases = [(row.sample, self.task.cells(row.result.values), leak) for row, leak in zip(rows, seen, strict=True)]
        return Report({"columns": self.task.columns, "cases": cases})

    def notes(self) -> list[str]:
        """Warnings about the figures."""
        return []
