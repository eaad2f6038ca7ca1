"""Deal what is left of a job out to the processes, and put their results together."""

import warnings
from collections.abc import Sequence

from monai_ext.distributed import on_each, on_first, rank, world_size
from monai_ext.jobs.outcome import Outcome
from monai_ext.jobs.progress import progress_bars
from monai_ext.jobs.resume import Job
from monai_ext.jobs.shard import work_through
from monai_ext.jobs.table import Table
from monai_ext.jobs.task import Entry

_DOUBTS_SHOWN = 10


def run_job(job: Job, *, progress: bool) -> tuple[Outcome, list[Entry]]:
    """Every process calls it and gets an entry for each scan, in the order given. The first writes the tables."""
    distinct = {scan.key: scan for scan in job.scans}  # A scan that is listed twice is done once.
    results = {key: scan.result for key, scan in distinct.items() if scan.result}
    pending = [scan for key, scan in distinct.items() if key not in results]
    with progress_bars(progress and rank() == 0) as bars:
        if results:
            bars.console.print(f"Resuming: {len(results)} of {len(distinct)} scans are done")
        for shard in on_each(lambda: work_through(job, pending[rank() :: world_size()], bars)):
            results |= shard
    entries = [Entry(scan.sample, scan.key, results[scan.key]) for scan in job.scans]
    on_first(lambda: _write(job, entries))

    failures = tuple(f"{sample.name}: {result.error}" for sample, _, result in entries if result.error)
    doubts = tuple(f"{sample.name}: {'; '.join(result.doubts)}" for sample, _, result in entries if result.doubts)
    if rank() == 0:
        _warn(job.table, doubts)
    return Outcome(out=job.table.path, count=len(entries) - len(failures), failures=failures, warnings=doubts), entries


def _write(job: Job, entries: Sequence[Entry]) -> None:
    job.table.write((sample.name, result) for sample, _, result in entries)
    job.table.write_details(entries)
    if not all(entry.result.error for entry in entries):  # Nothing but errors is no successor to a table of results.
        job.outputs.drop_retired([job.table.path, job.table.details])


def _warn(table: Table, doubts: Sequence[str]) -> None:
    for doubt in doubts[:_DOUBTS_SHOWN]:
        warnings.warn(doubt, stacklevel=4)
    if len(doubts) > _DOUBTS_SHOWN:
        more = len(doubts) - _DOUBTS_SHOWN
        warnings.warn(f"{more} more scans have warnings; {table.path} has them all", stacklevel=4)
