"""Pads. Constant, edge and reflect padding join a lazy run; the other modes of ``np.pad`` run at once."""

from collections.abc import Hashable
from typing import Any

from monai import transforms as monai

from monai_ext.transforms._mixins.planner import Planner, Steps
from monai_ext.transforms._mixins.spatial import SpatialArray, SpatialDict
from monai_ext.transforms._steps.modes import plain
from monai_ext.transforms._steps.step import Step, box, pad_settings
from monai_ext.transforms._steps.value_pad import VALUE_MODES, ValuePad
from monai_ext.transforms.deferred.deferring import DataDict
from monai_ext.transforms.deferred.geometry import Shape
from monai_ext.transforms.deferred.volume import Volume
from monai_ext.transforms.pending import resolve_sample


class Padding(Planner):
    """For a transform that is, or holds, one of MONAI's padders, perhaps after a centre crop."""

    inner = part = "padder"
    moves_keys = False

    def padding(self, key: Hashable) -> dict[str, Any] | None:
        more = {name: value for name, value in self.options.items() if name not in ("mode", "lazy")}
        mode, options = plain(self.option("mode", key)), self.defaults.kwargs | more
        if mode in VALUE_MODES and not options and self.volumes[key].voxels.is_array:
            return {"value_mode": mode}
        return pad_settings(mode, options)

    def padded_box(self, key: Hashable, source: Shape, start: Any, shape: Any, **settings: Any) -> Step:
        settings |= self.padding(key) or {}
        mode = settings.pop("value_mode", None)
        step = box(source, start, shape, **settings)
        return ValuePad(**vars(step), value_mode=mode) if mode and min(step.shape) > 0 and step.pads else step

    def carry_out(self, sample: DataDict, steps: Steps) -> DataDict:
        if ValuePad in map(type, steps.values()):
            self.volumes, self.options = resolve_sample(self.volumes, None), {**self.options, "lazy": False}
        return super().carry_out(sample, steps)

    def can_plan(self) -> bool:
        return self.defaults.to_pad is None and all(map(self.padding, self.volumes))

    def step(self, key: Hashable, volume: Volume) -> Step:
        source, cropper = volume.shape, getattr(self.given, "cropper", None)
        slices = cropper.compute_slices(source) if cropper else [slice(None)] * len(source)
        spans = [range(size)[part] for part, size in zip(slices, source, strict=True)]
        widths = self.defaults.compute_pad_width([len(span) for span in spans])
        start = [span.start - before for span, (before, _) in zip(spans, widths[1:], strict=True)]
        shape = [len(span) + sum(width) for span, width in zip(spans, widths[1:], strict=True)]
        notes: dict[str, Any] = {"padded": widths}
        if cropper:
            notes["cropped"] = [
                n for span, size in zip(spans, source, strict=True) for n in (span.start, size - span.stop)
            ]
        return self.padded_box(key, source, start, shape, notes=notes)

    def largest_shape(self, key: Hashable, volume: Volume) -> Shape:
        return volume.shape if "to_pad" in self.options else self.step(key, volume).shape


class SpatialPad(SpatialArray, monai.SpatialPad, planner=Padding):
    """Pad up to at least ``spatial_size``.

    >>> SpatialPad(spatial_size=(48, 48, 48))(sample["image"]).shape
    torch.Size([1, 48, 48, 48])
    """


class SpatialPadd(SpatialDict, monai.SpatialPadd, planner=Padding): ...


class BorderPad(SpatialArray, monai.BorderPad, planner=Padding):
    """Add a border of a given width.

    >>> BorderPad(spatial_border=4)(sample["image"]).shape
    torch.Size([1, 48, 56, 48])
    """


class BorderPadd(SpatialDict, monai.BorderPadd, planner=Padding): ...


class DivisiblePad(SpatialArray, monai.DivisiblePad, planner=Padding):
    """Pad each side's length up to a multiple of ``k``.

    >>> DivisiblePad(k=16)(sample["image"]).shape
    torch.Size([1, 48, 48, 48])
    """


class DivisiblePadd(SpatialDict, monai.DivisiblePadd, planner=Padding): ...


class ResizeWithPadOrCrop(SpatialArray, monai.ResizeWithPadOrCrop, planner=Padding):
    """Reach exactly ``spatial_size`` by cropping about the middle or by padding.

    >>> ResizeWithPadOrCrop(spatial_size=(32, 32, 32))(sample["image"]).shape
    torch.Size([1, 32, 32, 32])
    """


class ResizeWithPadOrCropd(SpatialDict, monai.ResizeWithPadOrCropd, planner=Padding): ...
