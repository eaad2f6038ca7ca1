"""Find out what is left of a job, so that any run can finish another's work."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from monai_ext import distributed
from monai_ext.cohort.samples import Sample
from monai_ext.errors import InputError
from monai_ext.io.discovery.sources import files_behind
from monai_ext.jobs.journal import Journal, Record
from monai_ext.jobs.seals import files_of, is_unbroken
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
    journal: Journal
    table: Table
    keys: list[str]
    behind: Mapping[Path, list[Path]]
    past: Past


def open_job(task: Task, samples: Sequence[Sample], path: Path, *, overwrite: bool) -> Job:
    """Refuse a table that is not this job's, or bring it up to date. Every process calls it, and the first writes."""
    journal, table = Journal(path, task.settings), Table(path, task.columns)
    distributed.check_alike("model or settings", journal.settings)
    distributed.check_alike("scans", [sample.name for sample in samples])
    found = distributed.on_first(lambda: _take_over(task, samples, journal, table, overwrite))
    return Job(task, samples, journal, table, *found)


def _take_over(
    task: Task, samples: Sequence[Sample], journal: Journal, table: Table, overwrite: bool
) -> tuple[list[str], Mapping[Path, list[Path]], Past]:
    path, names = table.path, [sample.name for sample in samples]
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is {'a folder' if path.is_dir() else 'not a regular file'}; name a CSV file")
    records = None if overwrite else table.earlier_records(journal, names)
    behind = files_behind(sample.source for sample in samples if isinstance(sample.source, Path))
    for sample in samples:
        if isinstance(sample.source, Path) and (others := [*sample.channels, *sample.masks]):
            further = files_behind(others)
            behind[sample.source] = [*behind.get(sample.source, ()), *(f for o in others for f in files_of(o, further))]
    keys = journal.keys_of(samples, behind, {record.key for record in records or ()})
    if records is None:
        path.unlink(missing_ok=True)  # First, so that no crash leaves old rows beside the new job's record.
        journal.clear()
    earlier = _still_true(records or [], dict(zip(keys, samples, strict=True)), behind)
    known = [(name, key) for name, key in zip(names, keys, strict=True) if key in earlier]
    results = {key: earlier[key] for name, key in known if task.is_written(name, key)}
    table.details.unlink(missing_ok=True)
    table.write((name, earlier[key]) for name, key in known)
    journal.marks.acquit(results)
    return keys, behind, Past(results, journal.marks.deaths(), set(earlier))


def _still_true(
    records: Sequence[Record], samples: Mapping[str, Sample], behind: Mapping[Path, list[Path]]
) -> dict[str, Result]:
    sealed = {record.key for record in records if record.seal}
    return {
        key: result
        for key, _, result, seal in records
        if key in samples and (is_unbroken(seal, files_of(samples[key].source, behind)) if seal else key not in sealed)
    }
