"""Crops that give one sample. An eager crop is a view; a lazy one shrinks the resampling before it."""

import math
import warnings
from collections.abc import Hashable, Sequence
from typing import Any

from monai import transforms as monai
from monai.utils import ensure_tuple_rep

from monai_ext._monai.draws import drawn_size, drawn_slices
from monai_ext._monai.transforms import keyed_slices
from monai_ext.transforms._mixins.array_form import KEY, Options, PlannedArray
from monai_ext.transforms._mixins.planned import DataDict, Planned, Steps, Volumes, drop_in
from monai_ext.transforms._patches.foreground import foreground_box
from monai_ext.transforms._steps.step import Step, box
from monai_ext.transforms.deferred.bad_input import named
from monai_ext.transforms.deferred.deferring import overrides
from monai_ext.transforms.deferred.geometry import Shape
from monai_ext.transforms.deferred.randomness import Drawing
from monai_ext.transforms.deferred.volume import Volume, as_volume, finished
from monai_ext.transforms.pad import ArrayPadding, Padding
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


def _scale_crop_step(source: Shape, shares: Any) -> Step:
    pairs = zip(ensure_tuple_rep(shares, len(source)), source, strict=True)
    return centre_crop_step(source, [math.ceil(share * size) for share, size in pairs])


def drawn_crop_step(source: Shape, cropper: Any) -> Step:
    """The latest draw of one of MONAI's ``RandSpatialCrop``."""
    if cropper.random_center:
        return crop_step(source, drawn_slices(cropper))
    return centre_crop_step(source, drawn_size(cropper))


def _corners(sample: DataDict, key: Any) -> DataDict:
    return sample | {key: finished(sample[key])} if isinstance(key, str) and key in sample else sample


@drop_in
class SpatialCrop(PlannedArray, monai.SpatialCrop):
    """Crop a box that is given by its centre and size, its corners or slices.

    >>> SpatialCrop(roi_start=(0, 0, 10), roi_end=(32, 32, 26))(sample["image"]).shape
    torch.Size([1, 32, 32, 16])
    """

    def _plan(self, volume: Volume, options: Options) -> Step:
        return crop_step(volume.shape, self.slices)


@drop_in
class SpatialCropd(Planned, monai.SpatialCropd):
    """Crop a box that is given by its centre and size, its corners or slices, or by keys that hold those.

    >>> crop = SpatialCropd(["image", "label"], roi_start=(0, 0, 10), roi_end=(32, 32, 26))
    >>> crop(sample)["image"].shape
    torch.Size([1, 32, 32, 16])
    """

    _moves_keys = False

    def _plan(self, volumes: Volumes, sample: DataDict) -> Steps:
        cropper: Any = self.cropper
        slices = cropper.slices
        if self.requires_current_data:
            slices = keyed_slices(self, lambda key: _corners(sample, key))
        return {key: crop_step(volume.shape, slices) for key, volume in volumes.items()}


@drop_in
class CenterSpatialCrop(PlannedArray, monai.CenterSpatialCrop):
    """Crop a box of ``roi_size`` about the middle.

    >>> CenterSpatialCrop(roi_size=(32, 32, 32))(sample["image"]).shape
    torch.Size([1, 32, 32, 32])
    """

    def _plan(self, volume: Volume, options: Options) -> Step:
        return crop_step(volume.shape, self.compute_slices(volume.shape))


@drop_in
class CenterSpatialCropd(Planned, monai.CenterSpatialCropd):
    """Crop a box of ``roi_size`` about the middle.

    >>> crop = CenterSpatialCropd(["image", "label"], roi_size=(32, 32, 32))
    >>> crop(sample)["image"].shape
    torch.Size([1, 32, 32, 32])
    """

    _moves_keys = False

    def _plan(self, volumes: Volumes, sample: DataDict) -> Steps:
        return {key: crop_step(v.shape, self.cropper.compute_slices(v.shape)) for key, v in volumes.items()}


@drop_in
class CenterScaleCrop(PlannedArray, monai.CenterScaleCrop):
    """Crop the share ``roi_scale`` of each side about the middle.

    >>> CenterScaleCrop(roi_scale=0.8)(sample["image"]).shape
    torch.Size([1, 32, 39, 32])
    """

    def _plan(self, volume: Volume, options: Options) -> Step:
        return _scale_crop_step(volume.shape, self.roi_scale)


