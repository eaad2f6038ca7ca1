"""Rotations by any angle. As in MONAI, they work in voxels, about the middle of the image."""

from typing import Any

import numpy as np
from monai import transforms as monai
from monai.transforms.utils import resolves_modes
from monai.utils import ensure_tuple_rep

from monai_ext.transforms._engine.base import Planned, Sample, Steps, Volumes, drop_in
from monai_ext.transforms._engine.geometry import Shape, about_middles, as_shape
from monai_ext.transforms._engine.modes import plain
from monai_ext.transforms._engine.randomness import Drawing
from monai_ext.transforms._engine.step import Step, skip


def _rotation(source: Shape, angle: Any, keep_size: bool, settings: dict[str, Any], order: str = "XYZ") -> Step:
    rank = len(source)
    motion: Any = monai.create_rotate(rank, ensure_tuple_rep(angle, 1 if rank == 2 else 3), rotate_order=order)
    shape = source if keep_size else as_shape(np.abs(motion[:-1, :-1]) @ source + 0.5)
    if isinstance(settings.get("mode"), int):  # Here MONAI reads a spline order as the torch mode of that order.
        settings["mode"] = plain(resolves_modes(settings["mode"])[1])
    defaults: dict[str, Any] = {"mode": "bilinear", "padding_mode": "border"}
    return Step(about_middles(motion, source, shape), source, shape, **defaults | settings)


@drop_in
class Rotated(Planned, monai.Rotated):
    """Rotate by fixed angles, in radians.

    >>> rotate = Rotated(["image", "label"], angle=(0.3, 0, 0), mode=("bilinear", "nearest"))
    >>> rotate(sample)["image"].shape
    torch.Size([1, 40, 48, 40])
    """

    _rotates = True

    def _plan(self, volumes: Volumes, sample: Sample) -> Steps:
        given = self.rotator
        return {
            key: _rotation(volume.shape, given.angle, given.keep_size, self._settings(key), given.rotate_order)
            for key, volume in volumes.items()
        }


@drop_in
class RandRotated(Planned, Drawing, monai.RandRotated):
    """Rotate by random angles, in radians, all keys alike.

    >>> rotate = RandRotated(["image", "label"], range_z=0.3, prob=0.5, mode=("bilinear", "nearest"))
    >>> rotate(sample)["image"].shape
    torch.Size([1, 40, 48, 40])
    """

    _rotates = True

    def _plan(self, volumes: Volumes, sample: Sample) -> Steps:
        drawn = self.rand_rotate
        self.randomize(None)
        drawn.randomize()
        if not self._do_transform:
            return {key: skip(volume.shape, to_float=True) for key, volume in volumes.items()}
        angles = {2: drawn.x, 3: (drawn.x, drawn.y, drawn.z)}
        return {
            key: _rotation(volume.shape, angles[volume.rank], drawn.keep_size, self._settings(key))
            for key, volume in volumes.items()
        }
