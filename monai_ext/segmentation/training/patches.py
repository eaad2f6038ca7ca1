"""Cutting the patches that a segmenter trains on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from nibabel.orientations import io_orientation

from monai_ext.errors import InputError
from monai_ext.segmentation.training.targets import MaskTarget
from monai_ext.tasks.training import Examples, Item
from monai_ext.transforms.deferred.volume import Volume
from monai_ext.transforms.deferred.voxels import Voxels

_MARGIN = 1 / 4  # Of the patch, on each side, so that turning or shrinking it brings in more of the scan.
_OVERHANG = 1 / 16


class Patches(Examples):
    """The augmentation gets a patch with a margin, and the network the middle of what it gives."""

    def __init__(self, size: Sequence[int], foreground_share: float, dtype: np.dtype) -> None:
        self._size, self._foreground_share, self._dtype = np.array(size), foreground_share, dtype

    def cut(self, item: Item, target: MaskTarget, random: np.random.Generator) -> Item:
        volumes = {key: value if isinstance(value, Volume) else Volume(value) for key, value in item.items()}
        size, room = self._size, np.array(volumes["image"].shape) - self._size
        overhang = (_OVERHANG * size).astype(int)
        first, last = np.minimum(room, 0) - overhang, np.maximum(room, 0) + overhang
        present = [own.centres for own in target.classes if own]
        wants_class = present and random.random() < self._foreground_share
        if (centres := present[random.integers(len(present))] if wants_class else target.labelled) is None:
            corner = random.integers(first, last + 1)
        else:  # Not right at the middle, or the network would learn to look only there.
            shift = random.integers(-(size // 4), size // 4 + 1)
            corner = np.clip(centres[random.integers(len(centres))] - size // 2 + shift, first, last)
        margin = (_MARGIN * size).astype(int)
        boxes = {key: _box(volume, corner - margin, size + 2 * margin) for key, volume in volumes.items()}
        upright = _upright(boxes["image"].affine)
        return {key: box.but(stored_affine=upright) for key, box in boxes.items()}

    def checked(self, item: Item) -> Item:
        image, label = item["image"], item["label"]
        if image.shape != label.shape or abs(image.affine - label.affine).max() > 1e-3:
            raise InputError("augmentation moves the image and its label apart; give each such step both keys")
        if (image.shape < self._size).any():
            raise InputError(f"augmentation gives {image.shape}, and training.patch_size is {self._size.tolist()}")
        if (values := label.voxels.array()).dtype.kind == "f":
            if not np.array_equal(whole := values.astype(self._dtype), values):
                raise InputError("augmentation blends the label's values; give its steps mode: [bilinear, nearest]")
            label = label.but(Voxels.fresh(whole))
        items = {"image": image, "label": label.but(label.voxels.cast(label_type(self._dtype)))}
        if image.shape == tuple(self._size):
            return items
        return {key: _box(volume, (image.shape - self._size) // 2, self._size) for key, volume in items.items()}


def label_type(dtype: np.dtype) -> torch.dtype:
    """torch can do little with 16-bit unsigned numbers."""
    return torch.uint8 if dtype == np.uint8 else torch.int32


def _upright(affine: np.ndarray) -> np.ndarray:
    """Without its tilt, or mirroring a patch in the world would turn it out of its slices."""
    if np.count_nonzero(affine[:3, :3]) == 3:
        return affine
    (axes, signs), upright = io_orientation(affine).T, affine * [0, 0, 0, 1]
    upright[axes.astype(int), range(3)] = signs * np.linalg.norm(affine[:3, :3], axis=0)
    return upright


def _box(volume: Volume, corner: np.ndarray, size: np.ndarray) -> Volume:
    """What lies outside the scan is 0, as it is for a sliding window."""
    start, stop = np.maximum(corner, 0), np.minimum(corner + size, volume.shape)
    voxels: Any = volume.voxels.array()
    voxels = voxels[(..., *map(slice, start, stop))]
    if voxels.shape[1:] != tuple(size):
        inside, voxels = voxels, np.zeros((len(voxels), *size), voxels.dtype)
        voxels[(..., *map(slice, start - corner, stop - corner))] = inside
    affine = volume.affine.copy()
    affine[:3, 3] += affine[:3, :3] @ corner
    return volume.but(Voxels(voxels, volume.voxels.dtype), stored_affine=affine, has_moved=True)
