"""Multiply the values, or map a range of them onto another."""

import math
from typing import Any

import numpy as np
import torch
from monai import transforms as monai

from monai_ext._monai.transforms import PERCENTILE_HOOKS
from monai_ext.kernels.copying import Code, Operation, copied
from monai_ext.transforms._mixins.intensity import (
    IntensityTransform,
    PerKey,
    RandomIntensityTransform,
    RandomPerKey,
    are_numbers,
    check_channels,
    runs,
)
from monai_ext.transforms.deferred.deferring import Options
from monai_ext.transforms.deferred.volume import Volume
from monai_ext.transforms.deferred.voxels import Voxels
from monai_ext.transforms.intensity.statistics import extremes, percentiles


def _onto(low: Any, high: Any, start: Any, stop: Any, clip: bool = False) -> list[Operation]:
    """Take ``low`` to ``start`` and ``high`` to ``stop``. Without both of those, they go to 0 and 1."""
    program = [Operation(Code.ADD, -low), Operation(Code.DIVIDE, high - low)]
    if start is not None and stop is not None:
        program += [Operation(Code.MULTIPLY, stop - start), Operation(Code.ADD, start)]
    if clip:
        program.append(Operation(Code.CLAMP, -math.inf if start is None else start, math.inf if stop is None else stop))
    return program


class ScaleIntensity(IntensityTransform, monai.ScaleIntensity):
    """Stretch the values from ``minv`` to ``maxv`` or, with both None, multiply them by ``1 + factor``.

    >>> ScaleIntensity(minv=0, maxv=1)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    def _readable(self, volume: Volume) -> Voxels | None:
        stretches = self.minv is not None or self.maxv is not None
        converts = stretches and self.dtype is np.float32 and volume.voxels.is_array
        return super()._readable(volume.but(volume.voxels.cast(torch.float32)) if converts else volume)

    def _values(self, voxels: Voxels, options: Options) -> Voxels | None:
        if not are_numbers(self.minv, self.maxv, self.factor):
            return None
        if self.minv is None and self.maxv is None:
            return voxels if self.factor is None else voxels.then(Operation(Code.MULTIPLY, 1 + self.factor))
        voxels = voxels.settled()
        low, high = extremes(voxels.array(), self.channel_wise)
        return voxels.then(*_onto(low, high, self.minv, self.maxv)) if np.all(low < high) else None


@runs("scaler", ScaleIntensity)
class ScaleIntensityd(PerKey, monai.ScaleIntensityd): ...


class RandScaleIntensity(RandomIntensityTransform, monai.RandScaleIntensity):
    """Multiply the values by 1 plus a number drawn from ``factors``, with probability ``prob``.

    >>> RandScaleIntensity(factors=0.1, prob=0.5)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    def _values(self, voxels: Voxels, options: Options) -> Voxels | None:
        check_channels(factor := np.array(self.factor), voxels)
        return voxels.then(Operation(Code.MULTIPLY, 1 + factor)) if factor.shape in ((), voxels.shape[:1]) else None


@runs("scaler", RandScaleIntensity)
class RandScaleIntensityd(RandomPerKey, monai.RandScaleIntensityd): ...


class ScaleIntensityRange(IntensityTransform, monai.ScaleIntensityRange):
    """Take ``a_min`` to ``b_min`` and ``a_max`` to ``b_max``, and clip to the new range if asked.

    >>> ScaleIntensityRange(-175, 250, 0, 1, clip=True)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    def _values(self, voxels: Voxels, options: Options) -> Voxels | None:
        ends = self.a_min, self.a_max, self.b_min, self.b_max
        if not are_numbers(*ends) or self.a_min == self.a_max or (self.clip and ends[2:] == (None, None)):
            return None
        return voxels.then(*_onto(*ends, self.clip))


@runs("scaler", ScaleIntensityRange)
class ScaleIntensityRanged(PerKey, monai.ScaleIntensityRanged): ...


class ScaleIntensityRangePercentiles(IntensityTransform, monai.ScaleIntensityRangePercentiles):
    """Take the percentiles ``lower`` and ``upper`` to ``b_min`` and ``b_max``.

    >>> ScaleIntensityRangePercentiles(1, 99, 0, 1, clip=True)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    _hooks = PERCENTILE_HOOKS

    def _values(self, voxels: Voxels, options: Options) -> Voxels | None:
        start, stop = self.b_min, self.b_max
        if not are_numbers(start, stop) or (None in (start, stop) and (self.relative or self.clip)):
            return None
        if self.relative and start is not None and stop is not None:
            start, stop = [(stop - start) * (share / 100) + start for share in (self.lower, self.upper)]
        voxels = voxels.settled()
        groups = copied(voxels.array(), np.float32).reshape(voxels.shape[0] if self.channel_wise else 1, -1)
        low, high = np.array([percentiles(values, self.lower, self.upper) for values in groups]).T.squeeze()
        return voxels.then(*_onto(low, high, start, stop, self.clip)) if np.all(low < high) else None


@runs("scaler", ScaleIntensityRangePercentiles)
class ScaleIntensityRangePercentilesd(PerKey, monai.ScaleIntensityRangePercentilesd): ...
