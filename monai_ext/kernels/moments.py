"""The passes that a mean and a standard deviation need, without a mask or a temporary array."""

import numpy as np

from monai_ext.kernels import buffers
from monai_ext.kernels._support.jit import compiled, float64, summing, uint64


def nonzero_values(values: np.ndarray) -> np.ndarray:
    """``values[values != 0]``, for a flat float32 array."""
    kept = buffers.empty(values.shape, np.float32)
    return kept[: _keep_nonzero(values, kept)]


def spread(values: np.ndarray, centre: float) -> tuple[float, int]:
    """The standard deviation of a flat float32 array, and how many values equal ``centre``, which is near the mean."""
    equal, total, squares = _spread_loop(values, float(centre))
    return float(np.sqrt(max(squares / len(values) - (total / len(values)) ** 2, 0))), equal


@compiled
def _keep_nonzero(values: np.ndarray, kept: np.ndarray) -> int:
    """Zeros and other values come in long runs, so a block is mostly dropped or kept whole, and that vectorises."""
    count, block = uint64(0), 32
    for start in range(0, len(values), block):
        at, length, found = uint64(start), uint64(min(block, len(values) - start)), uint64(0)
        for k in range(length):
            found += uint64(values[at + k] != 0)
        if found == length:
            for k in range(length):
                kept[count + k] = values[at + k]
            count += length
        elif found:
            for k in range(length):
                kept[count] = values[at + k]
                count += uint64(values[at + k] != 0)
    return count


@compiled
def _spread_loop(values: np.ndarray, centre: float) -> tuple[int, float, float]:
    return _sums(values, centre)


@summing
def _sums(values: np.ndarray, centre: float) -> tuple[int, float, float]:
    equal, total, squares = 0, 0.0, 0.0
    for k in range(uint64(len(values))):
        offset = float64(values[k]) - centre
        equal += offset == 0
        total += offset
        squares += offset * offset
    return equal, total, squares
