"""Crops that give a list of samples from each input."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from monai import transforms as monai
from monai.utils import ImageMetaKey, TraceKeys

from monai_ext.transforms._mixins.planner import Planner, Steps
from monai_ext.transforms._mixins.spatial import SpatialArray, SpatialDict
from monai_ext.transforms._patches import centres, voxel_sets
from monai_ext.transforms._steps.step import Step
from monai_ext.transforms.crop import crop_step, drawn_crop_step
from monai_ext.transforms.deferred.copies import fresh
from monai_ext.transforms.deferred.deferring import DataDict, overrides
from monai_ext.transforms.deferred.geometry import Shape
from monai_ext.transforms.deferred.randomness import Drawing, drawing
from monai_ext.transforms.deferred.volume import Unsampled, Volume
from monai_ext.transforms.deferred.voxels import Voxels
from monai_ext.transforms.pending import resolve_sample

Notes = dict[str, Any]  # What to add to a patch's metadata.


class _Patches(Planner):
    inner = "cropper"

    def can_plan(self) -> bool:
        return not overrides(self.transform, "randomize")

    def survey(self) -> Any:
        """Count what a draw will need, so that a cache can keep the counts."""

    def draw_centres(self) -> None:
        raise NotImplementedError

    def indices(self, name: str) -> Any:
        """Those that an earlier step has listed. The patches do not keep them."""
        return self.sample.pop(getattr(self.transform, f"{name}_key"), None) if self.is_dict else self.option(name)

    def patches(self, shape: Shape) -> list[tuple[Step, Notes]]:
        size, patches = centres.patch_size(self.given, shape), list[tuple[Step, Notes]]()
        for centre in () if self.given.centers is None else self.given.centers:
            starts = [max(int(middle) - side // 2, 0) for middle, side in zip(centre, size, strict=True)]
            step = crop_step(shape, [slice(start, start + side) for start, side in zip(starts, size, strict=True)])
            patches.append((step, {"crop_center": centre}))
        return patches

    def run(self) -> list[DataDict]:
        volumes, results = self.volumes, []
        with drawing(self.transform):
            if self.options.get("randomize", True):
                self.draw_centres()
            by_shape = {shape: self.patches(shape) for shape in {volume.shape for volume in volumes.values()}}
        for index, planned in enumerate(zip(*(by_shape[volume.shape] for volume in volumes.values()), strict=True)):
            steps: Steps = {key: step for key, (step, _) in zip(volumes, planned, strict=True)}
            patch = self.carry_out({key: None if key in volumes else _own(v) for key, v in self.sample.items()}, steps)
            results.append(patch | {key: _numbered(patch[key], index, planned[0][1]) for key in volumes})
        return results


class _Anywhere(_Patches):
    def draw_centres(self) -> None:
        if self.is_dict:
            self.transform.randomize()

    def patches(self, shape: Shape) -> list[tuple[Step, Notes]]:
        cropper, patches = self.given.cropper, list[tuple[Step, Notes]]()
        if self.is_dict:
            cropper.set_random_state(int(self.transform.sub_seed))
        for _ in range(self.given.num_samples):
            cropper.randomize(shape)
            patches.append((drawn_crop_step(shape, cropper), {}))
        return patches


class _ByWeight(_Patches):
    guides = {"weight_map": "w_key"}  # noqa: RUF012

    def survey(self) -> None:
        centres.survey_weights(self.given, self.guide("weight_map"))

    def draw_centres(self) -> None:
        centres.draw_by_weight(self.given, self.guide("weight_map"))


class _ByLabel(_Patches):
    guides = {"label": "label_key", "image": "image_key"}  # noqa: RUF012
    listed: tuple[str, ...]

    def count(self, label: Voxels, image: Voxels | None) -> Sequence[Any]:
        """What stands for each of the ``listed`` arguments of MONAI's ``randomize``."""
        raise NotImplementedError

    def survey(self) -> Sequence[Any]:
        return self.count(*centres.label_and_image(*resolve_sample((self.guide("label"), self.guide("image")), None)))

    def draw_centres(self) -> None:
        listed = [self.indices(name) for name in self.listed]
        sets = self.survey() if any(indices is None for indices in listed) else listed
        self.given.randomize(centres.outline(self.guide("label")), *sets, centres.outline(self.guide("image")))


class _ByForeground(_ByLabel):
    listed = ("fg_indices", "bg_indices")

    def count(self, label: Voxels, image: Voxels | None) -> Sequence[Any]:
        return voxel_sets.foreground_and_background(label, image, self.given.image_threshold)


class _ByClass(_ByLabel):
    listed = ("indices",)

    def count(self, label: Voxels, image: Voxels | None) -> Sequence[Any]:
        given = self.given
        return [voxel_sets.classes(label, given.num_classes, image, given.image_threshold, given.max_samples_per_class)]


def _numbered(patch: Volume, index: int, notes: Notes) -> Volume:
    return patch.but(meta=patch.meta | {ImageMetaKey.PATCH_INDEX: index, **notes}) if patch.has_meta else patch


