"""Crops that give a list of samples from each input."""

import copy
from collections.abc import Hashable, Mapping
from typing import Any

from monai import transforms as monai
from monai.utils import ImageMetaKey, TraceKeys

from monai_ext.transforms._mixins.array_form import Options, PlannedArray
from monai_ext.transforms._mixins.planned import DataDict, Planned, Steps, Volumes, drop_in
from monai_ext.transforms._patches import centres
from monai_ext.transforms._steps.step import Step
from monai_ext.transforms.crop import crop_step, drawn_crop_step
from monai_ext.transforms.deferred.deferring import overrides
from monai_ext.transforms.deferred.geometry import Shape
from monai_ext.transforms.deferred.randomness import Drawing, drawing
from monai_ext.transforms.deferred.volume import Volume, finished
from monai_ext.transforms.pending import resolve_sample

Notes = dict[str, Any]  # What to add to a patch's metadata.


def _at_random(cropper: Any, shape: Shape, count: int) -> list[tuple[Step, Notes]]:
    patches: list[tuple[Step, Notes]] = []
    for _ in range(count):
        cropper.randomize(shape)
        patches.append((drawn_crop_step(shape, cropper), {}))
    return patches


def _around_centres(cropper: Any, shape: Shape) -> list[tuple[Step, Notes]]:
    size, patches = centres.patch_size(cropper, shape), []
    for centre in cropper.centers:
        starts = [max(int(middle) - side // 2, 0) for middle, side in zip(centre, size, strict=True)]
        step = crop_step(shape, [slice(start, start + side) for start, side in zip(starts, size, strict=True)])
        patches.append((step, {"crop_center": centre}))
    return patches


def _numbered(patch: Volume, index: int, notes: Notes) -> Volume:
    return patch.but(meta=patch.meta | {ImageMetaKey.PATCH_INDEX: index, **notes}) if patch.has_meta else patch


def _is_recorded(transform: Any, value: Any) -> bool:
    """MONAI's samplers have no inverse, so some programs undo the crop and drop its record themselves."""
    history = getattr(value, "applied_operations", [])
    return any(record.get(TraceKeys.CLASS_NAME) == type(transform).__name__ for record in history)


class _ArrayPatches(PlannedArray, Drawing, monai.InvertibleTransform):
    def _draw(self, options: Options) -> None:
        raise NotImplementedError

    def _plan_patches(self, shape: Shape, options: Options) -> list[tuple[Step, Notes]]:
        if options.get("randomize", True):
            self._draw(options)
        return _around_centres(self, shape) if self.centers is not None else []

    def _can_plan(self, volume: Volume, options: Options) -> bool:
        return not overrides(self, "randomize")

    def _transform(self, volume: Volume, options: Options) -> list[Volume]:
        with drawing(self):
            patches = self._plan_patches(volume.shape, options)
        return [_numbered(self._take(volume, step, options), n, notes) for n, (step, notes) in enumerate(patches)]

    def inverse(self, data: Any) -> Any:
        return super().inverse(data) if _is_recorded(self, data) else data


class _Patches(Planned, Drawing, monai.InvertibleTransform):
    cropper: Any

    def _draw(self, sample: DataDict) -> None:
        raise NotImplementedError

    def _survey(self, sample: DataDict) -> None:
        """Count what a draw will need, so that a cache can keep the counts."""

    def _plan_patches(self, shapes: set[Shape], sample: DataDict) -> dict[Shape, list[tuple[Step, Notes]]]:
        self._draw(sample)
        return {shape: _around_centres(self.cropper, shape) for shape in shapes}

    def _transform(self, sample: DataDict, volumes: Volumes, lazy: bool | None) -> list[DataDict]:
        with drawing(self):
            by_shape = self._plan_patches({volume.shape for volume in volumes.values()}, sample)
        results = []
        for index, planned in enumerate(zip(*(by_shape[volume.shape] for volume in volumes.values()), strict=True)):
            steps: Steps = {key: step for key, (step, _) in zip(volumes, planned, strict=True)}
            patch = {key: None if key in volumes else _own(value) for key, value in sample.items()}
            patch = self._carry_out(patch, volumes, steps, lazy)
            results.append(patch | {key: _numbered(patch[key], index, planned[0][1]) for key in volumes})
        return results

    def inverse(self, data: Mapping[Hashable, Any]) -> Any:
        return super().inverse(data) if _is_recorded(self, data.get(self.first_key(data))) else dict(data)


def _tensor_at(sample: DataDict, key: Hashable) -> Any:
    """What a subclass's own ``randomize`` reads."""
    return finished(resolve_sample(sample.get(key), None))


def _own(value: Any) -> Any:
    return value.but(value.voxels.guarded()) if isinstance(value, Volume) else copy.deepcopy(value)


@drop_in
class RandSpatialCropSamples(_ArrayPatches, monai.RandSpatialCropSamples):
    """Crop ``num_samples`` boxes at random places.

    >>> len(RandSpatialCropSamples(roi_size=(32, 32, 32), num_samples=4)(sample["image"]))
    4
    """

    def _plan_patches(self, shape: Shape, options: Options) -> list[tuple[Step, Notes]]:
        return _at_random(self.cropper, shape, self.num_samples)


@drop_in
class RandSpatialCropSamplesd(_Patches, monai.RandSpatialCropSamplesd):
    """Crop ``num_samples`` boxes at random places.

    >>> crop = RandSpatialCropSamplesd(["image", "label"], roi_size=(32, 32, 32), num_samples=4)
    >>> patches = crop(sample)
    >>> len(patches), patches[0]["image"].shape
    (4, torch.Size([1, 32, 32, 32]))
    """

    def _plan_patches(self, shapes: set[Shape], sample: DataDict) -> dict[Shape, list[tuple[Step, Notes]]]:
        self.randomize()
        cropper, count = self.cropper.cropper, self.cropper.num_samples
        return {shape: _at_random(cropper.set_random_state(int(self.sub_seed)), shape, count) for shape in shapes}


@drop_in
class RandWeightedCrop(_ArrayPatches, monai.RandWeightedCrop):
    """Crop ``num_samples`` boxes whose centres are drawn by a weight map.

    >>> len(RandWeightedCrop((32, 32, 32), num_samples=4)(sample["image"], weight_map=sample["label"]))
    4
    """

    _guides = ("weight_map",)

    def _draw(self, options: Options) -> None:
        centres.draw_by_weight(self, self._option(options, "weight_map"))


@drop_in
class RandWeightedCropd(_Patches, monai.RandWeightedCropd):
    """Crop ``num_samples`` boxes whose centres are drawn by the weight map in ``w_key``.

    >>> crop = RandWeightedCropd(["image", "label"], w_key="label", spatial_size=(32, 32, 32), num_samples=4)
    >>> patches = crop(sample)
    >>> len(patches), patches[0]["image"].shape
    (4, torch.Size([1, 32, 32, 32]))
    """

    _guides = ("w_key",)

    def _survey(self, sample: DataDict) -> None:
        centres.survey_weights(self.cropper, sample[self.w_key])

    def _draw(self, sample: DataDict) -> None:
        if overrides(self, "randomize"):
            self.randomize(_tensor_at(sample, self.w_key))
        else:
            centres.draw_by_weight(self.cropper, sample[self.w_key])


@drop_in
class RandCropByPosNegLabel(_ArrayPatches, monai.RandCropByPosNegLabel):
    """Crop ``num_samples`` boxes, centred on foreground or background at the odds ``pos`` to ``neg``.

    >>> len(RandCropByPosNegLabel((32, 32, 32), num_samples=4)(sample["image"], label=sample["label"]))
    4
    """

    _guides = ("label", "image")

    def randomize(self, label: Any = None, fg_indices: Any = None, bg_indices: Any = None, image: Any = None) -> None:
        """Draw the centres."""
        super().randomize(centres.as_mask(label), fg_indices, bg_indices, image)

    def _draw(self, options: Options) -> None:
        names = ("label", "image", "fg_indices", "bg_indices")
        centres.draw_by_foreground(self, *(self._option(options, name) for name in names))


@drop_in
class RandCropByPosNegLabeld(_Patches, monai.RandCropByPosNegLabeld):
    """Crop ``num_samples`` boxes, centred on foreground or background at the odds ``pos`` to ``neg``.

    >>> crop = RandCropByPosNegLabeld(["image", "label"], "label", (32, 32, 32), num_samples=4)
    >>> patches = crop(sample)
    >>> len(patches), patches[0]["image"].shape
    (4, torch.Size([1, 32, 32, 32]))
    """

    _guides = ("label_key", "image_key")

    def randomize(self, label: Any = None, fg_indices: Any = None, bg_indices: Any = None, image: Any = None) -> None:
        """Draw the centres."""
        super().randomize(centres.as_mask(label), fg_indices, bg_indices, image)

    def _survey(self, sample: DataDict) -> None:
        centres.survey_foreground(self.cropper, sample[self.label_key], sample.get(self.image_key))

    def _draw(self, sample: DataDict) -> None:
        indices = sample.pop(self.fg_indices_key, None), sample.pop(self.bg_indices_key, None)
        if overrides(self, "randomize"):
            self.randomize(_tensor_at(sample, self.label_key), *indices, _tensor_at(sample, self.image_key))
        else:
            centres.draw_by_foreground(self.cropper, sample.get(self.label_key), sample.get(self.image_key), *indices)


@drop_in
class RandCropByLabelClasses(_ArrayPatches, monai.RandCropByLabelClasses):
    """Crop ``num_samples`` boxes, centred on each class at the odds ``ratios``.

    >>> crop = RandCropByLabelClasses((32, 32, 32), num_classes=3, num_samples=4)
    >>> len(crop(sample["image"], label=sample["label"]))
    4
    """

    _guides = ("label", "image")

    def _draw(self, options: Options) -> None:
        centres.draw_by_class(self, *(self._option(options, name) for name in ("label", "image", "indices")))


@drop_in
class RandCropByLabelClassesd(_Patches, monai.RandCropByLabelClassesd):
    """Crop ``num_samples`` boxes, centred on each class at the odds ``ratios``.

    >>> crop = RandCropByLabelClassesd(["image", "label"], "label", (32, 32, 32), num_classes=3, num_samples=4)
    >>> patches = crop(sample)
    >>> len(patches), patches[0]["image"].shape
    (4, torch.Size([1, 32, 32, 32]))
    """

    _guides = ("label_key", "image_key")

    def _survey(self, sample: DataDict) -> None:
        centres.survey_classes(self.cropper, sample[self.label_key], sample.get(self.image_key))

    def _draw(self, sample: DataDict) -> None:
        indices = sample.pop(self.indices_key, None)
        if overrides(self, "randomize"):
            self.randomize(_tensor_at(sample, self.label_key), indices, _tensor_at(sample, self.image_key))
        else:
            centres.draw_by_class(self.cropper, sample.get(self.label_key), sample.get(self.image_key), indices)
