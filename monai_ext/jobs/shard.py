"""One process's share of a job. Each scan is prepared, run, written and recorded on one thread."""

from collections.abc import Iterator, Sequence
from contextlib import closing, nullcontext
from functools import partial
from typing import Any

from rich.progress import Progress

from monai_ext.cohort.loading import ScanError, costing_one_scan, without_name
from monai_ext.distributed import rank, world_size
from monai_ext.jobs.journal import Record
from monai_ext.jobs.resume import Job
from monai_ext.jobs.seals import files_of, seal_of
from monai_ext.jobs.task import Result
from monai_ext.jobs.threads import as_finished, torch_threads, usable_cores

_MOST_DEATHS = 3


def work_through(job: Job, shard: Sequence[int], bars: Progress) -> dict[str, Result]:
    """Return the results, by key, of the scans at these places."""
    # A scan that was under way when a run died goes alone, so that another death can only be its own.
    suspects = [index for index in shard if job.past.deaths[job.keys[index]]]
    others = [index for index in shard if not job.past.deaths[job.keys[index]]]
    bar = bars.add_task(job.task.title + " rank 0's share" * (world_size() > 1), total=len(shard))
    results, cores = {}, usable_cores()
    with torch_threads(1), job.journal.marks.blameless_if_ended() if world_size() > 1 else nullcontext():
        lanes = job.task.start(_trials(job, others or suspects), len(shard), cores) or cores
        # One thread more, to read the next scan while every core runs the network.
        for indices, workers in ((suspects, 1), (others, lanes + 1)):
            with closing(as_finished(partial(_result_of, job), indices, workers)) as finished:
                for index, result in finished:
                    results[job.keys[index]] = result
                    if rank() == 0 and job.keys[index] not in job.past.in_table:
                        job.table.append(job.samples[index].name, result)
                    bars.advance(bar)
    return results


def _result_of(job: Job, index: int) -> Result:
    task, sample, key = job.task, job.samples[index], job.keys[index]
    if job.past.deaths[key] >= _MOST_DEATHS:
        return Result(error=f"the process died {_MOST_DEATHS} times on this scan; it may be damaged or too large")
    with job.journal.marks.working_on(key, job.past.deaths[key]):
        seal = seal_of(files_of(sample.source, job.behind))
        try:
            with costing_one_scan(sample.name):
                prepared = task.prepare(sample)
                result = task.write(prepared, task.run(prepared), key)
        except ScanError as error:
            return Result(error=without_name(error, sample.name))
        job.journal.add(Record(key, sample.name, result, seal))
    return result


def _trials(job: Job, indices: Sequence[int]) -> Iterator[Any]:
    for index in indices:
        sample, key = job.samples[index], job.keys[index]
        if job.past.deaths[key] < _MOST_DEATHS:
            try:
                with job.journal.marks.working_on(key, job.past.deaths[key]), costing_one_scan(sample.name):
                    prepared = job.task.prepare(sample)
            except ScanError:
                continue
            yield prepared
