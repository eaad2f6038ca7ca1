"""Warnings about arguments that are obeyed although there are better ones. Each key is examined once."""

import warnings
from collections.abc import Hashable

import numpy as np

from monai_ext.transforms._steps.modes import DEFAULT_MODE, degree
from monai_ext.transforms._steps.step import Step
from monai_ext.transforms.deferred.geometry import voxel_sizes
from monai_ext.transforms.deferred.volume import Volume
from monai_ext.transforms.label_maps import is_label_map


def advise(name: str, key: Hashable, volume: Volume, step: Step, rotates: bool, resizes: bool) -> None:
    """Warn of what this interpolating step does to this key."""
    messages = []
    every = (slice(None, None, size // 32 + 1) for size in volume.voxels.shape[1:])
    is_given = DEFAULT_MODE not in step.notes
    if is_given and is_label_map(key, volume.voxels.viewed(volume.voxels.source[(slice(None), *every)])):
        if degree(step.sampling[0]) >= 1:
            nearest = "nearest-exact" if resizes else "nearest"
            messages.append(f"blends the classes of {key!r} into new values; use mode={nearest!r} for this key")
        elif resizes and step.mode == "nearest":
            messages.append(f"shifts {key!r} by up to 2 voxels under mode='nearest'; 'nearest-exact' does not")
    if rotates and _mixes_unequal_axes(volume, step):
        messages.append(f"rotates in voxels, which distorts the non-cubic voxels of {key!r}; RandWarpd rotates in mm")
    for message in messages:
        warnings.warn(f"{name} {message}", stacklevel=2)


def _mixes_unequal_axes(volume: Volume, step: Step) -> bool:
    sizes = voxel_sizes(volume.affine, volume.rank)
    unequal = sizes[:, None] > 1.1 * sizes
    return bool((np.abs(step.matrix[:-1, :-1])[unequal | unequal.T] > 1e-6).any())
