"""Resampling onto another grid in the world: a new voxel size, a given affine, or another key's grid."""

import copy
import warnings
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from monai import transforms as monai
from monai.data import MetaTensor
from monai.data.utils import AFFINE_TOL, compute_shape_offset, is_supported_format, zoom_affine
from monai.utils import ImageMetaKey, MetaKeys

from monai_ext.transforms._engine.base import Planned, Sample, Steps, Volumes, drop_in
from monai_ext.transforms._engine.geometry import Shape, as_numbers, as_shape, voxel_sizes, with_rank
from monai_ext.transforms._engine.step import Step
from monai_ext.transforms._engine.volume import Volume


@dataclass
class GridStep(Step):
    """Its inverse goes by affines, and so also places a result that has been cropped since."""

    source_affine: Any = None

    def inverse(self, shape: Shape, affine: np.ndarray) -> list[Step]:
        if shape == self.shape:
            return super().inverse(shape, affine)
        matrix = np.linalg.solve(with_rank(affine, len(shape)), self.source_affine)
        return [self.as_affine(matrix=matrix, source_shape=shape, shape=self.source_shape)]


def _onto(key: Hashable, volume: Volume, target: np.ndarray, shape: Shape, settings: dict[str, Any]) -> Step:
    own, target = with_rank(volume.affine, volume.rank), with_rank(target, volume.rank)
    try:
        matrix = np.linalg.solve(own, target)
    except np.linalg.LinAlgError as error:
        raise ValueError(f"the affine of {key!r} has no inverse: {own.tolist()}") from error
    identity = np.eye(volume.rank + 1)
    if shape == volume.shape and (_is_close(own, target) or _is_close(matrix, identity)):
        return Step(identity, shape, shape, to_float=True)
    settings = {"mode": "bilinear", "padding_mode": "border"} | settings
    return GridStep(matrix, volume.shape, shape, source_affine=own.tolist(), **settings)


def _is_close(a: np.ndarray, b: np.ndarray) -> bool:
    return bool((abs(a - b) <= AFFINE_TOL + 1e-5 * abs(b)).all())


def _per_axis(values: np.ndarray, rank: int) -> np.ndarray:
    return np.append(values, [np.nan] * rank)[:rank]


@drop_in
class Spacingd(Planned, monai.Spacingd):
    """Resample to a voxel size, in the units of the affine.

    >>> resample = Spacingd(["image", "label"], pixdim=(1.5, 1.5, 2.0), mode=("bilinear", "nearest"))
    >>> resample(sample)["image"].shape
    torch.Size([1, 53, 64, 40])
    """

    _moves_keys = False

    def _plan(self, volumes: Volumes, sample: Sample) -> Steps:
        steps: Steps = {}
        grids: dict[tuple, tuple[np.ndarray, Shape]] = {}
        first_key, first = next(iter(volumes.items()))
        for key, volume in volumes.items():
            settings, scale_extent = self._settings(key), bool(self.scale_extent[self.keys.index(key)])
            if not volume.has_meta:
                warnings.warn(f"{key!r} is no MetaTensor, so Spacingd takes its voxels for 1 mm cubes", stacklevel=2)
            if scale_extent and not settings.get("align_corners"):
                warnings.warn("Spacingd's scale_extent=True is meant for align_corners=True", stacklevel=2)
            affine = with_rank(volume.affine, volume.rank)
            given = (affine.tobytes(), volume.shape, scale_extent)
            if given not in grids:
                grids[given] = self._target(affine, volume.shape, scale_extent)
            target, shape = grids[given]
            if steps and self.ensure_same_shape and self._are_twins(first, volume):
                shape = steps[first_key].shape
            steps[key] = _onto(key, volume, target, shape, settings)
        return steps

    def _target(self, affine: np.ndarray, shape: Shape, scale_extent: bool) -> tuple[np.ndarray, Shape]:
        given, rank = self.spacing_transform, len(shape)
        present = voxel_sizes(affine, rank)
        wanted = np.append(given.pixdim, [given.pixdim[-1]] * rank)[:rank]
        low = np.fmin(_per_axis(given.min_pixdim, rank), wanted) - AFFINE_TOL
        high = np.fmax(_per_axis(given.max_pixdim, rank), wanted) + AFFINE_TOL
        target = zoom_affine(affine, np.where((low <= present) & (present <= high), present, wanted), given.diagonal)
        new_shape, target[:rank, -1] = compute_shape_offset(shape, affine, target, scale_extent)
        return target, as_shape(new_shape)

    @staticmethod
    def _are_twins(first: Volume, other: Volume) -> bool:
        """Grids so alike that rounding must not give them different shapes."""
        if not (first.has_meta and other.has_meta and first.shape == other.shape):
            return False
        return _is_close(voxel_sizes(first.affine, first.rank), voxel_sizes(other.affine, first.rank))

    def _carry_out(self, sample: Sample, volumes: Volumes, steps: Steps, lazy: bool | None) -> Sample:
        """Keep a NIfTI's ``image_meta_dict`` in step with its tensor."""
        sample = super()._carry_out(sample, volumes, steps, lazy)
        for key in steps:
            meta = getattr(sample[key], "meta", {})
            for name, value in sample.items():
                is_its_dict = isinstance(value, Mapping) and str(name).startswith(f"{key}_")
                if is_its_dict and is_supported_format(meta.get(ImageMetaKey.FILENAME_OR_OBJ, ""), ["nii", "nii.gz"]):
                    sample[name] = {**value, **meta}
        return sample


@drop_in
class SpatialResampled(Planned, monai.SpatialResampled):
    """Resample onto the affine that the sample holds under ``dst_keys``.

    >>> import numpy as np
    >>> resample = SpatialResampled("image", dst_keys="target")
    >>> resample({**sample, "target": np.diag([3.0, 3.0, 3.0, 1.0])})["image"].shape
    torch.Size([1, 27, 32, 27])
    """

    _moves_keys = False

    def _plan(self, volumes: Volumes, sample: Sample) -> Steps:
        steps = {}
        for key, volume in volumes.items():
            target = sample[self.dst_keys[self.keys.index(key)]]
            target = volume.affine if target is None else as_numbers(target)
            shape = as_shape(compute_shape_offset(volume.shape, volume.affine, target)[0])
            steps[key] = _onto(key, volume, target, shape, self._settings(key))
        return steps


@drop_in
class ResampleToMatchd(Planned, monai.ResampleToMatchd):
    """Resample onto the grid of the key ``key_dst``, and take over its metadata but for the file name.

    >>> from monai_ext.transforms import Spacingd
    >>> apart = Spacingd("image", pixdim=3.0)(sample)
    >>> ResampleToMatchd("label", key_dst="image", mode="nearest")(apart)["label"].shape
    torch.Size([1, 27, 32, 27])
    """

    _moves_keys = False

    def _plan(self, volumes: Volumes, sample: Sample) -> Steps:
        target = Volume(sample[self.key_dst])
        steps = {}
        for key, volume in volumes.items():
            if target.rank != volume.rank:
                raise ValueError(f"{key!r} is {volume.rank}D, so it cannot match the {target.rank}D {self.key_dst!r}")
            steps[key] = _onto(key, volume, target.affine, target.shape, self._settings(key))
            if isinstance(sample[self.key_dst], MetaTensor):
                name = volume.meta.get(ImageMetaKey.FILENAME_OR_OBJ, "resample_to_match_source")
                borrowed = copy.deepcopy({k: v for k, v in target.meta.items() if k != MetaKeys.AFFINE})
                volume.meta = borrowed | {ImageMetaKey.FILENAME_OR_OBJ: name}
        return steps
