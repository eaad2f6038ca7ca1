"""Pads. Constant, edge and reflect padding join a lazy run; the other modes of ``np.pad`` are left to MONAI."""

from collections.abc import Hashable
from typing import Any

from monai import transforms as monai

from monai_ext.transforms._mixins.array_form import Options, PlannedArray
from monai_ext.transforms._mixins.planned import DataDict, Planned, Steps, Volumes, drop_in
from monai_ext.transforms._steps.step import Step, box, pad_settings
from monai_ext.transforms.deferred.geometry import Shape
from monai_ext.transforms.deferred.volume import Volume


def _pad(padder: Any, source: Shape, cropper: Any, settings: dict[str, Any] | None) -> Step:
    """The step of one of MONAI's array padders, after a centre crop if there is a ``cropper``."""
    kept = cropper.compute_slices(source) if cropper else [slice(None)] * len(source)
    spans = [range(size)[part] for part, size in zip(kept, source, strict=True)]
    widths = padder.compute_pad_width([len(span) for span in spans])
    start = [span.start - before for span, (before, _) in zip(spans, widths[1:], strict=True)]
    shape = [len(span) + sum(width) for span, width in zip(spans, widths[1:], strict=True)]
    return box(source, start, shape, notes={"padded": widths}, **settings or {})


class ArrayPadding(PlannedArray):
    """For the array transforms that are, or hold, one of MONAI's padders."""

    @property
    def _defaults(self) -> Any:
        return getattr(self, "padder", self)

    def _padding(self, options: Options) -> dict[str, Any] | None:
        more = {name: value for name, value in options.items() if name not in ("mode", "lazy")}
        return pad_settings(self._option(options, "mode"), self._defaults.kwargs | more)

    def _can_plan(self, volume: Volume, options: Options) -> bool:
        return self._defaults.to_pad is None and self._padding(options) is not None

    def _plan(self, volume: Volume, options: Options) -> Step:
        return _pad(self._defaults, volume.shape, getattr(self, "cropper", None), self._padding(options))

    def _largest_shape(self, volume: Volume, options: Options) -> Shape:
        return volume.shape if "to_pad" in options else self._plan(volume, options).shape


class Padding(Planned):
    """For the dict transforms that hold one of MONAI's array padders, and a ``mode`` for each key."""

    _moves_keys = False
    padder: Any

    @property
    def _array_padder(self) -> Any:
        return self.padder

    def _padding(self, key: Hashable) -> dict[str, Any] | None:
        return pad_settings(self._settings(key).get("mode", self._array_padder.mode), self._array_padder.kwargs)

    def _can_plan(self, volumes: Volumes) -> bool:
        return all(self._padding(key) for key in volumes)

    def _plan(self, volumes: Volumes, sample: DataDict) -> Steps:
        cropper = getattr(self.padder, "cropper", None)
        return {key: _pad(self._array_padder, v.shape, cropper, self._padding(key)) for key, v in volumes.items()}

    def _largest_shape(self, key: Hashable, volume: Volume, sample: DataDict) -> Shape:
        return self._plan({key: volume}, dict(sample))[key].shape


@drop_in
class SpatialPad(ArrayPadding, monai.SpatialPad):
    """Pad up to at least ``spatial_size``.

    >>> SpatialPad(spatial_size=(48, 48, 48))(sample["image"]).shape
    torch.Size([1, 48, 48, 48])
    """


@drop_in
class SpatialPadd(Padding, monai.SpatialPadd):
    """Pad up to at least ``spatial_size``.

    >>> pad = SpatialPadd(["image", "label"], spatial_size=(48, 48, 48))
    >>> pad(sample)["image"].shape
    torch.Size([1, 48, 48, 48])
    """


@drop_in
class BorderPad(ArrayPadding, monai.BorderPad):
    """Add a border of a given width.

    >>> BorderPad(spatial_border=4)(sample["image"]).shape
    torch.Size([1, 48, 56, 48])
    """


@drop_in
class BorderPadd(Padding, monai.BorderPadd):
    """Add a border of a given width.

    >>> pad = BorderPadd(["image", "label"], spatial_border=4)
    >>> pad(sample)["image"].shape
    torch.Size([1, 48, 56, 48])
    """


@drop_in
class DivisiblePad(ArrayPadding, monai.DivisiblePad):
    """Pad each side's length up to a multiple of ``k``.

    >>> DivisiblePad(k=16)(sample["image"]).shape
    torch.Size([1, 48, 48, 48])
    """


@drop_in
class DivisiblePadd(Padding, monai.DivisiblePadd):
    """Pad each side's length up to a multiple of ``k``.

    >>> pad = DivisiblePadd(["image", "label"], k=16)
    >>> pad(sample)["image"].shape
    torch.Size([1, 48, 48, 48])
    """


@drop_in
class ResizeWithPadOrCrop(ArrayPadding, monai.ResizeWithPadOrCrop):
    """Reach exactly ``spatial_size`` by cropping about the middle or by padding.

    >>> ResizeWithPadOrCrop(spatial_size=(32, 32, 32))(sample["image"]).shape
    torch.Size([1, 32, 32, 32])
    """


@drop_in
class ResizeWithPadOrCropd(Padding, monai.ResizeWithPadOrCropd):
    """Reach exactly ``spatial_size`` by cropping about the middle or by padding.

    >>> fit = ResizeWithPadOrCropd(["image", "label"], spatial_size=(32, 32, 32))
    >>> fit(sample)["image"].shape
    torch.Size([1, 32, 32, 32])
    """

    @property
    def _array_padder(self) -> Any:
        return self.padder.padder
