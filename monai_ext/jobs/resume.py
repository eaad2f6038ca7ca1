"""Find out what is left of a job, so that any run can finish another's work, and that none destroys it."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from monai_ext import distributed
from monai_ext.cohort.samples import Sample
from monai_ext.errors import InputError
from monai_ext.io.discovery.sources import files_behind
from monai_ext.io.identity import Outputs, content_of, status_of
from monai_ext.io.images.writing import is_from_our_writer
from monai_ext.jobs.journal import FORMAT, Journal, Record
from monai_ext.jobs.table import Table
from monai_ext.tasks.predictor import Predictor, Result

_WAY_OUT = "choose another --out or pass --overwrite"


class Scan(NamedTuple):
    """One scan of a job, and what earlier runs have left of it."""

    sample: Sample
    key: str
    inputs: list[Path]
    """Every file that is read for it."""
    outputs: Sequence[Path]
    result: Result | None = None
    has_changed: bool = False

    @property
    def marker(self) -> str:
        """The name of its crash markers. It changes with the scan's files, so a replaced scan starts with none."""
        return f"{self.key}-{status_of(self.inputs)}"


class Job(NamedTuple):
    predictor: Predictor
    journal: Journal
    table: Table
    outputs: Outputs
    summary: Sequence[Path]
    scans: Sequence[Scan] = ()
    crashes: Mapping[str, int] = {}


def open_job(
    predictor: Predictor,
    samples: Sequence[Sample],
    path: Path,
    overwrite: bool,
    summary: Sequence[str] = (),
    subject: Mapping[str, Any] | None = None,
) -> Job:
    """Refuse outputs that are not this job's, or bring them up to date. Every process calls it, and the first writes.

    ``summary`` names the files beside the table that are made from it, and ``subject`` is what they describe.
    Another evaluation's would replace them, though its scans may be the same.
    """
    journal = Journal(path, predictor.settings)
    outputs = Outputs(journal.folder, path.parent)
    job = Job(predictor, journal, Table(path, predictor, outputs), outputs, [path.parent / name for name in summary])
    distributed.check_alike("model or settings", predictor.settings)
    distributed.check_alike("code or packages", predictor.code)
    distributed.check_alike("scans", [sample.name for sample in samples])
    scans, crashes = distributed.on_first(lambda: _take_over(job, _scans_of(job, samples), subject or {}, overwrite))
    outputs.read_log()
    own = [scan._replace(sample=sample) for scan, sample in zip(scans, samples, strict=True)]
    return job._replace(scans=own, crashes=crashes)


def _scans_of(job: Job, samples: Sequence[Sample]) -> list[Scan]:
    behind, scans = files_behind({path for sample in samples for path in sample.files()}), []
    for sample in samples:
        inputs, key = [], job.journal.key_of(sample)
        for path in sample.files():
            inputs += sorted({*(path.rglob("*") if os.path.isdir(path) else [path]), *behind.get(path, ())})
        scans.append(Scan(sample, key, inputs, job.predictor.files_of(sample, key)))
    return scans


