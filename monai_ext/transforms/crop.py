"""Crops that give one sample. An eager crop is a view; a lazy one shrinks the resampling before it."""

import functools
import math
import warnings
from collections.abc import Hashable, Sequence
from typing import Any

from monai import transforms as monai
from monai.utils import ensure_tuple_rep

from monai_ext._monai.draws import drawn_size, drawn_slices
from monai_ext._monai.transforms import keyed_slices
from monai_ext.transforms._mixins.planner import Planner, Steps
from monai_ext.transforms._mixins.spatial import SpatialArray, SpatialDict
from monai_ext.transforms._patches.foreground import foreground_box
from monai_ext.transforms._steps.step import Step, box
from monai_ext.transforms.deferred.bad_input import named
from monai_ext.transforms.deferred.deferring import KEY, DataDict, overrides
from monai_ext.transforms.deferred.geometry import Shape
from monai_ext.transforms.deferred.randomness import Drawing
from monai_ext.transforms.deferred.volume import Volume, as_volume, finished
from monai_ext.transforms.pad import Padding
from monai_ext.transforms.pending import resolve_sample


def crop_step(source: Shape, slices: Sequence[slice]) -> Step:
    """Axes without a slice stay whole."""
    slices = [*slices, *[slice(None)] * len(source)]
    spans = [range(size)[part] for size, part in zip(source, slices, strict=False)]
    cropped = [margin for span, size in zip(spans, source, strict=True) for margin in (span.start, size - span.stop)]
    starts = [max(span.start, part.start or 0) for span, part in zip(spans, slices, strict=False)]  # Even past the end.
    return box(source, starts, map(len, spans), notes={"cropped": cropped})


def centre_crop_step(source: Shape, size: Any) -> Step:
    return crop_step(source, monai.CenterSpatialCrop(size).compute_slices(source))


def drawn_crop_step(source: Shape, cropper: Any) -> Step:
    """The latest draw of one of MONAI's ``RandSpatialCrop``."""
    if cropper.random_center:
        return crop_step(source, drawn_slices(cropper))
    return centre_crop_step(source, drawn_size(cropper))


class _Box(Planner):
    inner, moves_keys = "cropper", False

    def step(self, key: Hashable, volume: Volume) -> Step:
        is_keyed = self.is_dict and self.transform.requires_current_data
        return crop_step(volume.shape, keyed_slices(self.transform, self._holding) if is_keyed else self.given.slices)

    def _holding(self, key: Any) -> DataDict:
        return {key: finished(self.sample[key])} if isinstance(key, str) and key in self.sample else self.sample


class _CentreBox(_Box):
    def step(self, key: Hashable, volume: Volume) -> Step:
        return crop_step(volume.shape, self.given.compute_slices(volume.shape))


class _CentreShare(_Box):
    def step(self, key: Hashable, volume: Volume) -> Step:
        pairs = zip(ensure_tuple_rep(self.given.roi_scale, volume.rank), volume.shape, strict=True)
        return centre_crop_step(volume.shape, [math.ceil(share * size) for share, size in pairs])


class _RandomBox(Planner):
    inner = "cropper"

    def draw(self) -> bool:
        if self.options.get("randomize", True):
            self.transform.randomize(self.first.shape)
        if drawn_size(self.given) is None:
            raise ValueError("randomize=False needs an earlier draw")
        return True

    def step(self, key: Hashable, volume: Volume) -> Step:
        return drawn_crop_step(volume.shape, self.given)


class SpatialCrop(SpatialArray, monai.SpatialCrop, planner=_Box):
    """Crop a box that is given by its centre and size, its corners or slices.

    >>> SpatialCrop(roi_start=(0, 0, 10), roi_end=(32, 32, 26))(sample["image"]).shape
    torch.Size([1, 32, 32, 16])
    """


class SpatialCropd(SpatialDict, monai.SpatialCropd, planner=_Box):
    """Crop a box that is given by its centre and size, its corners or slices, or by keys that hold those.

    >>> crop = SpatialCropd(["image", "label"], roi_start=(0, 0, 10), roi_end=(32, 32, 26))
    >>> crop(sample)["image"].shape
    torch.Size([1, 32, 32, 16])
    """


