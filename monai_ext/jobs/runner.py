"""Deal what is left of a job out to the processes, and put their results together."""

import warnings
from collections.abc import Sequence
from pathlib import Path

from monai_ext.distributed import on_each, on_first, rank, world_size
from monai_ext.jobs.outcome import Outcome
from monai_ext.jobs.progress import progress_bars
from monai_ext.jobs.resume import Job
from monai_ext.jobs.shard import work_through
from monai_ext.jobs.table import Table, details_beside
from monai_ext.tasks.predictor import Row
from monai_ext.wording import counted

_DOUBTS_SHOWN = 10


def run_job(job: Job, *, progress: bool) -> tuple[Outcome, list[Row]]:
    """Every process calls it and gets a row for each scan, in the order given. The first writes the tables."""
    distinct = {scan.key: scan for scan in job.scans}  # A scan that is listed twice is done once.
    results = {key: scan.result for key, scan in distinct.items() if scan.result}
    pending = [scan for key, scan in distinct.items() if key not in results]
    with progress_bars(progress and rank() == 0) as bars:
        if results:
            bars.console.print(f"Resuming: {len(results):,} of {counted(len(distinct), 'scan')} done")
        for shard in on_each(lambda: work_through(job, pending[rank() :: world_size()], bars)):
            results |= shard
    rows = [Row(scan.sample, scan.key, results[scan.key]) for scan in job.scans]
    on_first(lambda: _write(job, rows))

    failures = tuple(f"{sample.name}: {result.error}" for sample, _, result in rows if result.error)
    doubts = tuple(f"{sample.name}: {'; '.join(result.doubts)}" for sample, _, result in rows if result.doubts)
    if rank() == 0:
        _warn(job.table, doubts)
    return Outcome(out=job.table.path, count=len(rows) - len(failures), failures=failures, warnings=doubts), rows


def closing_lines(table: Path, backends: str) -> list[str]:
    lines = [f"Details of each scan, such as warnings, are in {details_beside(table)}."] * details_beside(
        table
    ).exists()
    return [*lines, f"Back end: {backends}." if backends else "No network ran."]


def _write(job: Job, rows: Sequence[Row]) -> None:
    job.table.write((sample.name, result) for sample, _, result in rows)
    job.table.write_details(rows)
    if not all(row.result.error for row in rows):  # If every scan failed, the earlier table is kept.
        job.outputs.drop_retired([job.table.path, job.table.details])


def _warn(table: Table, doubts: Sequence[str]) -> None:
    for doubt in doubts[:_DOUBTS_SHOWN]:
        warnings.warn(doubt, stacklevel=4)
    if len(doubts) > _DOUBTS_SHOWN:
        more = len(doubts) - _DOUBTS_SHOWN
        warnings.warn(
            f"{counted(more, 'more scan has', 'more scans have')} warnings; {table.path} has them all", stacklevel=4
        )
