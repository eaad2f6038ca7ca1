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
from monai_ext.transforms._mixins.alignment import lend_geometry
from monai_ext.transforms._mixins.array_form import KEY, Options, PlannedArray
from monai_ext.transforms._mixins.planned import DataDict, Planned, Steps, Volumes, drop_in
from monai_ext.transforms._resampling.grids import precision_of
from monai_ext.transforms._steps.sampled import NormalisedStep
from monai_ext.transforms._steps.step import Step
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


def _onto(
    key: Hashable, volume: Volume, target: np.ndarray, shape: Shape, dtype: Any, settings: dict[str, Any]
) -> Step:
    own, target = with_rank(volume.affine, volume.rank), with_rank(target, volume.rank)
    try:
        matrix = np.linalg.solve(own, target)
    except np.linalg.LinAlgError as error:
        raise ValueError(f"the affine of {key!r} has no inverse: {own.tolist()}") from error
    identity = np.eye(volume.rank + 1)
    if shape == volume.shape and (_is_close(own, target) or _is_close(matrix, identity)):
        return Step(identity, shape, shape, to_float=True)
    settings = {
        "mode": "bilinear",
        "padding_mode": "border",
        "precision": precision_of(dtype, volume.voxels.dtype),
    } | settings
    return GridStep(matrix, volume.shape, shape, source_affine=own.tolist(), **settings)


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


def _warn_of_spacing(name: str, key: Hashable, volume: Volume, scale_extent: bool, settings: dict[str, Any]) -> None:
    if not volume.has_meta:
        warnings.warn(f"{key!r} is no MetaTensor, so {name} takes its voxels for 1 mm cubes", stacklevel=2)
    if scale_extent and not settings.get("align_corners"):
        warnings.warn(f"{name}'s scale_extent=True is meant for align_corners=True", stacklevel=2)


def _covering(volume: Volume, target: Any) -> tuple[np.ndarray, Shape]:
    """The affine, which None leaves as it is, and the shape that covers the volume on it."""
    target = volume.affine if target is None else as_numbers(target)
    return target, as_shape(compute_shape_offset(volume.shape, volume.affine, target)[0])


def _matching(key: Hashable, volume: Volume, name: Hashable, target: Any) -> tuple[Volume, np.ndarray, Shape]:
    """The volume with the target's metadata but for the file name, and the target's grid."""
    other = as_volume(target)
    if other is None or other.rank != volume.rank:
        found = f"{other.rank}D" if other else type(target).__name__
        raise ValueError(f"{key!r} is {volume.rank}D, so it cannot match the {found} {name!r}")
    if other.has_meta:
        file = volume.meta.get(ImageMetaKey.FILENAME_OR_OBJ, "resample_to_match_source")
        borrowed = copy.deepcopy({k: v for k, v in other.meta.items() if k != MetaKeys.AFFINE})
        volume = volume.tracked(track=True).but(meta=borrowed | {ImageMetaKey.FILENAME_OR_OBJ: file})
    return volume, other.affine, other.shape


class _Resampling(Planned):
    _moves_keys = False
    _stretches = ALIGNED_CORNERS_STRETCH

    def _onto(self, key: Hashable, volume: Volume, target: np.ndarray, shape: Shape) -> Step:
        dtype = self.dtype[self.keys.index(key)]
        return _onto(key, volume, target, shape, np.float64 if dtype is None else dtype, self._settings(key))


class _ArrayResampling(PlannedArray):
    _stretches = ALIGNED_CORNERS_STRETCH

    def _onto(self, volume: Volume, target: np.ndarray, shape: Shape, options: Options) -> Step:
        return _onto(KEY, volume, target, shape, self._option(options, "dtype"), self._settings(options))


@drop_in
class Spacing(_ArrayResampling, monai.Spacing):
    """Resample to a voxel size, in the units of the affine.

    >>> Spacing(pixdim=(1.5, 1.5, 2.0))(sample["image"]).shape
    torch.Size([1, 53, 64, 40])
    """

    @property
    def _defaults(self) -> Any:
        return self.sp_resample

    def _can_plan(self, volume: Volume, options: Options) -> bool:
        return not self.recompute_affine

    def _plan(self, volume: Volume, options: Options) -> Step:
        scale_extent = bool(options.get("scale_extent", self.scale_extent))
        _warn_of_spacing("Spacing", KEY, volume, scale_extent, self._settings(options))
        target, shape = _spaced(self, with_rank(volume.affine, volume.rank), volume.shape, scale_extent)
        return self._onto(volume, target, as_shape(options.get("output_spatial_shape", shape)), options)