class CenterSpatialCrop(SpatialArray, monai.CenterSpatialCrop, planner=_CentreBox):
    """Crop a box of ``roi_size`` about the middle.

    >>> CenterSpatialCrop(roi_size=(32, 32, 32))(sample["image"]).shape
    torch.Size([1, 32, 32, 32])
    """


class CenterSpatialCropd(SpatialDict, monai.CenterSpatialCropd, planner=_CentreBox): ...


class CenterScaleCrop(SpatialArray, monai.CenterScaleCrop, planner=_CentreShare):
    """Crop the share ``roi_scale`` of each side about the middle.

    >>> CenterScaleCrop(roi_scale=0.8)(sample["image"]).shape
    torch.Size([1, 32, 39, 32])
    """


class CenterScaleCropd(SpatialDict, monai.CenterScaleCropd, planner=_CentreShare): ...


class RandSpatialCrop(SpatialArray, Drawing, monai.RandSpatialCrop, planner=_RandomBox):
    """Crop a box at a random place, and of a random size if asked.

    >>> RandSpatialCrop(roi_size=(32, 32, 32))(sample["image"]).shape
    torch.Size([1, 32, 32, 32])
    """


class RandSpatialCropd(SpatialDict, Drawing, monai.RandSpatialCropd, planner=_RandomBox): ...


class RandScaleCrop(SpatialArray, Drawing, monai.RandScaleCrop, planner=_RandomBox):
    """Crop the share ``roi_scale`` of each side at a random place.

    >>> RandScaleCrop(roi_scale=0.8)(sample["image"]).shape
    torch.Size([1, 32, 39, 32])
    """


class RandScaleCropd(SpatialDict, Drawing, monai.RandScaleCropd, planner=_RandomBox): ...


class _ForegroundBox(Padding):
    inner, guides = "cropper", {"source": "source_key"}
    moves_keys = may_pad = True

    @functools.cached_property
    def corners(self) -> tuple[Any, Any]:
        key = self.transform.source_key if self.is_dict else KEY
        volume = as_volume(source := resolve_sample(self.sample[key], None))
        if volume is None or not volume.is_image or overrides(self.given, "compute_bounding_box"):
            return self.given.compute_bounding_box(finished(source))
        start, end = foreground_box(volume.voxels, self.given)
        if (start == end).any():
            warnings.warn(
                f"CropForeground finds no foreground in {named(key, volume)}, so the crop is empty", stacklevel=2
            )
        return start, end

    def steps(self) -> Steps:
        if self.is_dict:
            names = self.transform.start_coord_key, self.transform.end_coord_key
            self.sample |= {name: at for name, at in zip(names, self.corners, strict=True) if name is not None}
        elif self.given.return_coords:
            self.extras = self.corners
        return super().steps()

    def step(self, key: Hashable, volume: Volume) -> Step:
        start, end = self.corners
        spans = list(zip(start.tolist(), end.tolist(), volume.shape, strict=False))
        cropped = [max(margin, 0) for low, high, size in spans for margin in (low, size - high)]
        padded = [(0, 0), *((max(-low, 0), max(high - size, 0)) for low, high, size in spans)]
        notes = {"cropped": cropped, "padded": padded}
        return self.padded_box(key, volume.shape, start, end - start, notes=notes)


class CropForeground(SpatialArray, monai.CropForeground, planner=_ForegroundBox):
    """Crop to the bounding box of the foreground.

    >>> CropForeground(margin=4)(sample["image"]).shape
    torch.Size([1, 44, 50, 44])
    """


class CropForegroundd(SpatialDict, monai.CropForegroundd, planner=_ForegroundBox):
    """Crop to the bounding box of the foreground in ``source_key``.

    >>> crop = CropForegroundd(["image", "label"], source_key="image", margin=4)
    >>> crop(sample)["image"].shape
    torch.Size([1, 44, 50, 44])
    """
