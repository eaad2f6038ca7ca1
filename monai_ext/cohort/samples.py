"""One scan of a list."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from unicodedata import normalize

import numpy as np


@dataclass(frozen=True, eq=False)
class Sample:
    name: str
    """What the predictions table and messages call the scan."""
    source: Path | np.ndarray
    label: str = ""
    split: str | None = None
    where: str = ""
    """Where the label was read, for messages."""
    group: str | None = None
    """Scans of one group, such as a patient, belong to one split."""
    channels: tuple[Path, ...] = ()
    """Further files, whose channels follow the source's."""
    masks: tuple[Path, ...] = ()
    """Its true mask, and perhaps one that another tool has predicted."""

    def files(self) -> list[Path]:
        """Those that its row names: the channels, and then the masks."""
        return [path for path in (self.source, *self.channels, *self.masks) if isinstance(path, Path)]

    def places(self) -> list[str]:
        """Where each channel's file really is, behind any link."""
        first = os.path.realpath(self.source) if isinstance(self.source, Path) else self.name
        return [first, *map(os.path.realpath, self.channels)]

    def identity(self) -> str:
        """What is equal for two rows that name the same file for every channel."""
        return "\0".join(self.places())

    def unit(self) -> str:
        """What moves between splits, or is drawn in a resample, as one: the group, or else the first file."""
        return self.group_key() or self.places()[0]

    def group_key(self) -> str | None:
        """``P07`` and ``p07`` are one patient, as are ``007``, ``7`` and ``7.0``, which spreadsheets make of it."""
        if self.group is None:
            return None
        key = " ".join(normalize("NFKC", self.group).casefold().split())
        return str(int(whole[1])) if (whole := re.fullmatch(r"(\d+)(\.0*)?", key)) else key


def named_apart(samples: Sequence[Sample]) -> list[Sample]:
    """Rows that share their first file, such as one baseline with two follow-ups, are named by all their files."""
    counts = Counter(name for name, _ in {(sample.name, sample.channels) for sample in samples})
    return [
        replace(sample, name=" + ".join([sample.name, *map(str, sample.channels)]))
        if counts[sample.name] > 1
        else sample
        for sample in samples
    ]