@drop_in
class CenterScaleCropd(Planned, monai.CenterScaleCropd):
    """Crop the share ``roi_scale`` of each side about the middle.

    >>> crop = CenterScaleCropd(["image", "label"], roi_scale=0.8)
    >>> crop(sample)["image"].shape
    torch.Size([1, 32, 39, 32])
    """

    _moves_keys = False

    def _plan(self, volumes: Volumes, sample: DataDict) -> Steps:
        cropper: Any = self.cropper
        return {key: _scale_crop_step(volume.shape, cropper.roi_scale) for key, volume in volumes.items()}


class _ArrayRandomCrop(PlannedArray, Drawing):
    def _plan(self, volume: Volume, options: Options) -> Step:
        if options.get("randomize", True):
            self.randomize(volume.shape)
        if drawn_size(self) is None:
            raise ValueError("randomize=False needs an earlier draw")
        return drawn_crop_step(volume.shape, self)


class _RandomCrop(Planned, Drawing):
    cropper: Any

    def _plan(self, volumes: Volumes, sample: DataDict) -> Steps:
        self.randomize(next(iter(volumes.values())).shape)
        return {key: drawn_crop_step(volume.shape, self.cropper) for key, volume in volumes.items()}


@drop_in
class RandSpatialCrop(_ArrayRandomCrop, monai.RandSpatialCrop):
    """Crop a box at a random place, and of a random size if asked.

    >>> RandSpatialCrop(roi_size=(32, 32, 32))(sample["image"]).shape
    torch.Size([1, 32, 32, 32])
    """


@drop_in
class RandSpatialCropd(_RandomCrop, monai.RandSpatialCropd):
    """Crop a box at a random place, and of a random size if asked.

    >>> crop = RandSpatialCropd(["image", "label"], roi_size=(32, 32, 32))
    >>> crop(sample)["image"].shape
    torch.Size([1, 32, 32, 32])
    """


@drop_in
class RandScaleCrop(_ArrayRandomCrop, monai.RandScaleCrop):
    """Crop the share ``roi_scale`` of each side at a random place.

    >>> RandScaleCrop(roi_scale=0.8)(sample["image"]).shape
    torch.Size([1, 32, 39, 32])
    """


@drop_in
class RandScaleCropd(_RandomCrop, monai.RandScaleCropd):
    """Crop the share ``roi_scale`` of each side at a random place.

    >>> crop = RandScaleCropd(["image", "label"], roi_scale=0.8)
    >>> crop(sample)["image"].shape
    torch.Size([1, 32, 39, 32])
    """


def _foreground_corners(cropper: Any, key: Hashable, source: Any) -> tuple[Any, Any]:
    source = resolve_sample(source, None)
    volume = as_volume(source)
    if volume is None or not volume.is_image or overrides(cropper, "compute_bounding_box"):
        return cropper.compute_bounding_box(finished(source))
    start, end = foreground_box(volume.voxels, cropper)
    if (start == end).any():
        warnings.warn(f"CropForeground finds no foreground in {named(key, volume)}, so the crop is empty", stacklevel=2)
    return start, end


@drop_in
class CropForeground(ArrayPadding, monai.CropForeground):
    """Crop to the bounding box of the foreground.

    >>> CropForeground(margin=4)(sample["image"]).shape
    torch.Size([1, 44, 50, 44])
    """

    def _transform(self, volume: Volume, options: Options) -> Any:
        start, end = _foreground_corners(self, KEY, volume)
        cropped = self._take(volume, box(volume.shape, start, end - start, **self._padding(options) or {}), options)
        return (cropped, start, end) if self.return_coords else cropped

    def _largest_shape(self, volume: Volume, options: Options) -> Shape:
        start, end = _foreground_corners(self, KEY, volume)
        return tuple((end - start).tolist())


@drop_in
class CropForegroundd(Padding, monai.CropForegroundd):
    """Crop to the bounding box of the foreground in ``source_key``.

    >>> crop = CropForegroundd(["image", "label"], source_key="image", margin=4)
    >>> crop(sample)["image"].shape
    torch.Size([1, 44, 50, 44])
    """

    _moves_keys = _may_pad = True
    _guides = ("source_key",)

    @property
    def _array_padder(self) -> Any:
        return self.cropper.padder

    def _plan(self, volumes: Volumes, sample: DataDict) -> Steps:
        start, end = _foreground_corners(self.cropper, self.source_key, sample[self.source_key])
        for name, corner in ((self.start_coord_key, start), (self.end_coord_key, end)):
            if name is not None:
                sample[name] = corner
        return {key: box(v.shape, start, end - start, **self._padding(key) or {}) for key, v in volumes.items()}
