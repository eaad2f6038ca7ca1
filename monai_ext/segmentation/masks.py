"""A mask's file, read as the region of each class on its scan's grid."""

from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from monai_ext.cohort.grids import ScanGrid
from monai_ext.cohort.label_maps import label_map_on
from monai_ext.cohort.label_set import LabelSet
from monai_ext.cohort.loading import ScanError, costing_one_scan
from monai_ext.errors import InputError
from monai_ext.io.structures.names import fits, is_default, plain
from monai_ext.io.structures.reading import structures_in
from monai_ext.io.structures.slicer import segment_names
from monai_ext.io.structures.structure_set import enclosing
from monai_ext.kernels.regions import Box, Region, boxes_of
from monai_ext.segmentation.structures import Mask, mask_of

_NAMING = "; give the class its other names in the config's labels.structures, or list it in labels.optional"


class Classes:
    """The regions of a label map, made one at a time, since one stray voxel makes a region as large as the scan."""

    def __init__(self, labels: np.ndarray, label_set: LabelSet) -> None:
        self.labels, self._set, self._boxes = labels, label_set, boxes_by_value(labels)

    def __iter__(self) -> Iterator[Region | None]:
        """All but the background."""
        return map(self.region, self._set.members)

    def region(self, values: Collection[int | None]) -> Region | None:
        """The voxels that have any of these values."""
        found = {value: box for value, box in self._boxes.items() if value in values}
        if not found:
            return None
        box = enclosing(found.values())
        first, *others = found
        inside = self.labels[box] == first
        for value in others:
            inside |= self.labels[box] == value
        return Region(box, inside)

    @property
    def ignored(self) -> Region | None:
        return self.region([self._set.ignore])


def read_label_map(path: Path, grid: ScanGrid, name: str, label_set: LabelSet) -> Mask:
    """A true mask on its scan's grid. Any fault is a `ScanError` that names the file."""
    mask = read_mask(path, grid, name, label_set)
    if mask.strays or mask.lacking:
        raise ScanError(f"{name}: {mask.strays or mask.lacking + _NAMING}")
    return mask._replace(doubts=(*filter(None, [mask.blank]), *mask.doubts))


def read_mask(path: Path, grid: ScanGrid, name: str, label_set: LabelSet) -> Mask:
    """Any mask on its scan's grid, with what in it does not suit the classes."""
    with costing_one_scan(f"{name}: {path}"):
        try:
            if found := structures_in(path):
                return mask_of(found, path, grid.origins, label_set)
        except InputError as error:
            raise ScanError(f"{name}: {error}") from error
        return _from_label_map(path, grid, name, label_set)


def _from_label_map(path: Path, grid: ScanGrid, name: str, label_set: LabelSet) -> Mask:
    """A 3D Slicer file's segments go by their names, if the classes have names."""
    labels, names = label_map_on(path, grid, name), label_set.names[1:]
    segments = named_segments(path) if any(not known.isdecimal() for known in names) else {}
    by_name = {plain(segment): value for value, segment in segments.items()}
    if len(by_name) < len(segments):
        raise ScanError(f"{name}: {path} has two segments of one name among {list(segments.values())}")
    meanings = dict.fromkeys(label_set.known, "") | label_set.by_value
    meanings |= {} if label_set.ignore is None else {label_set.ignore: "ignore"}
    named = {
        own: value
        for value, patterns in label_set.patterns.items()
        for own, segment in segments.items()
        if any(fits(segment, pattern) for pattern in patterns)
    }
    named |= {by_name[plain(known)]: value for value, known in meanings.items() if known and plain(known) in by_name}
    values = {value: value for value in meanings.keys() - segments.keys() - set(named.values())} | named | {0: 0}
    present = boxes_by_value(labels).keys()
    if any(values.get(value) != value for value in present):
        labels = np.array([values.get(value, 0) for value in range(max(present) + 1)], label_set.dtype)[labels]
    if not (strays := sorted(present - values.keys())):
        return Mask(labels)
    if strays[0] in segments:
        return Mask(labels, f"{path} has the segment {segments[strays[0]]!r}, and the classes are {', '.join(names)}")
    every = label_set.known
    known = f"0 to {every[-1]}" if len(every) == every[-1] + 1 else ", ".join(map(str, every))
    return Mask(labels, f"{path} holds the value {', '.join(map(str, strays[:5]))}, and the classes are {known}")


def boxes_by_value(labels: np.ndarray) -> dict[int, Box]:
    """The bounding box of each value that occurs, but 0."""
    return {value: box for value, box in enumerate(boxes_of(labels, int(labels.max()) + 1)) if value and box}


def named_segments(path: Path) -> dict[int, str]:
    return {value: name for value, name in segment_names(path).items() if not is_default(name)}
