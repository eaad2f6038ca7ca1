"""Warnings where MONAI's result is kept although there is a better one. Each key is examined once."""

import re
import warnings
from collections.abc import Hashable

import numpy as np

from monai_ext.transforms._steps.modes import degree
from monai_ext.transforms._steps.step import Step
from monai_ext.transforms.deferred.geometry import voxel_sizes
from monai_ext.transforms.deferred.volume import Volume
from monai_ext.transforms.deferred.voxels import Voxels

_LABEL_NAME = re.compile(r"label|mask|seg|(?<![a-z])gt(?![a-z])", re.IGNORECASE)
_IMAGE_NAME = re.compile(r"image|img", re.IGNORECASE)
_MOST_CLASSES = 32


def advise(name: str, key: Hashable, volume: Volume, step: Step, rotates: bool, resizes: bool) -> None:
    """Warn of what this interpolating step does to this key."""
    messages = []
    if _is_label_map(key, volume.voxels):
        if degree(step.sampling[0]) >= 1:
            nearest = "nearest-exact" if resizes else "nearest"
            messages.append(f"blends the classes of {key!r} into new values; use mode={nearest!r} for this key")
        elif resizes and step.mode == "nearest":
            messages.append(f"shifts {key!r} by up to 2 voxels under mode='nearest'; 'nearest-exact' does not")
    if _exceeds_float32(volume.voxels):
        messages.append(
            f"returns float32, which changes values of {key!r} above 2**24; RandWarpd's label_keys stay exact"
        )
    if rotates and _mixes_unequal_axes(volume, step):
        messages.append(f"rotates in voxels, which distorts the non-cubic voxels of {key!r}; RandWarpd rotates in mm")
    for message in messages:
        warnings.warn(f"{name} {message}", stacklevel=2)


def _exceeds_float32(voxels: Voxels) -> bool:
    if voxels.dtype.is_floating_point or voxels.dtype.itemsize < 4 or getattr(voxels.source, "is_meta", False):
        return False
    values = voxels.source if voxels.is_array else voxels.source.double()
    return max(float(values.max()), -float(values.min())) > 2**24


def _is_label_map(key: Hashable, voxels: Voxels) -> bool:
    """Integer CT and float labels are both common, so the key's name counts beside a sample of its values."""
    is_named = _LABEL_NAME.search(str(key)) is not None
    if getattr(voxels.source, "is_meta", False):
        return False
    if not is_named and (voxels.dtype.is_floating_point or _IMAGE_NAME.search(str(key))):
        return False
    every = (slice(None, None, size // 32 + 1) for size in voxels.shape[1:])
    thinned = voxels.viewed(voxels.source[(slice(None), *every)]).tensor().detach().double()
    return bool((thinned == thinned.round()).all()) and (is_named or len(thinned.unique()) <= _MOST_CLASSES)


def _mixes_unequal_axes(volume: Volume, step: Step) -> bool:
    sizes = voxel_sizes(volume.affine, volume.rank)
    unequal = sizes[:, None] > 1.1 * sizes
    return bool((np.abs(step.matrix[:-1, :-1])[unequal | unequal.T] > 1e-6).any())
