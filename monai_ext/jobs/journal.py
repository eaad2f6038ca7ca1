"""The record of a job, in a hidden folder beside its table. It is what lets the job resume.

``job.json`` names the model and settings. Each process of each run appends results to a file of its own, so a line
that a crash tears is always a file's last.
"""

import hashlib
import json
import os
import shutil
import threading
from collections.abc import Container, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np

from monai_ext.cohort.samples import Sample
from monai_ext.io.atomic import naming, write_files
from monai_ext.jobs.marks import Marks
from monai_ext.jobs.seals import Seal, files_of
from monai_ext.jobs.task import Result

_FORMAT = 1
_JOB = "job.json"


class Record(NamedTuple):
    key: str
    name: str
    result: Result
    seal: Seal | None
    """Not every stored job has these."""


class Journal:
    def __init__(self, table: Path, settings: Mapping[str, Any]) -> None:
        self.folder = table.parent / f".{table.name}.job"
        self.settings = {"format": _FORMAT, **settings}
        self._own = self.folder / f"{uuid4().hex}.jsonl"
        self.marks = Marks(self.folder / "started")
        self._writing = threading.Lock()

    def keys_of(
        self, samples: Sequence[Sample], behind: Mapping[Path, list[Path]], recorded: Container[str]
    ) -> list[str]:
        """Return what stands for each scan, as it is now, under this job's model and settings.

        A record may hold a key that leaves out the files behind a header or first slice. That key stands as long as
        they are older than the job.
        """
        keys = []
        for sample in samples:
            state = [self.settings, sample.name, _state_of(sample.source)]
            files = behind.get(sample.source) if isinstance(sample.source, Path) else None
            if files and not (_digest(state) in recorded and self._began_after(files)):
                state.append(list(map(_state_of, files)))
            keys.append(_digest(state))
        return keys

    def stored_settings(self) -> dict[str, Any] | None:
        try:
            stored = json.loads((self.folder / _JOB).read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        return stored if isinstance(stored, dict) else None

    def clear(self) -> None:
        if self.folder.exists():
            shutil.rmtree(self.folder)
        write_files(self.folder, {_JOB: json.dumps(self.settings).encode()})

    def records(self) -> Iterator[Record]:
        """Yield every scan that is done."""
        for path in sorted(self.folder.glob("*.jsonl")):
            with path.open("rb") as file:
                for line in file:
                    try:
                        entry = json.loads(line)
                        key, name, doubts = entry.pop("key"), entry.pop("image"), tuple(entry.pop("doubts"))
                    except (ValueError, KeyError, TypeError, AttributeError):  # Torn. The scan is done again.
                        continue
                    seal = entry.pop("seal", None)
                    yield Record(key, name, Result(entry, doubts), seal)

    def add(self, record: Record) -> None:
        key, name, result, seal = record
        entry = {"key": key, "image": name, **result.values, "doubts": result.doubts, "seal": seal}
        with self._writing, naming(self._own), self._own.open("a", encoding="ascii") as file:
            file.write(json.dumps(entry) + "\n")
            file.flush()
            os.fsync(file.fileno())

    def _began_after(self, files: Sequence[Path]) -> bool:
        return max(map(os.path.getmtime, files)) <= os.path.getmtime(self.folder / _JOB)


def _digest(state: list[Any]) -> str:
    return hashlib.sha256(ascii(state).encode()).hexdigest()[:32]


def _state_of(source: Path | np.ndarray) -> Any:
    if isinstance(source, np.ndarray):
        return source.shape, source.dtype.str, hashlib.sha256(source.tobytes()).hexdigest()
    try:
        files = files_of(source, {})
        return os.path.realpath(source), [(stat.st_size, stat.st_mtime_ns) for stat in map(os.stat, files)]
    except (OSError, ValueError):  # Reading it will name the cause.
        return None
