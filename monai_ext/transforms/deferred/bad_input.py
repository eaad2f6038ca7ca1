"""Refuse what would give nonsense in silence, and say which key and value a failure is about.

What MONAI does rightly is let through: a pad fills the empty result of ``CropForegroundd``, a flip takes a 1D signal,
and a 2D image uses the first of three ranges.
"""

import math
import os
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from monai.utils import ImageMetaKey, MetaKeys
from monai.utils.misc import issequenceiterable

from monai_ext.checks import check_voxels
from monai_ext.errors import InputError
from monai_ext.transforms.deferred.geometry import Shape, as_shape
from monai_ext.transforms.deferred.volume import Volume

_MOTIONS = {"rotate": 3, "shear": 6, "translate": 3, "scale": 3}  # How many values each has in 3D.
_MOST_VALUES = {f"{motion}_{kind}": most for motion, most in _MOTIONS.items() for kind in ("range", "params")}
_PER_AXIS = {*_MOST_VALUES, "angle", "zoom", "min_zoom", "max_zoom", "spatial_size", "roi_size", "roi_scale", "pixdim"}
_MOST_LIKELY_CHANNELS = 4
_ADD_CHANNEL = "load it with ensure_channel_first=True, or add EnsureChannelFirstd"


def per_axis_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a constructor's arguments that list a value for each axis."""
    return {name: value for name, value in arguments.items() if name in _PER_AXIS and issequenceiterable(value)}


def growing_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those that can enlarge a result."""
    return {name: arguments[name] for name in ("spatial_size", "zoom", "max_zoom") if name in arguments}


def grown(shape: Shape, arguments: Mapping[str, Any]) -> Shape:
    """The largest shape that such arguments make of this one. A size of None or -1 leaves an axis as it is."""
    sizes = np.array(shape, float)
    for name, value in arguments.items():
        numbers = np.resize(np.array(value, float), len(shape))
        sizes = np.where(numbers > 0, numbers if name == "spatial_size" else sizes * numbers, sizes)
    return as_shape(sizes)


def check_volumes(name: str, volumes: Mapping[Hashable, Volume], arguments: Mapping[str, Any]) -> None:
    for key, volume in volumes.items():
        if not math.isfinite(volume.stored_affine.sum()):
            raise InputError(
                f"{name}: the affine of {named(key, volume)} is not finite: {volume.stored_affine.tolist()}"
            )
        if _was_loaded_without_channel(volume):
            raise InputError(f"{name}: {_shapes({key: volume})} has no channel axis; {_ADD_CHANNEL}")
    for argument, values in arguments.items():
        if len(values) > (most := _MOST_VALUES.get(argument, len(values))):
            raise InputError(f"{name}: {argument}={values!r} is too long for {_shapes(volumes)}: give at most {most}")
        if len(values) == 3 and volumes and all(map(_is_likely_a_bare_volume, volumes.values())):
            raise InputError(
                f"{name}: {argument}={values!r} is for 3D, but {_shapes(volumes)} is a 2D image of many channels. "
                f"If it has no channel axis, {_ADD_CHANNEL}; if it is 2D, give fewer values"
            )


def check_output(key: Hashable, volume: Volume, shape: Shape) -> None:
    """A result may always be as large as its source."""
    if math.prod(shape) > math.prod(volume.voxels.shape[1:]):
        subject = "the image" if key is None else repr(key)
        check_voxels((volume.voxels.shape[0], *shape), f"{subject} would grow from {volume.voxels.shape} to")


def raise_clearer(
    error: Exception,
    name: str,
    values: Mapping[Hashable, Any],
    volumes: Mapping[Hashable, Volume],
    arguments: Mapping[str, Any],
) -> None:
    """Raise an `InputError` in place of a step's error, or return if that is best left as it is."""
    check_loaded(name, values)
    if clearer := _explained(error, name, volumes, arguments):
        raise clearer from error


def _explained(
    error: Exception, name: str, volumes: Mapping[Hashable, Volume], arguments: Mapping[str, Any]
) -> InputError | None:
    """The error with the keys, shapes and per-axis arguments that led to it, or None if it is best left as it is."""
    if empty := {key: volume for key, volume in volumes.items() if 0 in volume.voxels.shape}:
        return InputError(f"{name}: {_shapes(empty)} is empty")
    if not volumes or type(error) is not ValueError:
        return None
    given = "".join(f", {argument}={values!r}" for argument, values in arguments.items())
    is_bare = any(volume.rank < 2 or _is_likely_a_bare_volume(volume) for volume in volumes.values())
    hint = f". If it has no channel axis, {_ADD_CHANNEL}" if is_bare else ""
    return InputError(f"{name} on {_shapes(volumes)}{given}: {str(error).rstrip('.')}{hint}")


def check_loaded(name: str, values: Mapping[Hashable, Any]) -> None:
    """For after a failure, whose likeliest cause is a path where an image should be."""
    for key, value in values.items():
        if isinstance(value, str | os.PathLike):
            raise InputError(f"{name}: {key!r} is {str(value)!r}, not an image: load it first, or leave the key out")


def _was_loaded_without_channel(volume: Volume) -> bool:
    loaded, shape = volume.meta.get(ImageMetaKey.SPATIAL_SHAPE), volume.voxels.shape
    if loaded is None or not shape or shape[0] <= _MOST_LIKELY_CHANNELS or np.shape(loaded) != (len(shape),):
        return False
    axis = volume.meta.get(MetaKeys.ORIGINAL_CHANNEL_DIM, 0)
    return (axis == "no_channel" or axis != axis) and tuple(loaded) == shape  # MONAI's other mark is NaN.


def _is_likely_a_bare_volume(volume: Volume) -> bool:
    return volume.rank == 2 and volume.voxels.shape[0] > _MOST_LIKELY_CHANNELS


def _shapes(volumes: Mapping[Hashable, Volume]) -> str:
    return " and ".join(f"{named(key, volume)} of shape {volume.voxels.shape}" for key, volume in volumes.items())


def named(key: Hashable, volume: Volume) -> str:
    """The key, and the file that it was loaded from if there is one."""
    file = volume.meta.get(ImageMetaKey.FILENAME_OR_OBJ)
    return f"{key!r} ({file})" if isinstance(file, str) else repr(key)
