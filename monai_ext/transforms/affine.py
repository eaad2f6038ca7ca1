"""Affine transforms. As in MONAI, they work in voxels, about the middle of the image."""

import functools
import inspect
from collections.abc import Hashable
from typing import Any

import numpy as np
import torch
from monai import transforms as monai
from monai.utils import ensure_tuple, fall_back_tuple

from monai_ext._monai import transforms as private
from monai_ext._monai.draws import draw_motion
from monai_ext._monai.motion import motion_of
from monai_ext.checks import check_voxels
from monai_ext.transforms._mixins.planner import Planner, Steps
from monai_ext.transforms._mixins.spatial import SpatialArray, SpatialDict
from monai_ext.transforms._resampling.grids import precision_of
from monai_ext.transforms._steps.sampled import CentredStep
from monai_ext.transforms._steps.step import Step, skip
from monai_ext.transforms.deferred.geometry import Shape, about_middles, as_numbers, as_shape, scale_shift, with_rank
from monai_ext.transforms.deferred.randomness import Drawing
from monai_ext.transforms.deferred.volume import Volume


class _FixedMotion(Planner):
    inner, rotates = "affine", True

    def can_plan(self) -> bool:
        return self.given.norm_coord and not getattr(self.given.affine_grid.affine, "requires_grad", False)

    def step(self, key: Hashable, volume: Volume) -> Step:
        grid, source, rank = self.given.affine_grid, volume.shape, volume.rank
        shape = as_shape(fall_back_tuple(self.option("spatial_size"), source))
        motion = motion_of(grid, rank) if grid.affine is None else with_rank(as_numbers(grid.affine), rank)
        matrix, corners = motion, bool(grid.align_corners)
        if corners:  # The outer voxels' centres then stand for the faces of both boxes.
            inward, outward = np.array(source), np.maximum(shape, 2)
            matrix = scale_shift((inward - 1) / np.maximum(inward, 2), [0] * rank) @ motion
            matrix = matrix @ scale_shift(outward / (outward - 1), [0] * rank)
        if not (self.is_dict or self.given.image_only):
            self.extras = (about_middles(motion, source, shape),)
        return CentredStep(
            about_middles(matrix, source, shape),
            source,
            shape,
            notes={"affine": torch.tensor(motion, dtype=torch.float32)},
            motion=motion.tolist(),
            rounding=precision_of(grid.dtype, torch.float32),
            precision=precision_of(self.given.resampler.dtype, volume.voxels.dtype),
            keeps_corners=corners,
            **dict[str, Any](self.settings(key), align_corners=corners),
        )


class _RandomMotion(Planner):
    inner, rotates = "rand_affine", True

    def can_plan(self) -> bool:
        return "grid" not in self.options

    def steps(self) -> Steps:
        source, rank, grid = self.first.shape, self.first.rank, self.given.rand_affine_grid
        shape = as_shape(fall_back_tuple(self.option("spatial_size"), source))
        if (moves := self.draw()) and self.options.get("randomize", True):
            draw_motion(self.given)
        notes: dict[str, Any] = {"do_resampling": moves or shape != source}
        nested = {"extra_info": notes} if self.is_dict else notes  # As the readers of MONAI's history expect.
        if not notes["do_resampling"]:
            return {key: skip(volume.shape, to_float=True, notes=nested) for key, volume in self.volumes.items()}
        motion = motion_of(grid, rank) if moves else np.eye(rank + 1, dtype=np.float32)
        notes["affine"] = grid.affine = torch.from_numpy(motion)
        for _ in self.volumes if self.is_dict else ():  # MONAI draws once more for each key, and never uses that.
            self.given.randomize()
        return {
            key: moved_by(motion, v.shape, shape, notes=nested, **self.settings(key)) for key, v in self.volumes.items()
        }


def moved_by(motion: np.ndarray, source: Shape, shape: Shape, **settings: Any) -> Step:
    """The step of a random transform's float32 motion."""
    return CentredStep(about_middles(motion, source, shape), source, shape, motion=motion.tolist(), **settings)


def _without_cached_grid(base: type) -> Any:
    """Unless it is built lazy, MONAI's keeps a grid of 16 bytes for each output voxel, which nothing here reads."""

    @functools.wraps(base.__init__)  # type: ignore[misc]
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        given = inspect.signature(base).bind(*args, **kwargs).arguments
        sizes = ensure_tuple(given.get("spatial_size"))
        if given.get("cache_grid"):
            check_voxels([size or 1 for size in sizes], f"{base.__name__}: spatial_size asks for")
        base.__init__(self, **given | {"lazy": True})  # type: ignore[misc]
        self.lazy = given.get("lazy", False)
        if given.get("cache_grid") and not self.lazy:
            private.defer_grid(
                getattr(self, "rand_affine", self), is_dynamic=not all(size and size > 0 for size in sizes)
            )

    return __init__


class Affine(SpatialArray, monai.Affine, planner=_FixedMotion):
    """Rotate, shear, translate and scale by fixed amounts, or apply a given matrix.

    >>> Affine(rotate_params=0.3, image_only=True)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """


class Affined(SpatialDict, monai.Affined, planner=_FixedMotion):
    """Rotate, shear, translate and scale by fixed amounts, or apply a given matrix.

    >>> move = Affined(["image", "label"], rotate_params=0.3, mode=("bilinear", "nearest"))
    >>> move(sample)["image"].shape
    torch.Size([1, 40, 48, 40])
    """


class RandAffine(SpatialArray, Drawing, private.RandAffine, planner=_RandomMotion):
    """Rotate, shear, translate and scale by random amounts.

    >>> RandAffine(prob=0.5, rotate_range=0.3)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    __init__ = _without_cached_grid(monai.RandAffine)


class RandAffined(SpatialDict, Drawing, monai.RandAffined, planner=_RandomMotion):
    """Rotate, shear, translate and scale by random amounts, all keys alike.

    >>> move = RandAffined(["image", "label"], prob=0.5, rotate_range=0.3, mode=("bilinear", "nearest"))
    >>> move(sample)["image"].shape
    torch.Size([1, 40, 48, 40])
    """

    __init__ = _without_cached_grid(monai.RandAffined)
