"""Affine transforms. As in MONAI, they work in voxels, about the middle of the image."""

import functools
import inspect
from typing import Any

import numpy as np
import torch
from monai import transforms as monai
from monai.utils import ensure_tuple, fall_back_tuple

from monai_ext._monai.draws import after_affined, draw_affined, draw_motion, is_hit
from monai_ext._monai.motion import motion_of
from monai_ext.checks import check_voxels
from monai_ext.transforms._mixins.array_form import Options, PlannedArray
from monai_ext.transforms._mixins.planned import DataDict, Planned, Steps, Volumes, drop_in
from monai_ext.transforms._resampling.grids import precision_of
from monai_ext.transforms._steps.sampled import CentredStep
from monai_ext.transforms._steps.step import Step, skip
from monai_ext.transforms.deferred.geometry import Shape, about_middles, as_numbers, as_shape, scale_shift, with_rank
from monai_ext.transforms.deferred.randomness import Drawing
from monai_ext.transforms.deferred.volume import Volume


def _fixed(volume: Volume, given: Any, size: Any, settings: dict[str, Any]) -> Step:
    """The step of one of MONAI's ``Affine``."""
    grid, source, rank = given.affine_grid, volume.shape, volume.rank
    shape = as_shape(fall_back_tuple(size, source))
    motion = motion_of(grid, rank) if grid.affine is None else with_rank(as_numbers(grid.affine), rank)
    matrix, corners = motion, bool(grid.align_corners)
    if corners:  # The outer voxels' centres then stand for the faces of both boxes.
        inward, outward = np.array(source), np.maximum(shape, 2)
        matrix = scale_shift((inward - 1) / np.maximum(inward, 2), [0] * rank) @ motion
        matrix = matrix @ scale_shift(outward / (outward - 1), [0] * rank)
    return CentredStep(
        about_middles(matrix, source, shape),
        source,
        shape,
        notes={"affine": torch.tensor(motion, dtype=torch.float32)},
        motion=motion.tolist(),
        rounding=precision_of(grid.dtype, torch.float32),
        precision=precision_of(given.resampler.dtype, volume.voxels.dtype),
        keeps_corners=corners,
        **dict[str, Any](settings, align_corners=corners),
    )


def _has_gradient(given: Any) -> bool:
    return getattr(given.affine_grid.affine, "requires_grad", False)


def _latest(grid: Any, rank: int, moves: bool) -> np.ndarray:
    """The motion of a ``RandAffineGrid``'s latest draw, which is also left where MONAI's users look for it."""
    motion = motion_of(grid, rank) if moves else np.eye(rank + 1, dtype=np.float32)
    grid.affine = torch.from_numpy(motion)
    return motion


def moved_by(motion: np.ndarray, source: Shape, shape: Shape, **settings: Any) -> Step:
    """The step of a random transform's float32 motion."""
    return CentredStep(about_middles(motion, source, shape), source, shape, motion=motion.tolist(), **settings)


def _without_cached_grid(base: type) -> Any:
    """Unless it is built lazy, MONAI's keeps a grid of 16 bytes for each output voxel, which nothing here reads."""

    @functools.wraps(base.__init__)  # type: ignore[misc]
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        given = inspect.signature(base).bind(*args, **kwargs).arguments
        if given.get("cache_grid"):
            sizes = ensure_tuple(given.get("spatial_size"))
            check_voxels([size or 1 for size in sizes], f"{base.__name__}: spatial_size asks for")
        base.__init__(self, **given | {"lazy": True})  # type: ignore[misc]
        self.lazy = given.get("lazy", False)

    return __init__


@drop_in
class Affine(PlannedArray, monai.Affine):
    """Rotate, shear, translate and scale by fixed amounts, or apply a given matrix.

    >>> Affine(rotate_params=0.3, image_only=True)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    _rotates = True

    def _can_plan(self, volume: Volume, options: Options) -> bool:
        return self.norm_coord and not _has_gradient(self)

    def _transform(self, volume: Volume, options: Options) -> Any:
        step: Any = _fixed(volume, self, self._option(options, "spatial_size"), self._settings(options))
        moved = self._take(volume, step, options)
        return moved if self.image_only else (moved, about_middles(step.motion, step.source_shape, step.shape))


@drop_in
class Affined(Planned, monai.Affined):
    """Rotate, shear, translate and scale by fixed amounts, or apply a given matrix.

    >>> move = Affined(["image", "label"], rotate_params=0.3, mode=("bilinear", "nearest"))
    >>> move(sample)["image"].shape
    torch.Size([1, 40, 48, 40])
    """

    _rotates = True

    def _can_plan(self, volumes: Volumes) -> bool:
        return not _has_gradient(self.affine)

    def _plan(self, volumes: Volumes, sample: DataDict) -> Steps:
        given = self.affine
        return {key: _fixed(volume, given, given.spatial_size, self._settings(key)) for key, volume in volumes.items()}


@drop_in
class RandAffine(PlannedArray, Drawing, monai.RandAffine):
    """Rotate, shear, translate and scale by random amounts.

    >>> RandAffine(prob=0.5, rotate_range=0.3)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    _rotates = True
    __init__ = _without_cached_grid(monai.RandAffine)

    def _can_plan(self, volume: Volume, options: Options) -> bool:
        return "grid" not in options

    def _plan(self, volume: Volume, options: Options) -> Step:
        shape = as_shape(fall_back_tuple(self._option(options, "spatial_size"), volume.shape))
        if options.get("randomize", True):
            self.randomize()
            if is_hit(self):
                draw_motion(self)
        if not is_hit(self) and shape == volume.shape:
            return skip(shape, to_float=True, notes={"do_resampling": False})
        motion = _latest(self.rand_affine_grid, volume.rank, is_hit(self))
        notes = {"affine": self.rand_affine_grid.affine, "do_resampling": True}
        return moved_by(motion, volume.shape, shape, notes=notes, **self._settings(options))


@drop_in
class RandAffined(Planned, Drawing, monai.RandAffined):
    """Rotate, shear, translate and scale by random amounts, all keys alike.

    >>> move = RandAffined(["image", "label"], prob=0.5, rotate_range=0.3, mode=("bilinear", "nearest"))
    >>> move(sample)["image"].shape
    torch.Size([1, 40, 48, 40])
    """

    _rotates = True
    __init__ = _without_cached_grid(monai.RandAffined)

    def _plan(self, volumes: Volumes, sample: DataDict) -> Steps:
        first, grid = next(iter(volumes.values())), self.rand_affine.rand_affine_grid
        shape = as_shape(fall_back_tuple(self.rand_affine.spatial_size, first.shape))
        draw_affined(self)
        moves = is_hit(self)
        if not moves and shape == first.shape:
            unmoved = {"extra_info": {"do_resampling": False}}
            return {key: skip(volume.shape, to_float=True, notes=unmoved) for key, volume in volumes.items()}
        motion = _latest(grid, first.rank, moves)
        notes = {"extra_info": {"affine": grid.affine, "do_resampling": True}}
        after_affined(self, len(volumes))
        return {key: moved_by(motion, v.shape, shape, notes=notes, **self._settings(key)) for key, v in volumes.items()}
