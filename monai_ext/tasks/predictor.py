"""All that a job knows of its work: how one scan becomes a row of a table, and perhaps some files."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from monai_ext.cohort.samples import Sample
from monai_ext.models.pool import Pool
from monai_ext.tasks.code import code_of
from monai_ext.tasks.task import Task

Prepared = TypeVar("Prepared")
Output = TypeVar("Output")


class Result(NamedTuple):
    """What became of one scan: ``values`` that JSON can hold, perhaps with doubts. With an error, it is tried again."""

    values: Mapping[str, Any] = {}
    doubts: tuple[str, ...] = ()
    error: str = ""


class Row(NamedTuple):
    sample: Sample
    key: str
    """It stands for the scan's name and files, under the job's settings."""
    result: Result


class Predictor(Generic[Prepared, Output]):
    """Several threads call `prepare`, `run` and `finish` at once. An error costs only that scan.

    Only an `OSError`, or an `InputError` that is no `ScanError`, ends the job. `predict` makes a subclass's object of
    the task, the pool, the samples and ``--out``.
    """

    verbs = ("Predicting", "Predicted")
    table = ""
    """The table's name, if ``--out`` is a folder."""
    columns: Sequence[str]
    """Those between ``image`` and ``error``. A scan that has a result must fill the first."""
    detail_columns: Sequence[str] = ()
    """Those of the table of details, between ``image`` and ``warning``."""
    folders: Mapping[str, Path] = {}
    """Where the scans' own files go, by what they are called."""
    remark = ""
    """What to tell the user after `start`."""

    def __init__(self, task: Task, pool: Pool | None) -> None:
        model = pool.model if pool else None
        # What results depend on besides the scan. A job is not resumed under other settings, and starts anew under
        # other code.
        self.settings: dict[str, Any] = {"model": model.digest, "precision": task.options.precision} if model else {}
        self.code = code_of(type(task), model)

    def start(self, trials: Iterable[Prepared], count: int, threads: int) -> int | None:
        """Get ready for ``count`` scans on so many cores, and say how many may run at once if not one on each.

        A trial is prepared only when it is asked for.
        """

    def prepare(self, sample: Sample) -> Prepared:
        """Read one scan and make the network's input of it."""
        raise NotImplementedError

    def run(self, prepared: Prepared) -> Output:
        """Run the network on all that one scan needs."""
        raise NotImplementedError

    def finish(self, prepared: Prepared, output: Output) -> tuple[Result, Sequence[bytes]]:
        """Return the scan's result, and the content of each of its `files_of`, or of none."""
        raise NotImplementedError

    def cells(self, values: Mapping[str, Any]) -> Sequence[object]:
        return [values[name] for name in self.columns]

    def details(self, row: Row) -> Sequence[object]:
        return ()

    def files_of(self, sample: Sample, key: str) -> Sequence[Path]:
        """The scan's own outputs, which the job writes. If one is gone, a resumed job does the scan again."""
        return ()

    def result_of_edited(self, sample: Sample) -> Result | None:
        """Someone has edited one of those, so it stays. Return the result if it comes from that file alone."""
