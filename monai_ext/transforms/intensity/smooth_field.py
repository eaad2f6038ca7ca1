"""A gain or a gamma that varies smoothly over the image."""

import functools
from typing import Any

import numpy as np
import torch
from monai import transforms as monai

from monai_ext._monai.draws import is_hit
from monai_ext.kernels import buffers
from monai_ext.kernels.copying import Code, Operation
from monai_ext.transforms._mixins.intensity import PerKey, RandomIntensityTransform, runs, skipped
from monai_ext.transforms._steps.modes import plain
from monai_ext.transforms.deferred.deferring import DataDict, Options
from monai_ext.transforms.deferred.randomness import Drawing, drawing
from monai_ext.transforms.deferred.voxels import Voxels
from monai_ext.transforms.intensity.statistics import extremes

_LINEAR = ("linear", "bilinear", "trilinear")  # By rank.


def _full_field(smooth: Any, shape: tuple[int, ...]) -> np.ndarray | None:
    """The latest draw at the image's size, enlarged one axis at a time. None leaves the call to MONAI's own code."""
    drawn, mode = smooth.field.clone(), plain(smooth.mode)
    if not (drawn.is_cpu and smooth.spatial_size == shape and drawn.ndim - 2 == len(shape) <= 3):
        return None
    if mode not in ("area", "nearest", "nearest-exact", _LINEAR[len(shape) - 1]):
        return None
    mode, field = "linear" if mode in _LINEAR else mode, drawn[0, 0]
    *first, last = (
        _weights(size, zoom, mode, smooth.align_corners)
        for size, zoom in zip(field.shape, smooth.spatial_zoom, strict=True)
    )
    least, most = field.min().item(), field.max().item()
    if least == most or tuple(weights.shape[1] for weights in (*first, last)) != shape:
        return None
    for axis, weights in enumerate(first):
        field = (field.movedim(axis, -1) @ weights).movedim(-1, axis)
    full = buffers.empty(shape, np.float32)
    torch.matmul(field.contiguous(), last, out=torch.from_numpy(full))
    low, high = extremes(full, False)
    full -= low
    full *= (most - least) / (high - low)
    full += least
    return full


@functools.lru_cache(64)
def _weights(size: int, zoom: float, mode: str, align_corners: bool | None) -> torch.Tensor:
    """Row i is what torch makes of an impulse at i."""
    return torch.nn.functional.interpolate(torch.eye(size, dtype=torch.float32)[None], None, zoom, mode, align_corners)[
        0
    ]


class _PerMode(PerKey, Drawing):
    """The dict form's own ``randomize`` draws the field, and each key has its mode."""

    def _each(self, inner: Any, sample: DataDict, **shared: Any) -> DataDict:
        with drawing(self):
            self.randomize(None)
            for mode, key in zip(self.mode, self.key_iterator(sample), strict=False):
                if is_hit(self):
                    inner.set_mode(mode)
                    sample[key] = inner._run(type(self).__name__, key, sample[key], {"randomize": False})
                else:
                    sample[key] = skipped(sample[key], inner._result_dtype)
        return sample


class RandSmoothFieldAdjustIntensity(RandomIntensityTransform, monai.RandSmoothFieldAdjustIntensity):
    """Multiply by a random field, drawn from ``gamma`` at ``rand_size`` and enlarged, with probability ``prob``.

    >>> RandSmoothFieldAdjustIntensity((40, 48, 40), (4, 4, 4), prob=0.5)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    def _values(self, voxels: Voxels, options: Options) -> Voxels | None:
        if (field := _full_field(self.sfield, voxels.shape[1:])) is None:
            return None
        values = voxels.copy()
        values *= field
        return Voxels.fresh(values)


@runs("trans", RandSmoothFieldAdjustIntensity)
class RandSmoothFieldAdjustIntensityd(_PerMode, monai.RandSmoothFieldAdjustIntensityd): ...


class RandSmoothFieldAdjustContrast(RandomIntensityTransform, monai.RandSmoothFieldAdjustContrast):
    """Raise the values, as shares of their range, to the power of a random field, with probability ``prob``.

    >>> RandSmoothFieldAdjustContrast((40, 48, 40), (4, 4, 4), prob=0.5)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    def _values(self, voxels: Voxels, options: Options) -> Voxels | None:
        if self.sfield.low <= 0 or (field := _full_field(self.sfield, voxels.shape[1:])) is None:
            return None
        low, high = extremes(values := voxels.copy(), False)
        if not np.isfinite([low, high]).all():
            return None
        values -= low
        values /= high - low + np.float32(1e-10)
        with np.errstate(divide="ignore", under="ignore"):  # NumPy vectorises these two on every CPU, but not a power.
            np.log(values, out=values)
            values *= field
            np.exp(values, out=values)
        return Voxels.fresh(values).then(Operation(Code.MULTIPLY, high - low), Operation(Code.ADD, low))


@runs("trans", RandSmoothFieldAdjustContrast)
class RandSmoothFieldAdjustContrastd(_PerMode, monai.RandSmoothFieldAdjustContrastd): ...