@drop_in
class Spacingd(_Resampling, monai.Spacingd):
    """Resample to a voxel size, in the units of the affine.

    >>> resample = Spacingd(["image", "label"], pixdim=(1.5, 1.5, 2.0), mode=("bilinear", "nearest"))
    >>> resample(sample)["image"].shape
    torch.Size([1, 53, 64, 40])
    """

    def _plan(self, volumes: Volumes, sample: DataDict) -> Steps:
        steps: Steps = {}
        grids: dict[tuple, tuple[np.ndarray, Shape]] = {}
        lend_geometry(volumes)
        first_key, first = next(iter(volumes.items()))
        for key, volume in volumes.items():
            settings, scale_extent = self._settings(key), bool(self.scale_extent[self.keys.index(key)])
            _warn_of_spacing("Spacingd", key, volume, scale_extent, settings)
            affine = with_rank(volume.affine, volume.rank)
            given = (affine.tobytes(), volume.shape, scale_extent)
            if given not in grids:
                grids[given] = _spaced(self.spacing_transform, affine, volume.shape, scale_extent)
            target, shape = grids[given]
            if steps and self.ensure_same_shape and self._are_twins(first, volume):
                shape = steps[first_key].shape
            steps[key] = self._onto(key, volume, target, shape)
        return steps

    @staticmethod
    def _are_twins(first: Volume, other: Volume) -> bool:
        """Grids so alike that rounding must not give them different shapes."""
        if not (first.has_meta and other.has_meta and first.shape == other.shape):
            return False
        return _is_close(voxel_sizes(first.affine, first.rank), voxel_sizes(other.affine, first.rank))

    def _carry_out(self, sample: DataDict, volumes: Volumes, steps: Steps, lazy: bool | None) -> DataDict:
        """Keep a NIfTI's ``image_meta_dict`` in step with its tensor."""
        sample = super()._carry_out(sample, volumes, steps, lazy)
        for key in steps if SPACING_UPDATES_META_DICTS else ():
            file = sample[key].meta.get(ImageMetaKey.FILENAME_OR_OBJ, "")
            for name, value in sample.items():
                is_its_dict = isinstance(value, Mapping) and str(name).startswith(f"{key}_")
                if is_its_dict and is_supported_format(file, ["nii", "nii.gz"]):
                    sample[name] = {**value, **sample[key].current_meta()}
        return sample


@drop_in
class SpatialResample(_ArrayResampling, monai.SpatialResample):
    """Resample onto a given affine.

    >>> import numpy as np
    >>> SpatialResample()(sample["image"], dst_affine=np.diag([3.0, 3.0, 3.0, 1.0])).shape
    torch.Size([1, 27, 32, 27])
    """

    def _can_plan(self, volume: Volume, options: Options) -> bool:
        size = options.get("spatial_size", volume.shape)
        return np.shape(size) == (volume.rank,) and all(side is not None and side > 0 for side in size)

    def _plan(self, volume: Volume, options: Options) -> Step:
        target, shape = _covering(volume, options.get("dst_affine"))
        return self._onto(volume, target, as_shape(options.get("spatial_size", shape)), options)


@drop_in
class SpatialResampled(_Resampling, monai.SpatialResampled):
    """Resample onto the affine that the sample holds under ``dst_keys``.

    >>> import numpy as np
    >>> resample = SpatialResampled("image", dst_keys="target")
    >>> resample({**sample, "target": np.diag([3.0, 3.0, 3.0, 1.0])})["image"].shape
    torch.Size([1, 27, 32, 27])
    """

    def _plan(self, volumes: Volumes, sample: DataDict) -> Steps:
        targets = dict(zip(self.keys, self.dst_keys, strict=True))
        return {key: self._onto(key, v, *_covering(v, finished(sample[targets[key]]))) for key, v in volumes.items()}


@drop_in
class ResampleToMatch(_ArrayResampling, monai.ResampleToMatch):
    """Resample onto the grid of ``img_dst``, and take over its metadata but for the file name.

    >>> from monai_ext.transforms import Spacing
    >>> ResampleToMatch(mode="nearest")(sample["label"], Spacing(3.0)(sample["image"])).shape
    torch.Size([1, 27, 32, 27])
    """

    def _transform(self, volume: Volume, options: Options) -> Any:
        volume, target, shape = _matching(KEY, volume, "img_dst", options.get("img_dst"))
        return self._take(volume, self._onto(volume, target, shape, options), options)


@drop_in
class ResampleToMatchd(_Resampling, monai.ResampleToMatchd):
    """Resample onto the grid of the key ``key_dst``, and take over its metadata but for the file name.

    >>> from monai_ext.transforms import Spacingd
    >>> apart = Spacingd("image", pixdim=3.0)(sample)
    >>> ResampleToMatchd("label", key_dst="image", mode="nearest")(apart)["label"].shape
    torch.Size([1, 27, 32, 27])
    """

    def _plan(self, volumes: Volumes, sample: DataDict) -> Steps:
        steps = {}
        for key in volumes:
            volumes[key], target, shape = _matching(key, volumes[key], self.key_dst, sample[self.key_dst])
            steps[key] = self._onto(key, volumes[key], target, shape)
        return steps