def _take_over(
    job: Job, scans: list[Scan], subject: Mapping[str, Any], overwrite: bool
) -> tuple[list[Scan], Counter[str]]:
    """Nothing is touched until every check has passed."""
    table, stored = job.table.path, job.journal.stored()
    if table.exists() and not table.is_file():
        raise InputError(f"{table} is {'a folder' if table.is_dir() else 'not a regular file'}; name a CSV file")
    own_files, records = [path for scan in scans for path in scan.outputs], list(job.journal.records())
    beside = [job.table.details, *job.summary]
    given = {os.path.realpath(path) for scan in scans for path in scan.inputs}
    for path in (path for path in own_files if os.path.realpath(path) in given):
        raise InputError(f"an output would replace the input {path}; choose another --out")

    has_table, is_format_1 = table.exists() and table.stat().st_size > 0, bool(stored and stored.get("format") == 1)
    if not overwrite:
        if stored and (has_table or any(map(os.path.lexists, [*own_files, *job.summary]))):
            _check_same_job(job, stored, {**job.predictor.settings, **subject})
        if has_table:
            _check_table(job, scans, stored, records)
        for path in () if is_format_1 else filter(job.outputs.is_foreign, [*own_files, *beside]):
            raise InputError(f"{path} exists and is not from this job; {_WAY_OUT}")

    if is_format_1:
        written = [path for path in own_files if os.path.lexists(path)]
        job.outputs.claim({path: content_of(path) if is_from_our_writer(path) else "" for path in written})
    elif table.exists() and not overwrite:
        job.outputs.claim({table: content_of(table)})  # Its rows have been checked.
    for path in own_files if overwrite else ():
        job.outputs.back_up(path)
    anew = overwrite or not has_table or is_format_1 or any(record.code != job.predictor.code for record in records)
    for path in [*beside, table] if anew else beside:
        job.outputs.retire(path)
    job.journal.begin(subject, anew=anew)
    _remove_drafts([*own_files, *beside, table])

    earlier: dict[str, list[Record]] = {}
    for record in () if anew else records:
        earlier.setdefault(record.key, []).append(record)
    scans = [_with_earlier_result(job, scan, earlier.get(scan.key, [])) for scan in scans]
    job.table.write((scan.sample.name, scan.result) for scan in scans if scan.result)
    done = {scan.key for scan in scans if scan.result}
    job.journal.markers.forget({marker for marker in job.journal.markers.crashes() if marker.split("-")[0] in done})
    return scans, job.journal.markers.crashes()


def _check_same_job(job: Job, stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> None:
    """A job from `predict` has recorded no data or split, so `evaluate` may resume it."""
    holds = f"{job.table.path if job.table.path.exists() else job.table.path.parent} holds results"
    if stored.get("format") not in (1, FORMAT):
        raise InputError(f"{holds} from a later monai-ext; upgrade, {_WAY_OUT}")
    if stored.get("model") != wanted["model"]:
        raise InputError(f"{holds} from another model; {_WAY_OUT}")
    for key, now in wanted.items():
        if stored.get(key, None if key in job.predictor.settings else now) != now:
            then = f"for {key} {stored[key]}, not" if key in stored else f"without {key}, which is now"
            raise InputError(f"{holds} {then} {now}; {_WAY_OUT}")
    for key in stored.keys() - {"format", *wanted}:
        raise InputError(f"{holds} for {key} {stored[key]}, which this command does not have; {_WAY_OUT}")


def _check_table(job: Job, scans: Sequence[Scan], stored: Mapping[str, Any] | None, records: Sequence[Record]) -> None:
    table = job.table.path
    if stored is None:
        job.table.rows()
        raise InputError(f"{table} exists, with no record of the model that it came from; {_WAY_OUT}")
    listed: dict[str, list[list[str]]] = {}
    for scan in scans:
        listed.setdefault(scan.sample.name, []).append(job.journal.inputs_of(scan.sample))
    for record in records:
        if record.name not in listed:
            raise InputError(f"{table} holds results for other scans, such as {record.name}; {_WAY_OUT}")
        is_listed = any(inputs[: len(record.inputs)] == list(record.inputs) for inputs in listed[record.name])
        if not is_listed and job.journal.still_exist(record.inputs):  # Otherwise they have only moved.
            files = " and ".join(os.path.normpath(table.parent / path) for path in record.inputs)
            raise InputError(f"{table} holds results for other files: its {record.name} is {files}; {_WAY_OUT}")
    if stored["format"] == FORMAT and (name := job.table.first_edited(records)) is not None:
        raise InputError(f"{table} has been changed: this job did not write its row for {name}; {_WAY_OUT}")


def _with_earlier_result(job: Job, scan: Scan, records: Sequence[Record]) -> Scan:
    """A result stands if neither the scan nor its own outputs have changed since it was recorded."""
    true = [record for record in records if record.checksum.holds_for(scan.inputs)]
    now = {job.outputs.name_of(path): content_of(path) for path in scan.outputs} if true else {}
    whole = (record for record in true if all(now.values()) and now.items() <= record.outputs.items())
    return scan._replace(result=next((record.result for record in whole), None), has_changed=len(true) < len(records))


def _remove_drafts(paths: Sequence[Path]) -> None:
    """Delete the temporary files that a killed run left half written."""
    wanted = set(paths)
    for folder in {path.parent for path in paths}:
        for draft in folder.glob(".*.partial"):
            if folder / draft.name[1:].rsplit(".", 2)[0] in wanted:
                draft.unlink()
