"""Rotations by any angle. As in MONAI, they work in voxels, about the middle of the image."""

from typing import Any

import numpy as np
from monai import transforms as monai
from monai.transforms.utils import resolves_modes
from monai.utils import ensure_tuple_rep

from monai_ext._monai.draws import is_hit
from monai_ext._monai.versions import ALIGNED_CORNERS_STRETCH, rotation_options
from monai_ext.transforms._mixins.array_form import Options, PlannedArray
from monai_ext.transforms._mixins.planned import DataDict, Planned, Steps, Volumes, drop_in
from monai_ext.transforms._resampling.grids import precision_of
from monai_ext.transforms._steps.modes import plain
from monai_ext.transforms._steps.sampled import NormalisedStep
from monai_ext.transforms._steps.step import Step, skip
from monai_ext.transforms.deferred.geometry import about_middles, as_shape
from monai_ext.transforms.deferred.randomness import Drawing
from monai_ext.transforms.deferred.volume import Volume


def _rotation(volume: Volume, given: Any, dtype: Any, settings: dict[str, Any]) -> Step:
    """The step of one of MONAI's ``Rotate``, or of the latest draw of a ``RandRotate``."""
    source, rank = volume.shape, volume.rank
    angle = given.angle if isinstance(given, monai.Rotate) else (given.x, given.y, given.z)[: 1 if rank == 2 else 3]
    motion: Any = monai.create_rotate(rank, ensure_tuple_rep(angle, 1 if rank == 2 else 3), **rotation_options(given))
    shape = source if given.keep_size else as_shape(np.abs(motion[:-1, :-1]) @ source + 0.5)
    if isinstance(settings.get("mode"), int):  # Here MONAI reads a spline order as the torch mode of that order.
        settings["mode"] = plain(resolves_modes(settings["mode"])[1])
    defaults: dict[str, Any] = {"mode": "bilinear", "padding_mode": "border"}
    defaults["precision"] = precision_of(given.dtype if dtype is None else dtype, volume.voxels.dtype)
    return NormalisedStep(about_middles(motion, source, shape), source, shape, **defaults | settings)


@drop_in
class Rotate(PlannedArray, monai.Rotate):
    """Rotate by fixed angles, in radians.

    >>> Rotate(angle=(0.3, 0, 0))(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    _rotates = True
    _stretches = ALIGNED_CORNERS_STRETCH

    def _plan(self, volume: Volume, options: Options) -> Step:
        return _rotation(volume, self, options.get("dtype"), self._settings(options))


@drop_in
class Rotated(Planned, monai.Rotated):
    """Rotate by fixed angles, in radians.

    >>> rotate = Rotated(["image", "label"], angle=(0.3, 0, 0), mode=("bilinear", "nearest"))
    >>> rotate(sample)["image"].shape
    torch.Size([1, 40, 48, 40])
    """

    _rotates = True
    _stretches = ALIGNED_CORNERS_STRETCH

    def _plan(self, volumes: Volumes, sample: DataDict) -> Steps:
        dtypes = dict(zip(self.keys, self.dtype, strict=True))
        return {key: _rotation(v, self.rotator, dtypes[key], self._settings(key)) for key, v in volumes.items()}


@drop_in
class RandRotate(PlannedArray, Drawing, monai.RandRotate):
    """Rotate by random angles, in radians.

    >>> RandRotate(range_z=0.3, prob=0.5)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    _rotates = True
    _stretches = ALIGNED_CORNERS_STRETCH

    def _plan(self, volume: Volume, options: Options) -> Step:
        if options.get("randomize", True):
            self.randomize()
        if not is_hit(self):
            return skip(volume.shape, to_float=True)
        return _rotation(volume, self, options.get("dtype"), self._settings(options))


@drop_in
class RandRotated(Planned, Drawing, monai.RandRotated):
    """Rotate by random angles, in radians, all keys alike.

    >>> rotate = RandRotated(["image", "label"], range_z=0.3, prob=0.5, mode=("bilinear", "nearest"))
    >>> rotate(sample)["image"].shape
    torch.Size([1, 40, 48, 40])
    """

    _rotates = True
    _stretches = ALIGNED_CORNERS_STRETCH

    def _plan(self, volumes: Volumes, sample: DataDict) -> Steps:
        drawn = self.rand_rotate
        self.randomize(None)
        drawn.randomize()
        if not is_hit(self):
            return {key: skip(volume.shape, to_float=True) for key, volume in volumes.items()}
        dtypes = dict(zip(self.keys, self.dtype, strict=True))
        return {key: _rotation(v, drawn, dtypes[key], self._settings(key)) for key, v in volumes.items()}
