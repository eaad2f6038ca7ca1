"""The record of a job, in a hidden folder beside its table. It is what lets the job resume.

``job.json`` names the model and settings, ``*.jsonl`` hold the results, and ``*.written`` the digests of the outputs.
Format 1 has no digests and does not know which code ran, so its results are made again.
"""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from monai_ext.cohort.samples import Sample
from monai_ext.io.atomic import write_files
from monai_ext.io.identity import Checksum, Log
from monai_ext.io.tables.predictions import job_folder
from monai_ext.jobs.crash_markers import CrashMarkers
from monai_ext.tasks.predictor import Result

FORMAT = 2
_JOB = "job.json"


class Record(NamedTuple):
    key: str
    name: str
    result: Result
    inputs: Sequence[str] = ()
    """The files that its row names, relative to the table."""
    checksum: Checksum = Checksum("", "")
    """Of all the files that were read."""
    outputs: Mapping[str, str] = {}
    """The digest of each of its own files, as they were when the result was recorded."""
    code: str = ""


class Journal:
    def __init__(self, table: Path, settings: Mapping[str, Any]) -> None:
        self.folder, self.settings = job_folder(table), settings
        self.markers = CrashMarkers(self.folder / "started")
        self._log, self._root = Log(self.folder, ".jsonl"), os.path.realpath(table.parent)

    def inputs_of(self, sample: Sample) -> list[str]:
        """Relative, so that a study which is moved as a whole keeps its results."""
        return [os.path.relpath(os.path.realpath(path), self._root) for path in sample.files()]

    def still_exist(self, inputs: Sequence[str]) -> bool:
        return all(os.path.exists(os.path.join(self._root, path)) for path in inputs)

    def key_of(self, sample: Sample) -> str:
        voxels = sample.source if isinstance(sample.source, np.ndarray) else np.empty(0)
        digest = hashlib.sha256(voxels.tobytes())
        parts: list[object] = [self.folder.name, self.settings, sample.name, self.inputs_of(sample)]
        parts += [voxels.shape, voxels.dtype.str]
        parts += [cell.text for cell in sample.features] + [*(sample.roi.classes if sample.roi else ())]
        digest.update(ascii(parts).encode())
        return digest.hexdigest()[:32]

    def stored(self) -> dict[str, Any] | None:
        """What ``job.json`` says."""
        try:
            stored = json.loads((self.folder / _JOB).read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        return stored if isinstance(stored, dict) else None

    def begin(self, subject: Mapping[str, Any], *, anew: bool) -> None:
        if anew:
            for path in self._log.files():
                path.unlink()
            self.markers.forget(self.markers.crashes())
        write_files(self.folder, {_JOB: json.dumps({"format": FORMAT, **self.settings, **subject}).encode()})

    def records(self) -> Iterator[Record]:
        """Yield every scan that is done. One whose line is damaged is done again."""
        for entry in self._log:
            with suppress(KeyError, TypeError, ValueError):
                record = Record(entry["key"], entry["image"], Result(entry.get("values", {}), tuple(entry["doubts"])))
                if "code" in entry:
                    checksum, outputs = Checksum(*entry["checksum"]), dict(entry["outputs"])
                    record = Record(*record[:3], list(entry["inputs"]), checksum, outputs, entry["code"])
                yield record

    def add(self, record: Record) -> None:
        entry = record._asdict()
        name, result = entry.pop("name"), entry.pop("result")
        self._log.add({"image": name, "values": result.values, "doubts": result.doubts, **entry})
