"""Add a network's weighted output for one window to the sums of all windows."""

import numpy as np

from monai_ext.kernels._support.jit import compiled, strict, uint64
from monai_ext.kernels._support.memory import flatten_view
from monai_ext.kernels._support.threads import run_split


def add_weighted(sums: np.ndarray, values: np.ndarray, weights: np.ndarray, threads: int = 1) -> None:
    """``sums += values * weights`` in one pass, for float32 (C, I, J, K) arrays and (I, J, K) weights."""
    if sums.shape != values.shape or weights.shape != values.shape[1:]:
        raise ValueError(f"cannot add {values.shape} values with {weights.shape} weights to {sums.shape} sums")
    if sums.shape[3] == 1 or any(array.strides[-1] != 4 for array in (sums, values, weights)):
        sums += values * weights
        return
    parts = (flatten_view(sums, writeable=True), flatten_view(values), flatten_view(weights[None]))
    run_split(_add_loop, (*parts, np.array(values.shape)), values.shape[1], values.size, threads)


@compiled
def _add_loop(sums: tuple, values: tuple, weights: tuple, shape: np.ndarray, first: int, stop: int) -> None:
    """All channels of a plane in turn, so that its weights stay in the cache."""
    for i in range(first, stop):
        for channel in range(shape[0]):
            for j in range(shape[2]):
                to, at, by = _row(sums, channel, i, j), _row(values, channel, i, j), _row(weights, 0 * i, i, j)
                _add_row(sums[0], to, values[0], at, weights[0], by, shape[3])


@strict
def _row(array: tuple, channel: int, i: int, j: int) -> int:
    _, origin, strides = array
    return uint64(origin + channel * strides[0] + i * strides[1] + j * strides[2])


@strict
def _add_row(sums: np.ndarray, to: int, values: np.ndarray, at: int, weights: np.ndarray, by: int, width: int) -> None:
    for k in range(uint64(width)):
        sums[to + k] += values[at + k] * weights[by + k]
