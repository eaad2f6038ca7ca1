"""Crops that give a list of samples from each input."""

import copy
from collections.abc import Hashable, Mapping
from typing import Any

import torch
from monai import transforms as monai
from monai.data import MetaTensor
from monai.utils import ImageMetaKey, TraceKeys, fall_back_tuple

from monai_ext.transforms._engine.base import Planned, Sample, Steps, Volumes, drop_in
from monai_ext.transforms._engine.geometry import Shape
from monai_ext.transforms._engine.randomness import Drawing, drawing
from monai_ext.transforms._engine.step import Step
from monai_ext.transforms.crop import crop_step, drawn_crop_step
from monai_ext.transforms.pending import resolve_sample


class _Patches(Planned, Drawing, monai.InvertibleTransform):
    cropper: Any

    def _plan_patches(self, volumes: Volumes, sample: Sample) -> list[tuple[Steps, dict[str, Any]]]:
        """For each patch, its steps and what to add to its metadata."""
        raise NotImplementedError

    def _transform(self, sample: Sample, volumes: Volumes, lazy: bool | None) -> list[Sample]:
        with drawing(self):
            patches = self._plan_patches(volumes, sample)
        results = []
        for index, (steps, meta) in enumerate(patches):
            patch: Sample = {key: None if key in volumes else copy.deepcopy(value) for key, value in sample.items()}
            results.append(self._carry_out(patch, volumes, steps, lazy))
            for key in volumes:
                if isinstance(patch[key], MetaTensor):
                    patch[key].meta.update({ImageMetaKey.PATCH_INDEX: index, **meta})
        return results

    def inverse(self, data: Mapping[Hashable, Any]) -> Any:
        """MONAI's has no inverse, so some programs undo the crop and drop its record themselves."""
        history = getattr(data.get(self.first_key(data)), "applied_operations", [])
        is_recorded = any(record.get(TraceKeys.CLASS_NAME) == type(self).__name__ for record in history)
        return super().inverse(data) if is_recorded else dict(data)

    def _around_centres(self, volumes: Volumes) -> list[tuple[Steps, dict[str, Any]]]:
        patches = []
        for centre in self.cropper.centers:
            steps = {}
            for key, volume in volumes.items():
                size = fall_back_tuple(self.cropper.spatial_size, volume.shape)
                steps[key] = crop_step(volume.shape, monai.Crop.compute_slices(centre, size))
            patches.append((steps, {"crop_center": centre}))
        return patches


def _voxels(value: Any) -> Any:
    """What a search for centres reads: up to date, and without the metadata that every operation would copy."""
    value = resolve_sample(value, None)
    return value.as_subclass(torch.Tensor) if isinstance(value, MetaTensor) else value


@drop_in
class RandSpatialCropSamplesd(_Patches, monai.RandSpatialCropSamplesd):
    """Crop ``num_samples`` boxes at random places.

    >>> crop = RandSpatialCropSamplesd(["image", "label"], roi_size=(32, 32, 32), num_samples=4)
    >>> patches = crop(sample)
    >>> len(patches), patches[0]["image"].shape
    (4, torch.Size([1, 32, 32, 32]))
    """

    def _plan_patches(self, volumes: Volumes, sample: Sample) -> list[tuple[Steps, dict[str, Any]]]:
        self.randomize()
        by_shape: dict[Shape, list[Step]] = {}
        for shape in {volume.shape for volume in volumes.values()}:
            cropper = self.cropper.cropper.set_random_state(int(self.sub_seed))
            by_shape[shape] = []
            for _ in range(self.cropper.num_samples):
                cropper.randomize(shape)
                by_shape[shape].append(drawn_crop_step(shape, cropper))
        patches = range(self.cropper.num_samples)
        return [({key: by_shape[volume.shape][index] for key, volume in volumes.items()}, {}) for index in patches]


@drop_in
class RandWeightedCropd(_Patches, monai.RandWeightedCropd):
    """Crop ``num_samples`` boxes whose centres are drawn by the weight map in ``w_key``.

    >>> crop = RandWeightedCropd(["image", "label"], w_key="label", spatial_size=(32, 32, 32), num_samples=4)
    >>> patches = crop(sample)
    >>> len(patches), patches[0]["image"].shape
    (4, torch.Size([1, 32, 32, 32]))
    """

    def _plan_patches(self, volumes: Volumes, sample: Sample) -> list[tuple[Steps, dict[str, Any]]]:
        self.randomize(_voxels(sample[self.w_key]))
        return self._around_centres(volumes)


@drop_in
class RandCropByPosNegLabeld(_Patches, monai.RandCropByPosNegLabeld):
    """Crop ``num_samples`` boxes, centred on foreground or background at the odds ``pos`` to ``neg``.

    >>> crop = RandCropByPosNegLabeld(["image", "label"], "label", (32, 32, 32), num_samples=4)
    >>> patches = crop(sample)
    >>> len(patches), patches[0]["image"].shape
    (4, torch.Size([1, 32, 32, 32]))
    """

    def _plan_patches(self, volumes: Volumes, sample: Sample) -> list[tuple[Steps, dict[str, Any]]]:
        indices = sample.pop(self.fg_indices_key, None), sample.pop(self.bg_indices_key, None)
        self.randomize(_voxels(sample.get(self.label_key)), *indices, _voxels(sample.get(self.image_key)))
        return self._around_centres(volumes)


@drop_in
class RandCropByLabelClassesd(_Patches, monai.RandCropByLabelClassesd):
    """Crop ``num_samples`` boxes, centred on each class at the odds ``ratios``.

    >>> crop = RandCropByLabelClassesd(["image", "label"], "label", (32, 32, 32), num_classes=3, num_samples=4)
    >>> patches = crop(sample)
    >>> len(patches), patches[0]["image"].shape
    (4, torch.Size([1, 32, 32, 32]))
    """

    def _plan_patches(self, volumes: Volumes, sample: Sample) -> list[tuple[Steps, dict[str, Any]]]:
        indices = sample.pop(self.indices_key, None)
        self.randomize(_voxels(sample.get(self.label_key)), indices, _voxels(sample.get(self.image_key)))
        return self._around_centres(volumes)
