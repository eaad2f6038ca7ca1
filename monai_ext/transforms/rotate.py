"""Rotations by any angle. As in MONAI, they work in voxels, about the middle of the image."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from monai import transforms as monai
from monai.transforms.utils import resolves_modes
from monai.utils import ensure_tuple_rep

from monai_ext._monai.versions import ALIGNED_CORNERS_STRETCH, rotation_options
from monai_ext.transforms._mixins.planner import Planner
from monai_ext.transforms._mixins.spatial import SpatialArray, SpatialDict
from monai_ext.transforms._resampling.grids import precision_of
from monai_ext.transforms._steps.modes import plain
from monai_ext.transforms._steps.sampled import NormalisedStep
from monai_ext.transforms._steps.step import Step
from monai_ext.transforms.deferred.geometry import about_middles, as_shape
from monai_ext.transforms.deferred.randomness import Drawing
from monai_ext.transforms.deferred.volume import Volume


class _Rotation(Planner):
    inner, rotates, stretches = "rotator", True, ALIGNED_CORNERS_STRETCH

    def angle(self, rank: int) -> Any:
        return self.given.angle

    def step(self, key: Hashable, volume: Volume) -> Step:
        source, rank, settings = volume.shape, volume.rank, self.settings(key)
        angle = ensure_tuple_rep(self.angle(rank), 1 if rank == 2 else 3)
        motion: Any = monai.create_rotate(rank, angle, **rotation_options(self.given))
        shape = source if self.given.keep_size else as_shape(np.abs(motion[:-1, :-1]) @ source + 0.5)
        if isinstance(settings["mode"], int):  # Here MONAI reads a spline order as the torch mode of that order.
            settings["mode"] = plain(resolves_modes(settings["mode"])[1])
        precision = precision_of(self.option("dtype", key), volume.voxels.dtype)
        return NormalisedStep(about_middles(motion, source, shape), source, shape, precision=precision, **settings)


class _RandomRotation(_Rotation):
    inner = "rand_rotate"

    def angle(self, rank: int) -> Any:
        return (self.given.x, self.given.y, self.given.z)[: 1 if rank == 2 else 3]


class Rotate(SpatialArray, monai.Rotate, planner=_Rotation):
    """Rotate by fixed angles, in radians.

    >>> Rotate(angle=(0.3, 0, 0))(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """


class Rotated(SpatialDict, monai.Rotated, planner=_Rotation):
    """Rotate by fixed angles, in radians.

    >>> rotate = Rotated(["image", "label"], angle=(0.3, 0, 0), mode=("bilinear", "nearest"))
    >>> rotate(sample)["image"].shape
    torch.Size([1, 40, 48, 40])
    """


class RandRotate(SpatialArray, Drawing, monai.RandRotate, planner=_RandomRotation):
    """Rotate by random angles, in radians.

    >>> RandRotate(range_z=0.3, prob=0.5)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """


class RandRotated(SpatialDict, Drawing, monai.RandRotated, planner=_RandomRotation):
    """Rotate by random angles, in radians, all keys alike.

    >>> rotate = RandRotated(["image", "label"], range_z=0.3, prob=0.5, mode=("bilinear", "nearest"))
    >>> rotate(sample)["image"].shape
    torch.Size([1, 40, 48, 40])
    """
