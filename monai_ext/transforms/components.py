"""Keep the largest connected parts of a mask, or fill its holes. Each class is searched within its bounding box."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from monai import transforms as monai
from scipy import ndimage

from monai_ext.kernels.copying import copied
from monai_ext.kernels.regions import Box, StrayValue, boxes_of
from monai_ext.transforms._mixins.intensity import IntensityTransform, PerKey, runs
from monai_ext.transforms.deferred.deferring import Options
from monai_ext.transforms.deferred.volume import Volume
from monai_ext.transforms.deferred.voxels import Voxels

_MOST_CLASSES = 2**16


class KeepLargestConnectedComponent(IntensityTransform, monai.KeepLargestConnectedComponent):
    """Clear all but the largest connected parts of each class, in a label map or in one-hot masks.

    >>> KeepLargestConnectedComponent()(sample["label"]).shape
    torch.Size([1, 40, 48, 40])
    """

    _writes = True

    def _needs_floats(self, voxels: Voxels, options: Options) -> bool:
        return False

    def _change(self, volume: Volume, options: Options) -> Volume | None:
        voxels = volume.voxels
        if not (voxels.is_array and volume.rank in (2, 3) and voxels.size and self.num_components > 0):
            return None
        is_onehot = voxels.shape[0] > 1 if self.is_onehot is None else self.is_onehot
        if (not is_onehot and voxels.shape[0] > 1) or self.connectivity not in (None, *range(1, volume.rank + 1)):
            return None
        masks = np.array(voxels.array(), order="C")
        for channels, box, inside in (self._in_channels if is_onehot else self._in_labels)(masks):
            if (dropped := self._lesser_parts(inside)) is not None:
                for channel in channels:
                    masks[channel][box][dropped] = 0
        return volume.tracked(Voxels.fresh(masks).cast(voxels.dtype))

    def _in_channels(self, masks: np.ndarray) -> Iterator[tuple[Sequence[int], Box, np.ndarray]]:
        chosen: Any = self.applied_labels
        if chosen is None:
            chosen = [number for number in range(1, len(masks)) if masks[number].sum() > 0]
        if self.independent:
            for number in chosen:
                yield from _boxed([number], masks[number] > 0)
        elif chosen:
            yield from _boxed(chosen, np.any([masks[number] == 1 for number in chosen], axis=0))

    def _in_labels(self, masks: np.ndarray) -> Iterator[tuple[Sequence[int], Box, np.ndarray]]:
        labels, chosen = masks[0], self.applied_labels
        if not self.independent:
            yield from _boxed([0], labels != 0 if chosen is None else np.isin(labels, chosen))
            return
        try:
            boxes: Any = dict(enumerate(_boxes(labels)))
        except StrayValue:
            boxes = dict.fromkeys(np.unique(labels).tolist(), (slice(None),) * labels.ndim)
        for value in boxes if chosen is None else chosen:
            if value != 0 and (box := boxes.get(value)):
                yield [0], box, labels[box] == value

    def _lesser_parts(self, inside: np.ndarray) -> np.ndarray | None:
        """Parts are numbered and sorted as MONAI's are, which decides between equal ones."""
        neighbours = ndimage.generate_binary_structure(inside.ndim, self.connectivity or inside.ndim)
        parts, count = ndimage.label(inside, neighbours)
        if count <= self.num_components:
            return None
        is_lesser = np.ones(count + 1, bool)
        is_lesser[[0, *np.argsort(np.bincount(parts[inside]))[::-1][: self.num_components]]] = False
        return is_lesser[parts]


def _boxes(labels: np.ndarray) -> list[Box | None]:
    return boxes_of(labels, int(min(_MOST_CLASSES, max(0, labels.max()))) + 1)


def _boxed(channels: Sequence[int], inside: np.ndarray) -> Iterator[tuple[Sequence[int], Box, np.ndarray]]:
    if box := boxes_of(inside, 2)[1]:
        yield channels, box, inside[box]


@runs("converter", KeepLargestConnectedComponent)
class KeepLargestConnectedComponentd(PerKey, monai.KeepLargestConnectedComponentd): ...


class FillHoles(IntensityTransform, monai.FillHoles):
    """Give each class the voxels that it encloses, in a label map or in one-hot masks.

    >>> FillHoles()(sample["label"]).shape
    torch.Size([1, 40, 48, 40])
    """

    _writes = True

    def _needs_floats(self, voxels: Voxels, options: Options) -> bool:
        return False

    def _change(self, volume: Volume, options: Options) -> Volume | None:
        voxels, chosen = volume.voxels, self.applied_labels
        if not (voxels.is_array and volume.rank in (2, 3) and voxels.size):
            return None
        masks = copied(voxels.array())
        neighbours = ndimage.generate_binary_structure(volume.rank, self.connectivity or volume.rank)
        if len(masks) > 1:
            for number in set(chosen or [n for n, mask in enumerate(masks) if mask.sum() > 0]) - {0}:
                masks[number] = mask = masks[number] != 0
                for _, box, inside in _boxed([number], mask):
                    masks[number][box] = _filled(inside, neighbours)
            return volume.tracked(Voxels.fresh(masks).cast(voxels.dtype))
        try:
            boxes = {number: box for number, box in enumerate(_boxes(masks[0])) if box}
        except StrayValue:
            return None
        for number in set(chosen or list(boxes)):  # In a set's order, as in MONAI: it decides between nested classes.
            if number != 0 and number in boxes:
                part = masks[0][boxes[number]]
                part[_filled(part == number, neighbours)] = number
        return volume.tracked(Voxels.fresh(masks).cast(voxels.dtype))


def _filled(inside: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """The mask with all that has no path to the edge of its box."""
    parts = ndimage.label(np.pad(~inside, 1, constant_values=True), neighbours)[0]
    return parts[(slice(1, -1),) * inside.ndim] != parts.flat[0]


@runs("converter", FillHoles)
class FillHolesd(PerKey, monai.FillHolesd): ...
