"""One scan of a list."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from monai_ext.cohort.numbers import category_key
from monai_ext.errors import InputError

T = TypeVar("T")


class TableCell(NamedTuple):
    column: str
    text: str


class RoiMask(NamedTuple):
    path: Path
    classes: tuple[str, ...] = ()
    """The names or values that make up the region, if not all."""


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
    roi: RoiMask | None = None
    labels: tuple[TableCell, ...] = ()
    """From a table. Here and in ``features``, numbers have been given decimal points."""
    features: tuple[TableCell, ...] = ()
    subgroups: tuple[TableCell, ...] = ()
    """What its scores are broken down by, such as the site."""

    def label_cell(self) -> TableCell:
        return self.labels[0] if self.labels else TableCell("label", self.label)

    def about(self, cell: TableCell, fault: object) -> str:
        """A message that names the row and the column."""
        return f"{self.where}: " * bool(self.where) + f"in the column {cell.column!r}, {fault}"

    def parsed(self, cell: TableCell, parse: Callable[[str], T]) -> T:
        try:
            return parse(cell.text)
        except ValueError as error:
            raise InputError(self.about(cell, error)) from error

    def further_inputs(self) -> list[Path]:
        """The files beside the source that decide what a network sees."""
        return [*self.channels, *([self.roi.path] if self.roi else [])]

    def files(self) -> list[Path]:
        """Those that its row names: the channels, any region of interest, and then the masks."""
        return [path for path in (self.source, *self.further_inputs(), *self.masks) if isinstance(path, Path)]

    def places(self) -> list[str]:
        """Where each channel's file really is, behind any link."""
        first = os.path.realpath(self.source) if isinstance(self.source, Path) else self.name
        return [first, *map(os.path.realpath, self.channels)]

    def identity(self) -> str:
        """What is equal for two rows that name the same file for every channel, and the same region of interest."""
        return "\0".join([self.places()[0], *map(os.path.realpath, self.further_inputs())])

    def unit(self) -> str:
        """What moves between splits, or is drawn in a resample, as one: the group, or else the first file."""
        return self.group_key() or self.places()[0]

    def group_key(self) -> str | None:
        return None if self.group is None else category_key(self.group)


def named_apart(samples: Sequence[Sample]) -> list[Sample]:
    """Rows that share their first file, such as one baseline with two follow-ups, are named by all their files."""
    counts = Counter(name for name, *_ in {(sample.name, *sample.further_inputs()) for sample in samples})
    return [
        replace(sample, name=" + ".join([sample.name, *map(str, sample.further_inputs())]))
        if counts[sample.name] > 1
        else sample
        for sample in samples
    ]
