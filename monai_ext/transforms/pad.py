"""Pads. Constant, edge and reflect padding join a lazy run; the other modes of ``np.pad`` are left to MONAI."""

from collections.abc import Hashable, Sequence
from typing import Any

from monai import transforms as monai

from monai_ext.transforms._engine.base import Planned, Sample, Steps, Volumes, drop_in
from monai_ext.transforms._engine.geometry import Shape
from monai_ext.transforms._engine.step import Step, box, pad_settings


class Padding(Planned):
    """For the transforms that hold one of MONAI's array padders, and a ``mode`` for each key."""

    _moves_keys = False
    padder: Any

    @property
    def _array_padder(self) -> Any:
        return self.padder

    def _padding(self, key: Hashable) -> dict[str, Any] | None:
        return pad_settings(self._settings(key).get("mode", self._array_padder.mode), self._array_padder.kwargs)

    def _can_plan(self, volumes: Volumes) -> bool:
        return all(self._padding(key) for key in volumes)

    def _plan(self, volumes: Volumes, sample: Sample) -> Steps:
        return {key: self._pad(key, v.shape, [slice(0, size) for size in v.shape]) for key, v in volumes.items()}

    def _pad(self, key: Hashable, source: Shape, kept: Sequence[slice]) -> Step:
        spans = [range(size)[part] for part, size in zip(kept, source, strict=True)]
        widths = self._array_padder.compute_pad_width([len(span) for span in spans])
        start = [span.start - before for span, (before, _) in zip(spans, widths[1:], strict=True)]
        shape = [len(span) + sum(width) for span, width in zip(spans, widths[1:], strict=True)]
        return box(source, start, shape, notes={"padded": widths}, **self._padding(key) or {})


@drop_in
class SpatialPadd(Padding, monai.SpatialPadd):
    """Pad up to at least ``spatial_size``.

    >>> pad = SpatialPadd(["image", "label"], spatial_size=(48, 48, 48))
    >>> pad(sample)["image"].shape
    torch.Size([1, 48, 48, 48])
    """


@drop_in
class BorderPadd(Padding, monai.BorderPadd):
    """Add a border of a given width.

    >>> pad = BorderPadd(["image", "label"], spatial_border=4)
    >>> pad(sample)["image"].shape
    torch.Size([1, 48, 56, 48])
    """


@drop_in
class DivisiblePadd(Padding, monai.DivisiblePadd):
    """Pad each side's length up to a multiple of ``k``.

    >>> pad = DivisiblePadd(["image", "label"], k=16)
    >>> pad(sample)["image"].shape
    torch.Size([1, 48, 48, 48])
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

    def _plan(self, volumes: Volumes, sample: Sample) -> Steps:
        return {key: self._pad(key, v.shape, self.padder.cropper.compute_slices(v.shape)) for key, v in volumes.items()}
