"""Resampling onto another grid in the world: a new voxel size, a given affine, or another key's grid."""

import copy
import warnings
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from monai import transforms as monai
from monai.data.utils import AFFINE_TOL, compute_shape_offset, is_supported_format, zoom_affine
from monai.utils import ImageMetaKey, MetaKeys

from monai_ext._monai.versions import ALIGNED_CORNERS_STRETCH, SPACING_UPDATES_META_DICTS
from monai_ext.transforms._mixins.pairing import lend_geometry
from monai_ext.transforms._mixins.planner import Planner, Steps
from monai_ext.transforms._mixins.spatial import SpatialArray, SpatialDict
from monai_ext.transforms._resampling.grids import precision_of
from monai_ext.transforms._steps.sampled import NormalisedStep
from monai_ext.transforms._steps.step import Step
from monai_ext.transforms.deferred.deferring import DataDict
from monai_ext.transforms.deferred.geometry import (
    Shape,
    as_numbers,
    as_shape,
    middle,
    product,
    scale_shift,
    voxel_sizes,
    with_rank,
)
from monai_ext.transforms.deferred.volume import Volume, as_volume, finished


@dataclass
class GridStep(NormalisedStep):
    """Its inverse goes by affines, and so also places a result that has been cropped since."""

    source_affine: Any = None

    def spline_points(self) -> Any:
        if self.mode != 0 or self.align_corners:
            return None
        motion = product(self.matrix, scale_shift(1, middle(self.shape)))
        grid: Any = monai.AffineGrid(affine=motion, dtype=self.precision)(self.shape)[0]
        return grid[:-1].as_subclass(torch.Tensor)

    def inverse(self, shape: Shape, affine: np.ndarray) -> list[Step]:
        matrix = np.linalg.solve(with_rank(affine, len(shape)), self.source_affine)
        if shape == self.shape and not np.allclose(matrix @ self.matrix, np.eye(len(matrix)), rtol=0, atol=1e-6):
            return super().inverse(shape, affine)  # A prediction need not have its scan's affine.
        return [replace(self, matrix=matrix, source_shape=shape, shape=self.source_shape)]


class _Resampling(Planner):
    moves_keys, stretches, takes_series = False, ALIGNED_CORNERS_STRETCH, True

    def onto(self, key: Hashable, volume: Volume, target: np.ndarray, shape: Shape) -> Step:
        own, target = with_rank(volume.affine, volume.rank), with_rank(target, volume.rank)
        try:
            matrix = np.linalg.solve(own, target)
        except np.linalg.LinAlgError as error:
            raise ValueError(f"the affine of {key!r} has no inverse: {own.tolist()}") from error
        identity = np.eye(volume.rank + 1)
        if shape == volume.shape and (_is_close(own, target) or _is_close(matrix, identity)):
            return Step(identity, shape, shape, to_float=True)
        precision = precision_of(self.option("dtype", key), volume.voxels.dtype)
        return GridStep(
            matrix, volume.shape, shape, source_affine=own.tolist(), precision=precision, **self.settings(key)
        )


def _is_close(a: np.ndarray, b: np.ndarray) -> bool:
    return bool((abs(a - b) <= AFFINE_TOL + 1e-5 * abs(b)).all())


def _per_axis(values: np.ndarray, rank: int) -> np.ndarray:
    return np.append(values, [np.nan] * rank)[:rank]


def _spaced(given: Any, affine: np.ndarray, shape: Shape, scale_extent: bool) -> tuple[np.ndarray, Shape]:
    """The grid that one of MONAI's ``Spacing`` makes of this one."""
    rank = len(shape)
    present = voxel_sizes(affine, rank)
    wanted = np.append(given.pixdim, [given.pixdim[-1]] * rank)[:rank]
    low = np.fmin(_per_axis(given.min_pixdim, rank), wanted) - AFFINE_TOL
    high = np.fmax(_per_axis(given.max_pixdim, rank), wanted) + AFFINE_TOL
    target = zoom_affine(affine, np.where((low <= present) & (present <= high), present, wanted), given.diagonal)
    new_shape, target[:rank, -1] = compute_shape_offset(shape, affine, target, scale_extent)
    return target, as_shape(new_shape)