def _is_recorded(transform: Any, value: Any) -> bool:
    """MONAI's samplers have no inverse, so some programs undo the crop and drop its record themselves."""
    history = getattr(value, "applied_operations", [])
    return any(record.get(TraceKeys.CLASS_NAME) == type(transform).__name__ for record in history)


class _ArraySampler(SpatialArray, Drawing, monai.InvertibleTransform):
    def inverse(self, data: Any) -> Any:
        return super().inverse(data) if _is_recorded(self, data) else data


class _DictSampler(SpatialDict, Drawing, monai.InvertibleTransform):
    def _survey(self, sample: DataDict) -> None:
        self._planner(self, sample, {}, {}).survey()  # type: ignore[attr-defined]

    def inverse(self, data: Mapping[Hashable, Any]) -> Any:
        return super().inverse(data) if _is_recorded(self, data.get(self.first_key(data))) else dict(data)


def _own(value: Any) -> Any:
    value = value.sampled() if isinstance(value, Unsampled) else value
    return value.but(value.voxels.guarded()) if isinstance(value, Volume) else fresh(value)


class RandSpatialCropSamples(_ArraySampler, monai.RandSpatialCropSamples, planner=_Anywhere):
    """Crop ``num_samples`` boxes at random places.

    >>> len(RandSpatialCropSamples(roi_size=(32, 32, 32), num_samples=4)(sample["image"]))
    4
    """


class RandSpatialCropSamplesd(_DictSampler, monai.RandSpatialCropSamplesd, planner=_Anywhere):
    """Crop ``num_samples`` boxes at random places.

    >>> crop = RandSpatialCropSamplesd(["image", "label"], roi_size=(32, 32, 32), num_samples=4)
    >>> patches = crop(sample)
    >>> len(patches), patches[0]["image"].shape
    (4, torch.Size([1, 32, 32, 32]))
    """


class RandWeightedCrop(_ArraySampler, monai.RandWeightedCrop, planner=_ByWeight):
    """Crop ``num_samples`` boxes whose centres are drawn by a weight map.

    >>> len(RandWeightedCrop((32, 32, 32), num_samples=4)(sample["image"], weight_map=sample["label"]))
    4
    """


class RandWeightedCropd(_DictSampler, monai.RandWeightedCropd, planner=_ByWeight):
    """Crop ``num_samples`` boxes whose centres are drawn by the weight map in ``w_key``.

    >>> crop = RandWeightedCropd(["image", "label"], w_key="label", spatial_size=(32, 32, 32), num_samples=4)
    >>> patches = crop(sample)
    >>> len(patches), patches[0]["image"].shape
    (4, torch.Size([1, 32, 32, 32]))
    """


class RandCropByPosNegLabel(_ArraySampler, monai.RandCropByPosNegLabel, planner=_ByForeground):
    """Crop ``num_samples`` boxes, centred on foreground or background at the odds ``pos`` to ``neg``.

    >>> len(RandCropByPosNegLabel((32, 32, 32), num_samples=4)(sample["image"], label=sample["label"]))
    4
    """

    def randomize(self, label: Any = None, fg_indices: Any = None, bg_indices: Any = None, image: Any = None) -> None:
        """Draw the centres."""
        super().randomize(centres.as_mask(label), fg_indices, bg_indices, image)


class RandCropByPosNegLabeld(_DictSampler, monai.RandCropByPosNegLabeld, planner=_ByForeground):
    """Crop ``num_samples`` boxes, centred on foreground or background at the odds ``pos`` to ``neg``.

    >>> crop = RandCropByPosNegLabeld(["image", "label"], "label", (32, 32, 32), num_samples=4)
    >>> patches = crop(sample)
    >>> len(patches), patches[0]["image"].shape
    (4, torch.Size([1, 32, 32, 32]))
    """

    def randomize(self, label: Any = None, fg_indices: Any = None, bg_indices: Any = None, image: Any = None) -> None:
        """Draw the centres."""
        super().randomize(centres.as_mask(label), fg_indices, bg_indices, image)


class RandCropByLabelClasses(_ArraySampler, monai.RandCropByLabelClasses, planner=_ByClass):
    """Crop ``num_samples`` boxes, centred on each class at the odds ``ratios``.

    >>> crop = RandCropByLabelClasses((32, 32, 32), num_classes=3, num_samples=4)
    >>> len(crop(sample["image"], label=sample["label"]))
    4
    """


class RandCropByLabelClassesd(_DictSampler, monai.RandCropByLabelClassesd, planner=_ByClass):
    """Crop ``num_samples`` boxes, centred on each class at the odds ``ratios``.

    >>> crop = RandCropByLabelClassesd(["image", "label"], "label", (32, 32, 32), num_classes=3, num_samples=4)
    >>> patches = crop(sample)
    >>> len(patches), patches[0]["image"].shape
    (4, torch.Size([1, 32, 32, 32]))
    """
