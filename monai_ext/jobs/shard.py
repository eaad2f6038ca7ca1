"""One process's share of a job. Each scan is prepared, run, written and recorded on one thread."""

from collections.abc import Iterator, Sequence
from contextlib import closing, nullcontext
from functools import partial
from typing import Any

from rich.progress import Progress

from monai_ext.cohort.loading import ScanError, costing_one_scan, without_name
from monai_ext.distributed import rank, world_size
from monai_ext.io.identity import Checksum, content_of
from monai_ext.jobs.journal import Record
from monai_ext.jobs.resume import Job, Scan
from monai_ext.jobs.threads import as_finished, torch_threads, usable_cores
from monai_ext.tasks.predictor import Result

_MOST_CRASHES = 3


def work_through(job: Job, shard: Sequence[Scan], bars: Progress) -> dict[str, Result]:
    """Return the results of these scans, by key."""
    # A scan that was in progress at a crash runs alone, so that another crash is known to be its fault.
    suspects = [scan for scan in shard if job.crashes and scan.marker in job.crashes]
    others = [scan for scan in shard if not (job.crashes and scan.marker in job.crashes)]
    bar = bars.add_task(job.predictor.verbs[0] + " rank 0's share" * (world_size() > 1), total=len(shard))
    results, cores = {}, usable_cores()
    with torch_threads(1), job.journal.markers.removed_on_sigterm() if world_size() > 1 else nullcontext():
        lanes = job.predictor.start(_trials(job, others or suspects), len(shard), cores) or cores
        if job.predictor.remark:
            bars.console.print(job.predictor.remark)
        # One thread more, to read the next scan while every core runs the network.
        for scans, workers in ((suspects, 1), (others, lanes + 1)):
            with closing(as_finished(partial(_recorded, job), scans, workers)) as finished:
                for scan, result in finished:
                    results[scan.key] = result
                    if rank() == 0:
                        job.table.append(scan.sample.name, result)
                    bars.advance(bar)
    return results


def _recorded(job: Job, scan: Scan) -> Result:
    name, marker = scan.sample.name, scan.marker
    if (crashes := job.crashes.get(marker, 0)) >= _MOST_CRASHES:
        return Result(error=f"the process died {_MOST_CRASHES} times on this scan; it may be damaged or too large")
    with job.journal.markers.working_on(marker, crashes):
        checksum = Checksum.of(scan.inputs)
        try:
            with costing_one_scan(name):
                result = _written(job, scan)
        except ScanError as error:
            result = Result(error=without_name(error, name))
        if result.error:
            earlier = (f"{path.name} is from an earlier run, and stays" for path in scan.outputs if path.exists())
            return result._replace(doubts=(*result.doubts, *earlier))
        outputs = {job.outputs.name_of(path): content_of(path) for path in scan.outputs}
        inputs = job.journal.inputs_of(scan.sample)
        job.journal.add(Record(scan.key, name, result, inputs, checksum, outputs, job.predictor.code))
    return result


def _written(job: Job, scan: Scan) -> Result:
    """A file that someone has edited stays, even if that happens while the network runs."""
    predictor = job.predictor
    contents: Sequence[bytes] = ()
    result = predictor.result_of_edited(scan.sample) if any(map(job.outputs.is_changed, scan.outputs)) else None
    if result is None:
        prepared = predictor.prepare(scan.sample)
        result, contents = predictor.finish(prepared, predictor.run(prepared))
    edited = [path for path in scan.outputs if job.outputs.is_changed(path)]
    if edited and contents:
        result = predictor.result_of_edited(scan.sample) or result
    if files := {path.name: data for path, data in zip(scan.outputs, contents, strict=False) if path not in edited}:
        job.outputs.write(scan.outputs[0].parent, files)
    since = ", although its scan has changed" * scan.has_changed
    kept = (f"{path.name} has been edited, so it stays{since}; delete it to get a new one" for path in edited)
    return result._replace(doubts=(*result.doubts, *kept))


def _trials(job: Job, scans: Sequence[Scan]) -> Iterator[Any]:
    for scan in scans:
        if (crashes := job.crashes.get(marker := scan.marker, 0)) < _MOST_CRASHES:
            try:
                with job.journal.markers.working_on(marker, crashes), costing_one_scan(scan.sample.name):
                    prepared = job.predictor.prepare(scan.sample)
            except ScanError:
                continue
            yield prepared
