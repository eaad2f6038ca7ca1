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
    flats, origins, strides = zip(
        flatten_view(sums, True), flatten_view(values), flatten_view(weights[None]), strict=True
    )
    arguments = (*flats, np.array(origins), np.array(strides), np.array(values.shape))
    run_split(_add_loop, arguments, values.shape[1], values.size, threads)


@compiled
def _add_loop(
    sums: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    origins: np.ndarray,
    strides: np.ndarray,
    shape: np.ndarray,
    first: int,
    stop: int,
) -> None:
    """All channels of a plane in turn, so that its weights stay in the cache."""
    for i in range(first, stop):
        by = origins[2] + i * strides[2, 1]
        for channel in range(shape[0]):
            to = origins[0] + channel * strides[0, 0] + i * strides[0, 1]
            at = origins[1] + channel * strides[1, 0] + i * strides[1, 1]
            _add_plane(sums, values, weights, (to, at, by), strides[:, 2], shape[2], shape[3])


@strict
def _add_plane(
    sums: np.ndarray, values: np.ndarray, weights: np.ndarray, starts: tuple, steps: np.ndarray, rows: int, width: int
) -> None:
    for j in range(rows):
        to, at, by = (
            uint64(starts[0] + j * steps[0]),
            uint64(starts[1] + j * steps[1]),
            uint64(starts[2] + j * steps[2]),
        )
        for k in range(uint64(width)):
            sums[to + k] += values[at + k] * weights[by + k]
