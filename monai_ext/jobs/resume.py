"""Find out what is left of a job, so that any run can finish another's work."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from monai_ext import distributed
from monai_ext.cohort.samples import Sample
from monai_ext.errors import InputError
from monai_ext.jobs.journal import Journal
from monai_ext.jobs.table import Table
from monai_ext.jobs.task import Result, Task


class Past(NamedTuple):
    """What earlier runs have left, by the key of each scan."""

    results: dict[str, Result]
    deaths: Counter[str]
    in_table: set[str]


class Job(NamedTuple):
    task: Task
    samples: Sequence[Sample]
    keys: list[str]
    journal: Journal
    table: Table
    past: Past


def open_job(task: Task, samples: Sequence[Sample], path: Path, *, overwrite: bool) -> Job:
    """Refuse a table that is not this job's, or bring it up to date. Every process calls it, and the first writes."""
    journal, table = Journal(path, task.settings), Table(path, task.columns)
    distributed.check_alike("model or settings", journal.settings)
    distributed.check_alike("scans", [sample.name for sample in samples])
    keys, past = distributed.on_first(lambda: _take_over(task, samples, journal, table, overwrite))
    return Job(task, samples, keys, journal, table, past)


def _take_over(
    task: Task, samples: Sequence[Sample], journal: Journal, table: Table, overwrite: bool
) -> tuple[list[str], Past]:
    path, names = table.path, [sample.name for sample in samples]
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is {'a folder' if path.is_dir() else 'not a regular file'}; name a CSV file")
    earlier = None if overwrite else table.earlier_results(journal, names)
    keys = journal.keys_of(samples, earlier or ())
    if earlier is None:
        path.unlink(missing_ok=True)  # First, so that no crash leaves old rows beside the new job's record.
        journal.clear()
        earlier = {}
    known = [(name, key) for name, key in zip(names, keys, strict=True) if key in earlier]
    results = {key: earlier[key] for name, key in known if task.is_written(name, key)}
    table.details.unlink(missing_ok=True)
    table.write((name, earlier[key]) for name, key in known)
    journal.acquit(results)
    return keys, Past(results, journal.deaths(), set(earlier))