class _Spacing(_Resampling):
    inner, part = "spacing_transform", "sp_resample"

    def can_plan(self) -> bool:
        return self.is_dict or not self.given.recompute_affine

    def steps(self) -> Steps:
        steps: Steps = {}
        grids: dict[tuple, tuple[np.ndarray, Shape]] = {}
        lend_geometry(type(self.transform).__name__, self.volumes)
        name = type(self.transform).__name__
        for key, volume in self.volumes.items():
            affine, scale_extent = with_rank(volume.affine, volume.rank), bool(self.option("scale_extent", key))
            if not volume.has_meta:
                warnings.warn(f"{key!r} is no MetaTensor, so {name} takes its voxels for 1 mm cubes", stacklevel=2)
            if scale_extent and not self.option("align_corners", key):
                warnings.warn(f"{name}'s scale_extent=True is meant for align_corners=True", stacklevel=2)
            if (grid := (affine.tobytes(), volume.shape, scale_extent)) not in grids:
                grids[grid] = _spaced(self.given, affine, volume.shape, scale_extent)
            target, shape = grids[grid]
            if steps and self.transform.ensure_same_shape and self._is_like_first(volume):
                shape = next(iter(steps.values())).shape
            steps[key] = self.onto(key, volume, target, as_shape(self.options.get("output_spatial_shape", shape)))
        return steps

    def _is_like_first(self, volume: Volume) -> bool:
        """So alike that rounding must not give them different shapes."""
        if not (self.first.has_meta and volume.has_meta and self.first.shape == volume.shape):
            return False
        return _is_close(voxel_sizes(self.first.affine, volume.rank), voxel_sizes(volume.affine, volume.rank))

    def carry_out(self, sample: DataDict, steps: Steps) -> DataDict:
        """Keep a NIfTI's ``image_meta_dict`` in step with its tensor."""
        sample = super().carry_out(sample, steps)
        for key in steps if SPACING_UPDATES_META_DICTS else ():
            file = sample[key].meta.get(ImageMetaKey.FILENAME_OR_OBJ, "")
            for name, value in sample.items():
                is_its_dict = isinstance(value, Mapping) and str(name).startswith(f"{key}_")
                if is_its_dict and is_supported_format(file, ["nii", "nii.gz"]):
                    sample[name] = {**value, **sample[key].current_meta()}
        return sample


class _OntoAffine(_Resampling):
    inner = "sp_transform"

    def can_plan(self) -> bool:
        size = self.options.get("spatial_size", self.first.shape)
        return np.shape(size) == (self.first.rank,) and all(side is not None and side > 0 for side in size)

    def step(self, key: Hashable, volume: Volume) -> Step:
        target = finished(self.sample[self.option("dst_keys", key)]) if self.is_dict else self.options.get("dst_affine")
        target = volume.affine if target is None else as_numbers(target)
        shape = self.options.get("spatial_size", compute_shape_offset(volume.shape, volume.affine, target)[0])
        return self.onto(key, volume, target, as_shape(shape))


class _Matching(_Resampling):
    inner = "resampler"

    def step(self, key: Hashable, volume: Volume) -> Step:
        """The volume also gets the target's metadata, but for the file name."""
        name = self.transform.key_dst if self.is_dict else "img_dst"
        other = as_volume(target := self.sample[name] if self.is_dict else self.options.get(name))
        if other is None or other.rank != volume.rank:
            found = f"{other.rank}D" if other else type(target).__name__
            raise ValueError(f"{key!r} is {volume.rank}D, so it cannot match the {found} {name!r}")
        if other.has_meta:
            file = volume.meta.get(ImageMetaKey.FILENAME_OR_OBJ, "resample_to_match_source")
            borrowed = copy.deepcopy({k: v for k, v in other.meta.items() if k != MetaKeys.AFFINE})
            self.volumes[key] = volume.tracked(track=True).but(meta=borrowed | {ImageMetaKey.FILENAME_OR_OBJ: file})
        return self.onto(key, volume, other.affine, other.shape)


class Spacing(SpatialArray, monai.Spacing, planner=_Spacing):
    """Resample to a voxel size, in the units of the affine.

    >>> Spacing(pixdim=(1.5, 1.5, 2.0))(sample["image"]).shape
    torch.Size([1, 53, 64, 40])
    """


class Spacingd(SpatialDict, monai.Spacingd, planner=_Spacing):
    """Resample to a voxel size, in the units of the affine.

    >>> resample = Spacingd(["image", "label"], pixdim=(1.5, 1.5, 2.0), mode=("bilinear", "nearest"))
    >>> resample(sample)["image"].shape
    torch.Size([1, 53, 64, 40])
    """


class SpatialResample(SpatialArray, monai.SpatialResample, planner=_OntoAffine):
    """Resample onto a given affine.

    >>> import numpy as np
    >>> SpatialResample()(sample["image"], dst_affine=np.diag([3.0, 3.0, 3.0, 1.0])).shape
    torch.Size([1, 27, 32, 27])
    """


class SpatialResampled(SpatialDict, monai.SpatialResampled, planner=_OntoAffine):
    """Resample onto the affine that the sample holds under ``dst_keys``.

    >>> import numpy as np
    >>> resample = SpatialResampled("image", dst_keys="target")
    >>> resample({**sample, "target": np.diag([3.0, 3.0, 3.0, 1.0])})["image"].shape
    torch.Size([1, 27, 32, 27])
    """


class ResampleToMatch(SpatialArray, monai.ResampleToMatch, planner=_Matching):
    """Resample onto the grid of ``img_dst``, and take over its metadata but for the file name.

    >>> from monai_ext.transforms import Spacing
    >>> ResampleToMatch(mode="nearest")(sample["label"], Spacing(3.0)(sample["image"])).shape
    torch.Size([1, 27, 32, 27])
    """


class ResampleToMatchd(SpatialDict, monai.ResampleToMatchd, planner=_Matching):
    """Resample onto the grid of the key ``key_dst``, and take over its metadata but for the file name.

    >>> from monai_ext.transforms import Spacingd
    >>> apart = Spacingd("image", pixdim=3.0)(sample)
    >>> ResampleToMatchd("label", key_dst="image", mode="nearest")(apart)["label"].shape
    torch.Size([1, 27, 32, 27])
    """
