"""The modes of ``np.pad`` that no resampling can give, since they work the margin out from the voxels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from monai_ext.transforms._steps.step import Step
from monai_ext.transforms.deferred.voxels import NUMPY_TYPES, Voxels, empty_in_order_of

_REPEATING = {"wrap": "wrap", "circular": "wrap", "symmetric": "symmetric"}
_STATISTICS: dict[str, Any] = {"minimum": np.min, "maximum": np.max, "mean": np.mean, "median": np.median}
_EXTREMES = {"minimum": torch.amin, "maximum": torch.amax}
_MAKE_NEW_VALUES = ("mean", "median", "linear_ramp")
VALUE_MODES = (*_REPEATING, *_STATISTICS, "linear_ramp", "empty")


@dataclass
class ValuePad(Step):
    """A box that reaches outside an array. As in ``np.pad``, each axis is padded from the result of those before it."""

    value_mode: str = "empty"

    has_own_sampling = True

    def compute(self, voxels: Voxels) -> Voxels:
        starts = self.matrix[:-1, -1].astype(int).tolist()
        spans = [slice(max(start, 0), start + size) for start, size in zip(starts, self.shape, strict=True)]
        kept = voxels.viewed(voxels.source[(slice(None), *spans)]).array()
        befores = [0, *(max(-start, 0) for start in starts)]
        inside = [slice(before, before + size) for before, size in zip(befores, kept.shape, strict=True)]
        dtype = NUMPY_TYPES[voxels.dtype] if self.value_mode in _MAKE_NEW_VALUES else kept.dtype

        shape = (len(kept), *self.shape)
        padded = empty_in_order_of(kept, shape, dtype)
        padded[tuple(inside)] = kept
        for axis, span in enumerate(inside):
            if kept.shape[axis] < shape[axis]:
                planes = np.moveaxis(padded[(*[slice(None)] * (axis + 1), *inside[axis + 1 :])], axis, 0)
                margins = _margins(planes[span], span.start, shape[axis] - span.stop, self.value_mode)
                planes[: span.start], planes[span.stop :] = margins
        return Voxels(padded, voxels.dtype, is_free=padded.flags.c_contiguous and dtype == NUMPY_TYPES[voxels.dtype])


def _margins(planes: np.ndarray, before: int, after: int, mode: str) -> tuple[Any, Any]:
    """What goes before and after the planes, which lie along the first axis."""
    if mode in _REPEATING:
        order = np.pad(np.arange(len(planes)), (before, after), _REPEATING[mode])  # type: ignore[call-overload]
        return planes[order[:before]], planes[order[before + len(planes) :]]
    if mode in _EXTREMES and planes.dtype.kind == "f":  # torch is faster along a row.
        return (value := _EXTREMES[mode](torch.from_numpy(planes), 0).numpy()), value
    if mode in _STATISTICS:
        value = _STATISTICS[mode](planes, axis=0)
        value = value.round() if planes.dtype.kind in "iu" else value
        return value, value
    if mode == "linear_ramp":
        rising = (np.linspace(0, planes[end], n, False, dtype=planes.dtype) for end, n in ((0, before), (-1, after)))
        return next(rising), next(rising)[::-1]
    return 0, 0
