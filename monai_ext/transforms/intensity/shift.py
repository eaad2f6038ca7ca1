"""Add a number to the values."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import torch
from monai import transforms as monai

from monai_ext._monai.draws import drawn_offset, is_hit
from monai_ext._monai.transforms import STD_SHIFT_HOOKS, shifter_of
from monai_ext.kernels.copying import Code, Operation
from monai_ext.transforms._mixins.intensity import (
    IntensityTransform,
    PerKey,
    RandomIntensityTransform,
    RandomPerKey,
    are_numbers,
    check_channels,
    runs,
)
from monai_ext.transforms.deferred.deferring import DataDict, Options
from monai_ext.transforms.deferred.volume import Volume
from monai_ext.transforms.deferred.voxels import Voxels
from monai_ext.transforms.intensity.device_statistics import Groups
from monai_ext.transforms.intensity.statistics import moments

_ADDABLE = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)


def _factor(transform: Any, sample: DataDict, key: Hashable) -> Any:
    """What the key's metadata hold under ``factor_key``."""
    index = transform.keys.index(key)
    entry = transform.meta_keys[index] or f"{key}_{transform.meta_key_postfix[index]}"
    return sample[entry].get(transform.factor_key[index]) if entry in sample else None


def _by_deviations(transform: Any, voxels: Voxels) -> Voxels:
    voxels, found = moments(voxels, transform.channel_wise, transform.nonzero)
    offsets = (np.float32(transform.factor) * np.array([group.deviation for group in found], np.float32)).squeeze()
    return voxels.then(
        Operation(Code.STANDARDISE_NONZERO, -offsets, 1) if transform.nonzero else Operation(Code.ADD, offsets)
    )


class ShiftIntensity(IntensityTransform, monai.ShiftIntensity):
    """Add ``offset`` to the values.

    >>> ShiftIntensity(offset=10)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    def _needs_floats(self, voxels: Voxels, options: Options) -> bool:
        """Integers, such as labels, stay so where their type holds the sums, or ``safe`` asks to clip them to it."""
        offset, values = options.get("offset", self.offset), voxels.tensor()
        if self.safe or not (are_numbers(offset) and offset % 1 == 0 and values.dtype in _ADDABLE and voxels.size):
            return not self.safe
        limits = torch.iinfo(values.dtype)
        return not limits.min <= int(values.min()) + offset <= int(values.max()) + offset <= limits.max

    def _by_monai(self, image: Any, **options: Any) -> Any:
        """A whole offset would wrap around before ``safe`` could clip it."""
        offset = options.get("offset", self.offset)
        return super()._by_monai(image, offset=float(offset) if self.safe and are_numbers(offset) else offset)

    def _values(self, voxels: Voxels, options: Options) -> Voxels | None:
        offset = options.get("offset", self.offset)
        return voxels.then(Operation(Code.ADD, offset)) if are_numbers(offset) and not self.safe else None


@runs("shifter", ShiftIntensity)
class ShiftIntensityd(PerKey, monai.ShiftIntensityd):
    def _options(self, sample: DataDict, key: Hashable) -> Options:
        factor = _factor(self, sample, key)
        return {} if factor is None else {"offset": self.shifter.offset * factor}


class RandShiftIntensity(RandomIntensityTransform, monai.RandShiftIntensity):
    """Add a number drawn from ``offsets`` to the values, with probability ``prob``.

    >>> RandShiftIntensity(offsets=0.1, prob=0.5)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    def _needs_floats(self, voxels: Voxels, options: Options) -> bool:
        return super()._needs_floats(voxels, options) and not shifter_of(self).safe

    def _result_dtype(self, dtype: torch.dtype) -> torch.dtype:
        return dtype if shifter_of(self).safe else super()._result_dtype(dtype)

    def _values(self, voxels: Voxels, options: Options) -> Voxels | None:
        offset, factor = np.array(drawn_offset(self)), options.get("factor", 1)
        check_channels(offset, voxels)
        if not are_numbers(factor) or shifter_of(self).safe or offset.shape not in ((), voxels.shape[:1]):
            return None
        return voxels.then(Operation(Code.ADD, offset * factor))


@runs("shifter", RandShiftIntensity)
class RandShiftIntensityd(RandomPerKey, monai.RandShiftIntensityd):
    def _options(self, sample: DataDict, key: Hashable) -> Options:
        factor = _factor(self, sample, key)
        return {} if factor is None else {"factor": factor}


def _by_deviations_on_gpu(transform: Any, volume: Volume) -> Volume | None:
    groups = Groups.of(transform, volume) if are_numbers(transform.factor) else None
    if groups is None or not (deviations := groups.moments()[1]).isfinite().all():
        return None
    return volume.tracked(Voxels.of(groups.shifted(deviations * transform.factor).reshape(volume.voxels.shape)))


class StdShiftIntensity(IntensityTransform, monai.StdShiftIntensity):
    """Add ``factor`` standard deviations to the values.

    >>> StdShiftIntensity(factor=0.5)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    _converts = _writes = True
    _hooks = STD_SHIFT_HOOKS

    def _change(self, volume: Volume, options: Options) -> Volume | None:
        return _by_deviations_on_gpu(self, volume) or super()._change(volume, options)

    def _values(self, voxels: Voxels, options: Options) -> Voxels | None:
        return _by_deviations(self, voxels) if are_numbers(self.factor) else None


@runs("shifter", StdShiftIntensity)
class StdShiftIntensityd(PerKey, monai.StdShiftIntensityd): ...


class RandStdShiftIntensity(RandomIntensityTransform, monai.RandStdShiftIntensity):
    """Add a number of standard deviations, drawn from ``factors``, with probability ``prob``.

    >>> RandStdShiftIntensity(factors=0.5, prob=0.5)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    _converts = _writes = True

    def _change(self, volume: Volume, options: Options) -> Volume | None:
        return (is_hit(self) and _by_deviations_on_gpu(self, volume)) or super()._change(volume, options)

    def _values(self, voxels: Voxels, options: Options) -> Voxels | None:
        return _by_deviations(self, voxels)


@runs("shifter", RandStdShiftIntensity)
class RandStdShiftIntensityd(RandomPerKey, monai.RandStdShiftIntensityd): ...
