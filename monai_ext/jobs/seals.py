"""Tell whether a scan is still the one that a result came from.

A scan's key has its files' sizes and times, but ``cp -p``, rsync and tar can put another scan there with the same.
"""

import hashlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from monai_ext.io.digests import file_digest

Seal = Sequence[str]
"""A digest of when the files' status last changed, which no program can set back, and one of their content."""


def files_of(source: Path | np.ndarray, behind: Mapping[Path, list[Path]]) -> list[Path]:
    if isinstance(source, np.ndarray):
        return []
    own = [file for file in source.rglob("*") if file.is_file()] if os.path.isdir(source) else [source]
    return sorted({*own, *behind.get(source, ())})


def seal_of(files: Sequence[Path]) -> Seal:
    """Take it before the scan is read, so that a change while it is being read shows too."""
    return _status(files), _content(files)


def is_unbroken(seal: Seal, files: Sequence[Path]) -> bool:
    """Only files whose status has changed are read. A fresh copy of the same scan keeps its result."""
    return seal[0] == _status(files) or seal[1] == _content(files)


def _status(files: Sequence[Path]) -> str:
    found = [(stat.st_ino, stat.st_ctime_ns) for stat in map(os.stat, filter(os.path.isfile, files))]
    return hashlib.sha256(ascii(found).encode()).hexdigest()[:16]


def _content(files: Sequence[Path]) -> str:
    whole = hashlib.sha256()
    for path in filter(os.path.isfile, files):
        try:
            whole.update(file_digest(path).digest())
        except OSError:  # If the scan needs this file, reading it will name the cause.
            continue
    return whole.hexdigest()[:32]
