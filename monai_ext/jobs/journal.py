"""The record of a job, in a hidden folder beside its table. It is what lets the job resume.

``job.json`` names the model and settings. Each process of each run appends results to a file of its own, so a line
that a crash tears is always a file's last. A mark in ``started`` outlives its scan only if the process dies on it.
"""

import hashlib
import json
import os
import shutil
import threading
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

from monai_ext.cohort.samples import Sample
from monai_ext.io.atomic import naming, write_files
from monai_ext.io.discovery.sources import files_behind
from monai_ext.jobs.task import Result

_FORMAT = 1
_JOB = "job.json"


class Journal:
    def __init__(self, table: Path, settings: Mapping[str, Any]) -> None:
        self.folder = table.parent / f".{table.name}.job"
        self.settings = {"format": _FORMAT, **settings}
        self._own = self.folder / f"{uuid4().hex}.jsonl"
        self._marks = self.folder / "started"
        self._writing = threading.Lock()

    def keys_of(self, samples: Sequence[Sample], recorded: Container[str]) -> list[str]:
        """Return what stands for each scan, as it is now, under this job's model and settings.

        A record may hold a key that leaves out the files behind a header or first slice. That key stands as long as
        they are older than the job.
        """
        behind = files_behind(sample.source for sample in samples if isinstance(sample.source, Path))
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

    def entries(self) -> Iterator[tuple[str, str, Result]]:
        """Yield the key, name and result of every scan that is done."""
        for path in sorted(self.folder.glob("*.jsonl")):
            with path.open("rb") as file:
                for line in file:
                    try:
                        entry = json.loads(line)
                    except ValueError:  # Torn. The scan is done again.
                        continue
                    key, name, doubts = entry.pop("key"), entry.pop("image"), tuple(entry.pop("doubts"))
                    yield key, name, Result(entry, doubts)

    def add(self, key: str, name: str, result: Result) -> None:
        entry = {"key": key, "image": name, **result.values, "doubts": result.doubts}
        with self._writing, naming(self._own), self._own.open("a", encoding="ascii") as file:
            file.write(json.dumps(entry) + "\n")
            file.flush()
            os.fsync(file.fileno())

    def deaths(self) -> Counter[str]:
        """Count, for each key, the runs that died while they worked on it."""
        return Counter(mark.stem for mark in self._marks.glob("*"))

    def acquit(self, finished: Container[str]) -> None:
        """Drop the marks of scans whose result was recorded just before the process died."""
        for mark in list(self._marks.glob("*")):
            if mark.stem in finished:
                mark.unlink()

    @contextmanager
    def working_on(self, key: str, deaths: int) -> Iterator[None]:
        marks = [self._marks / f"{key}.{number}" for number in range(deaths + 1)]
        self._marks.mkdir(parents=True, exist_ok=True)
        marks[-1].touch()
        try:
            yield
        finally:
            for mark in marks:
                mark.unlink(missing_ok=True)

    def _began_after(self, files: Sequence[Path]) -> bool:
        return max(map(os.path.getmtime, files)) <= os.path.getmtime(self.folder / _JOB)


def _digest(state: list[Any]) -> str:
    return hashlib.sha256(ascii(state).encode()).hexdigest()[:32]


def _state_of(source: Path | np.ndarray) -> Any:
    if isinstance(source, np.ndarray):
        return source.shape, source.dtype.str, hashlib.sha256(source.tobytes()).hexdigest()
    try:
        files = sorted(file for file in source.rglob("*") if file.is_file()) if source.is_dir() else [source]
        return os.path.realpath(source), [(stat.st_size, stat.st_mtime_ns) for stat in map(os.stat, files)]
    except (OSError, ValueError):  # Reading it will name the cause.
        return None
