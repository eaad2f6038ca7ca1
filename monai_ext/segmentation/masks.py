"""A mask's file, read as the region of each class on its scan's grid."""

import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from nibabel.orientations import apply_orientation, inv_ornt_aff, io_orientation

from monai_ext.cohort.loading import ScanError, read_companion
from monai_ext.io.images.segments import segment_names
from monai_ext.kernels.regions import Region, StrayValue, boxes_of, region_of
from monai_ext.segmentation.grids import ScanGrid

MOST_CLASSES = 2**16

_NEARLY_WHOLE = 0.05  # A mask that is saved with its scan's header gets a scale factor, and reads 0.9998 for 1.
_UNNAMED = re.compile(r"(segment)?\d+")  # As 3D Slicer calls a segment that nobody has named.


class Classes:
    """The regions of a label map, made one at a time, since one stray voxel makes a region as large as the scan."""

    def __init__(self, labels: np.ndarray, values: Collection[int | None]) -> None:
        """``values`` has each class's value in the labels, from the background on, or None for one that has none."""
        self._labels, self._values = labels, list(values)[1:]
        self._boxes = boxes_of(labels, int(labels.max()) + 1)
        self.present = {value for value, box in enumerate(self._boxes) if value and box}

    def __iter__(self) -> Iterator[Region | None]:
        """All but the background."""
        for value in self._values:
            yield region_of(self._labels, value, self._boxes[value]) if value and value in self.present else None

    def label_map(self, values: Collection[int]) -> np.ndarray:
        """With these values for the classes, from the background on."""
        labels = np.zeros(self._labels.shape, np.int32)
        for value, region in zip(list(values)[1:], self, strict=True):
            if region:
                labels[region.box][region.inside] = value
        return labels


class Mask(NamedTuple):
    classes: Classes
    strays: str
    """What the file holds that is no class, as a sentence, or nothing."""

    def checked(self, name: str) -> Classes:
        if self.strays:
            raise ScanError(f"{name}: {self.strays}")
        return self.classes


def read_mask(path: Path, grid: ScanGrid, name: str, classes: Mapping[int, str]) -> Mask:
    """A 3D Slicer file's segments go by their names, if the classes have names."""
    labels = _on_grid(path, grid, name)
    segments = named_segments(path) if any(not known.isdecimal() for known in list(classes.values())[1:]) else {}
    by_name = {plain(segment): value for value, segment in segments.items()}
    values = [by_name.get(plain(known), None if value in segments else value) for value, known in classes.items()]
    found = Classes(labels, values)
    if len(by_name) < len(segments):
        raise ScanError(f"{name}: {path} has two segments of one name among {list(segments.values())}")
    if not (strays := sorted(found.present.difference(values))):
        return Mask(found, "")
    if strays[0] in segments:
        known = ", ".join(list(classes.values())[1:])
        return Mask(found, f"{path} has the segment {segments[strays[0]]!r}, and the classes are {known}")
    known = f"0 to {max(classes)}" if len(classes) == max(classes) + 1 else ", ".join(map(str, classes))
    return Mask(found, f"{path} holds the value {', '.join(map(str, strays[:5]))}, and the classes are {known}")


def whole_numbers(channels: np.ndarray, path: Path, name: str) -> np.ndarray:
    """A mask's one label map, in the smallest type that holds it."""
    if len(channels) != 1:
        raise ScanError(f"{name}: {path} has {len(channels)} channels, and a mask is one label map")
    values = channels[0]
    count = int(np.clip(np.nan_to_num(values.max()), 0, MOST_CLASSES - 2)) + 2
    try:
        try:
            boxes_of(values, count)
        except StrayValue:
            whole = values.round()
            boxes_of(values := np.where(abs(values - whole) <= _NEARLY_WHOLE, whole, values), count)
    except StrayValue as error:
        wanted = f"a mask holds whole numbers from 0 to {MOST_CLASSES - 1:,}"
        raise ScanError(f"{name}: {path} holds the value {error.args[0]:.7g}, and {wanted}") from None
    return values.astype(np.min_scalar_type(count - 1))


def named_segments(path: Path) -> dict[int, str]:
    return {value: name for value, name in segment_names(path).items() if not _UNNAMED.fullmatch(plain(name))}


def plain(name: str) -> str:
    """``Left Kidney`` and ``left_kidney`` are one name."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def _on_grid(path: Path, grid: ScanGrid, name: str) -> np.ndarray:
    """Its values in the scan's axis order. The file may store the same grid in another."""
    mask = read_companion(path, name, grid.affine)
    values, affine = whole_numbers(mask.numpy(), path, name), mask.affine.numpy()
    turn = io_orientation(np.linalg.solve(grid.affine, affine))
    values, affine = apply_orientation(values, turn), affine @ inv_ornt_aff(turn, values.shape)
    if values.shape != grid.shape:
        own, wanted = ("×".join(map(str, shape)) for shape in (values.shape, grid.shape))
        raise ScanError(f"{name}: {path} is on another grid than its scan: it has {own} voxels, not {wanted}")
    if not grid.is_like(values.shape, affine):
        apart = np.linalg.norm(grid.drift(affine), axis=0).max()
        raise ScanError(
            f"{name}: {path} is on another grid than its scan: their corners are up to {apart:.3g} mm apart"
        )
    return values
