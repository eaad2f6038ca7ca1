"""All that a job knows of its work."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from monai_ext.cohort.samples import Sample

Prepared = TypeVar("Prepared")
Output = TypeVar("Output")


class Result(NamedTuple):
    """What became of one scan: ``values`` that JSON can hold, perhaps with doubts. With an error, it is tried again."""

    values: Mapping[str, Any] = {}
    doubts: tuple[str, ...] = ()
    error: str = ""


class Entry(NamedTuple):
    sample: Sample
    key: str
    """It stands for the scan's name and files, under the task's settings."""
    result: Result


class Columns(Protocol):
    """How results appear in the table, and in the details beside it. Each row starts with the scan's name.

    The table itself adds a last column, ``warning``, for the doubts.
    """

    header: list[str]
    details_header: list[str]

    def row(self, name: str, result: Result) -> list[str]:
        """Its second cell is empty if, and only if, the scan failed."""

    def details(self, entry: Entry) -> list[str]: ...


class Task(Protocol[Prepared, Output]):
    """Several threads call `prepare`, `run` and `finish` at once. An error costs only that scan.

    Only an `OSError`, or an `InputError` that is no `ScanError`, ends the job.
    """

    title: str
    """For the progress bar."""
    settings: Mapping[str, Any]
    """What results depend on besides the scan, with the model's digest under ``model``."""
    code: str
    """A fingerprint of the code that makes the results. Once it changes, every scan is done again."""

    @property
    def columns(self) -> Columns: ...

    def start(self, trials: Iterable[Prepared], count: int, threads: int) -> int | None:
        """Get ready for ``count`` scans on so many cores, and say how many may run at once if not one on each.

        A trial is prepared only when it is asked for.
        """

    def prepare(self, sample: Sample) -> Prepared:
        """Read one scan and make the network's input of it."""

    def run(self, prepared: Prepared) -> Output:
        """Run the network on all that one scan needs."""

    def finish(self, prepared: Prepared, output: Output) -> tuple[Result, Sequence[bytes]]:
        """Return the scan's result, and the content of each of its `files_of`, or of none."""

    def files_of(self, sample: Sample, key: str) -> Sequence[Path]:
        """The scan's own outputs, which the job writes. If one is gone, a resumed job does the scan again."""

    def result_of_edited(self, sample: Sample) -> Result | None:
        """Someone has edited one of those, so it stays. Return the result if it comes from that file alone."""
