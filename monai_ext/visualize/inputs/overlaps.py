"""Classes that share voxels, such as a tumour and its core, held in one label map."""

from collections.abc import Iterable, Sequence

import numpy as np

from monai_ext.visualize.inputs.arrays import thinned
from monai_ext.visualize.inputs.classes import class_numbers, label_map, masks_of

MOST_OVERLAPS = 4096  # An untrained network with many channels would need a value for nearly every voxel.


class Overlaps:
    """A value, above the highest class, for each set of classes that share a voxel.

    A label and its prediction use one table, so equal values still mean equal classes.
    """

    def __init__(self, highest: int = 0) -> None:
        self.members: dict[int, tuple[int, ...]] = {}
        """By value, its classes from the bottom to the one that is drawn on top."""
        self.is_incomplete = False
        """Whether some voxels show only their top class, because the table is full."""
        self.dtype = np.min_scalar_type(highest + MOST_OVERLAPS)
        self._highest, self._values = highest, dict[tuple[int, ...], int]()

    def classes_in(self, value: int) -> tuple[int, ...]:
        return self.members.get(value, (value,) if value else ())

    def classes_among(self, values: Iterable[int]) -> list[int]:
        return sorted({number for value in values for number in self.classes_in(value)})

    def value_of(self, classes: tuple[int, ...]) -> int:
        if len(classes) > 1 and classes not in self._values:
            if len(self.members) == MOST_OVERLAPS:
                self.is_incomplete = True
            else:
                self._values[classes] = value = self._highest + 1 + len(self.members)
                self.members[value] = classes
        return self._values.get(classes, classes[-1] if classes else 0)

    def paint(self, values: np.ndarray, inside: np.ndarray, number: int) -> None:
        """Add a class to those that some voxels of a label map have. Paint all maps' classes in one order."""
        if (under := values[inside]).size:
            present = class_numbers([under])
            painted = [self.value_of((*self.classes_in(value), number)) for value in present]
            values[inside] = np.array(painted, values.dtype)[np.searchsorted(present, under)]

    def mask_of(self, values: np.ndarray, number: int) -> np.ndarray:
        shared = [value for value, classes in self.members.items() if number in classes]
        return np.isin(values, [number, *shared], kind="sort") if shared else values == number

    def on_top(self, values: np.ndarray) -> np.ndarray:
        """Each pixel's top class."""
        present, places = np.unique(values, return_inverse=True)
        tops = [self.members.get(value, (value,))[-1] for value in present.tolist()]
        return np.array(tops, values.dtype)[places].reshape(values.shape)


def without_background(segmentations: Sequence[np.ndarray], background: bool) -> list[np.ndarray] | None:
    """Return channel-first segmentations with a channel for each class, or None if the largest channel is to win.

    It does not win where masks overlap, even if they come with a background channel.
    """
    if not background:
        return list(segmentations)
    if any(map(_overlap_beyond_background, segmentations)):
        return [channels[1:] if len(channels) > 1 else channels for channels in segmentations]
    return None


def label_maps(
    label: np.ndarray | None, prediction: np.ndarray | None, background: bool
) -> tuple[list[np.ndarray], Overlaps]:
    """Reduce those of the two channel-first segmentations that are given to label maps that lose no class."""
    given = [(each, predicted) for each, predicted in ((label, False), (prediction, True)) if each is not None]
    apart = without_background([each for each, _ in given], background)
    if apart is None or all(len(each) == 1 for each in apart):
        return [label_map(each, True, predicted=predicted) for each, predicted in given], Overlaps()
    maps = {n: label_map(each, True, predicted=given[n][1]) for n, each in enumerate(apart) if len(each) == 1}
    masks = {n: masks_of(each) for n, each in enumerate(apart) if len(each) > 1}
    sizes = np.zeros(max(map(len, apart)), np.int64)
    for own in masks.values():
        sizes[: len(own)] += [np.count_nonzero(mask) for mask in own]
    overlaps = Overlaps(max(len(sizes), *class_numbers(maps.values())))
    for n, own in masks.items():
        maps[n] = np.zeros_like(own[0], overlaps.dtype)
        for channel in np.argsort(-sizes[: len(own)], kind="stable").tolist():
            overlaps.paint(maps[n], own[channel], channel + 1)
    return [maps[n] for n in sorted(maps)], overlaps


def _overlap_beyond_background(channels: np.ndarray) -> bool:
    few = thinned(channels, channels.ndim - 1)
    if len(channels) < 3 or not np.all((few == 0) | (few == 1)):
        return False
    taken = channels[1] > 0.5
    for channel in channels[2:]:
        if np.any(taken & (mask := channel > 0.5)):
            return True
        taken |= mask
    return False
