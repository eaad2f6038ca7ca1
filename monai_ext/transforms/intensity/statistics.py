"""What the intensity steps measure on an image, rounded as in MONAI, since a last bit can decide what becomes 0."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch

from monai_ext.kernels.moments import nonzero_values, spread
from monai_ext.transforms.deferred.voxels import Voxels

_MOST_FOR_TORCH = 10**6  # MONAI takes the percentiles of more voxels than this with NumPy.


class Moments(NamedTuple):
    mean: float
    deviation: float
    at_mean: np.ndarray  # With ``nonzero``, the flat indices of the voxels that equal the mean.


def extremes(array: np.ndarray, channel_wise: bool) -> tuple[Any, Any]:
    """The least and the greatest value in float32, of the whole array or of each channel."""
    groups = array if channel_wise else [array]
    return tuple(np.array([[group.min(), group.max()] for group in groups], np.float32).T.squeeze())


def moments(voxels: Voxels, channel_wise: bool, nonzero: bool) -> tuple[Voxels, list[Moments]]:
    """The voxels, now in C order, and the moments of all of them or of each channel."""
    array = voxels.source
    if voxels.program or array.dtype != np.float32 or not (array.flags.c_contiguous and array.flags.writeable):
        voxels = Voxels.fresh(array := voxels.copy())
    return voxels, [_moments(values, nonzero) for values in array.reshape(len(array) if channel_wise else 1, -1)]


def _moments(values: np.ndarray, nonzero: bool) -> Moments:
    counted, nowhere = nonzero_values(values) if nonzero else values, np.empty(0, np.int64)
    if len(counted) == 0:
        return Moments(0.0, 0.0, nowhere)
    mean = torch.from_numpy(counted).mean().item()  # torch adds in float32, in an order of its own.
    deviation, equal = spread(counted, mean)
    return Moments(mean, float(np.float32(deviation)), np.flatnonzero(values == mean) if nonzero and equal else nowhere)


def percentiles(values: np.ndarray, *percents: float) -> list[np.float32]:
    """Of a flat float32 array, which is reordered. NumPy selects one rank many times faster than it does several."""
    found, count, least = [], len(values), values.min()
    above = values != least  # Selecting among the ties of a background takes ten times as long.
    rest = values[above] if np.count_nonzero(above) < 0.95 * count else values
    for percent in percents:
        real = np.float32 if count <= _MOST_FOR_TORCH else np.float64
        rank = real(percent / 100) * real(count - 1)
        share, place = float(rank - math.floor(rank)), math.floor(rank) - (count - len(rest))
        if place >= 0:
            rest.partition(place)
        low = rest[place] if place >= 0 else least
        high = rest[place + 1 :].min() if -1 <= place < len(rest) - 1 else low
        step = float(high - low)
        found.append(np.float32(float(low) + step * share if share < 0.5 else float(high) - step * (1 - share)))
    return found
