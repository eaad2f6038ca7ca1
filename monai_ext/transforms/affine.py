"""Affine transforms. As in MONAI, they work in voxels, about the middle of the image."""

import functools
import inspect
from typing import Any

import numpy as np
import torch
from monai import transforms as monai
from monai.utils import fall_back_tuple

from monai_ext.transforms._engine.base import Planned, Sample, Steps, Volumes, drop_in
from monai_ext.transforms._engine.geometry import about_middles, as_numbers, as_shape, scale_shift, with_rank
from monai_ext.transforms._engine.randomness import Drawing
from monai_ext.transforms._engine.step import Step, skip


def motion_of(grid: Any, rank: int) -> np.ndarray:
    """The matrix of an ``AffineGrid``, or of a ``RandAffineGrid``'s latest draw, between positions from the middle."""
    motion: Any = np.eye(rank + 1)
    if grid.rotate_params:
        motion = monai.create_rotate(rank, grid.rotate_params, rotate_order=getattr(grid, "rotate_order", "XYZ"))
    for create, values in (
        (monai.create_shear, grid.shear_params),
        (monai.create_translate, grid.translate_params),
        (monai.create_scale, grid.scale_params),
    ):
        if values:
            motion = motion @ create(rank, values)
    return motion


@drop_in
class Affined(Planned, monai.Affined):
    """Rotate, shear, translate and scale by fixed amounts, or apply a given matrix.

    >>> move = Affined(["image", "label"], rotate_params=0.3, mode=("bilinear", "nearest"))
    >>> move(sample)["image"].shape
    torch.Size([1, 40, 48, 40])
    """

    _rotates = True

    def _plan(self, volumes: Volumes, sample: Sample) -> Steps:
        grid, steps = self.affine.affine_grid, {}
        for key, volume in volumes.items():
            source, rank = volume.shape, volume.rank
            shape = as_shape(fall_back_tuple(self.affine.spatial_size, source))
            motion = motion_of(grid, rank) if grid.affine is None else with_rank(as_numbers(grid.affine), rank)
            notes = {"affine": torch.tensor(motion, dtype=torch.float32)}
            if grid.align_corners:  # The outer voxels' centres then stand for the faces of both boxes.
                inward, outward = np.array(source), np.maximum(shape, 2)
                motion = scale_shift((inward - 1) / np.maximum(inward, 2), [0] * rank) @ motion
                motion = motion @ scale_shift(outward / (outward - 1), [0] * rank)
            settings: dict[str, Any] = self._settings(key) | {"align_corners": bool(grid.align_corners)}
            steps[key] = Step(about_middles(motion, source, shape), source, shape, notes=notes, **settings)
        return steps

    def _can_plan(self, volumes: Volumes) -> bool:
        return not getattr(self.affine.affine_grid.affine, "requires_grad", False)


@drop_in
class RandAffined(Planned, Drawing, monai.RandAffined):
    """Rotate, shear, translate and scale by random amounts, all keys alike.

    >>> move = RandAffined(["image", "label"], prob=0.5, rotate_range=0.3, mode=("bilinear", "nearest"))
    >>> move(sample)["image"].shape
    torch.Size([1, 40, 48, 40])
    """

    _rotates = True

    @functools.wraps(monai.RandAffined.__init__)  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        # Unless it is built lazy, MONAI's keeps a grid of 16 bytes for each output voxel, which nothing here reads.
        given = inspect.signature(monai.RandAffined).bind(*args, **kwargs).arguments
        super().__init__(**given if given.get("cache_grid") else given | {"lazy": True})
        self.lazy = given.get("lazy", False)

    def _plan(self, volumes: Volumes, sample: Sample) -> Steps:
        first, grid = next(iter(volumes.values())), self.rand_affine.rand_affine_grid
        shape = as_shape(fall_back_tuple(self.rand_affine.spatial_size, first.shape))
        # MONAI draws once before the draw that it uses, and once more for each key that it resamples.
        self.randomize(None)
        self.rand_affine.randomize()
        moves = self._do_transform
        if not moves and shape == first.shape:
            unmoved = {"extra_info": {"do_resampling": False}}
            return {key: skip(volume.shape, to_float=True, notes=unmoved) for key, volume in volumes.items()}
        if moves:
            grid.randomize()
        motion = motion_of(grid, first.rank) if moves else np.eye(first.rank + 1)
        grid.affine = torch.from_numpy(motion).float()
        steps, notes = {}, {"extra_info": {"affine": grid.affine, "do_resampling": True}}
        for key, volume in volumes.items():
            self.rand_affine.randomize()
            matrix = about_middles(motion, volume.shape, shape)
            steps[key] = Step(matrix, volume.shape, shape, notes=notes, **self._settings(key))
        return steps
