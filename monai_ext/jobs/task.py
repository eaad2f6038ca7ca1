"""All that a job knows of its work."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Protocol, TypeVar

from monai_ext.cohort.samples import Sample

Prepared = TypeVar("Prepared")
Output = TypeVar("Output")


class Result(NamedTuple):
    """What became of one scan: ``values`` that JSON can hold, perhaps with doubts, or else an error."""

    values: Mapping[str, Any] = {}
    doubts: tuple[str, ...] = ()
    error: str = ""


class Entry(NamedTuple):
    sample: Sample
    key: str
    """It stands for the scan as it is now, under the task's settings."""
    result: Result


class Columns(Protocol):
    """How results appear in the table, and in the details beside it. Each row starts with the scan's name."""

    header: list[str]
    details_header: list[str]

    def row(self, name: str, result: Result) -> list[str]:
        """Its second cell is empty if, and only if, the scan failed."""

    def details(self, entry: Entry) -> list[str]: ...


class Task(Protocol[Prepared, Output]):
    """Several threads call `prepare`, `run` and `write` at once. An error costs only that scan.

    Only an `OSError`, or an `InputError` that is no `ScanError`, ends the job.
    """

    title: str
    """For the progress bar."""
    settings: Mapping[str, Any]
    """What results depend on besides the scan, with the model's digest under ``model``."""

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

    def write(self, prepared: Prepared, output: Output, key: str) -> Result:
        """Write the scan's own files, if it has any."""

    def is_written(self, name: str, key: str) -> bool:
        """Whether those files are still there. If not, a resumed job does the scan again."""
