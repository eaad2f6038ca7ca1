"""Gamma correction."""

from typing import Any

import numpy as np
import torch
from monai import transforms as monai

from monai_ext.kernels.copying import Code, Operation
from monai_ext.kernels.moments import spread
from monai_ext.transforms._mixins.intensity import (
    IntensityTransform,
    PerKey,
    RandomIntensityTransform,
    RandomPerKey,
    are_numbers,
    runs,
)
from monai_ext.transforms.deferred.deferring import Options
from monai_ext.transforms.deferred.voxels import Voxels
from monai_ext.transforms.intensity.statistics import extremes


def _corrected(voxels: Voxels, gamma: Any, inverts: bool, keeps_moments: bool) -> Voxels | None:
    if not (are_numbers(gamma) and gamma > 0 and voxels.size > 1):
        return None
    negation = [Operation(Code.MULTIPLY, -1)] * inverts
    values = voxels.then(*negation).copy()
    low, high = extremes(values, False)
    if not np.isfinite(width := high - low):
        return None
    mean, deviation = _mean_and_deviation(values) if keeps_moments else (0, 0)
    values -= low
    values /= width + np.float32(1e-7)
    with np.errstate(divide="ignore", under="ignore"):  # NumPy vectorises these two on every CPU, but not a power.
        np.log(values, out=values)
        values *= np.float32(gamma)
        np.exp(values, out=values)
    result = Voxels.fresh(values).then(Operation(Code.MULTIPLY, width), Operation(Code.ADD, low))
    if keeps_moments:
        result = result.settled()
        new_mean, new_deviation = _mean_and_deviation(result.array())
        result = result.then(Operation(Code.ADD, -new_mean), Operation(Code.DIVIDE, new_deviation + 1e-8))
        result = result.then(Operation(Code.MULTIPLY, deviation), Operation(Code.ADD, mean))
    return result.then(*negation)


def _mean_and_deviation(values: np.ndarray) -> tuple[float, float]:
    """The deviation is that of a sample, as torch's is by default."""
    mean = torch.from_numpy(values).mean().item()
    return mean, spread(values.reshape(-1), mean)[0] * (values.size / (values.size - 1)) ** 0.5


class AdjustContrast(IntensityTransform, monai.AdjustContrast):
    """Raise the values, as shares of their range, to the power ``gamma``.

    >>> AdjustContrast(gamma=1.5)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    def _values(self, voxels: Voxels, options: Options) -> Voxels | None:
        return _corrected(voxels, options.get("gamma", self.gamma), self.invert_image, self.retain_stats)


@runs("adjuster", AdjustContrast)
class AdjustContrastd(PerKey, monai.AdjustContrastd): ...


class RandAdjustContrast(RandomIntensityTransform, monai.RandAdjustContrast):
    """Raise the values, as shares of their range, to a power drawn from ``gamma``, with probability ``prob``.

    >>> RandAdjustContrast(prob=0.5, gamma=(0.7, 1.5))(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    def _values(self, voxels: Voxels, options: Options) -> Voxels | None:
        return _corrected(
            voxels, self.gamma_value, self.adjust_contrast.invert_image, self.adjust_contrast.retain_stats
        )


@runs("adjuster", RandAdjustContrast)
class RandAdjustContrastd(RandomPerKey, monai.RandAdjustContrastd): ...
