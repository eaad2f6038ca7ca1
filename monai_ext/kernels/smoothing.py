"""Symmetric filters along each axis, in place."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from monai_ext.kernels._support.instructions import prefetch
from monai_ext.kernels._support.jit import compiled, inlined
from monai_ext.kernels._support.memory import aligned_zeros
from monai_ext.kernels._support.threads import run_split
from monai_ext.kernels._support.vectors import LANES, load_vector, store

# Lines filtered side by side. With up to 64 taps, their values fit in the L1 cache.
_LINES = 128


def smooth(array: np.ndarray, filters: Sequence[np.ndarray], *, repeat_edge: bool = False, threads: int = 1) -> None:
    """Filter a C-ordered float32 (C, ...) array with one symmetric, odd-length filter for each spatial axis.

    Beyond the array lie zeros or, with ``repeat_edge``, its edge values.
    """
    if array.dtype != np.float32 or not array.flags.c_contiguous or len(filters) != array.ndim - 1:
        raise ValueError(f"cannot smooth a {array.dtype} array of shape {array.shape} with {len(filters)} filters")
    for axis, taps in enumerate(filters, start=1):
        if len(taps) == 1 and taps[0] == 1:
            continue
        half = np.array(taps[len(taps) // 2 :], np.float32)
        lines = array.reshape(math.prod(array.shape[:axis]), array.shape[axis], -1)
        count = len(lines) * -(-lines.shape[2] // _LINES)
        run_split(_smooth_share, (lines, half, repeat_edge), count, array.size, threads)


def _smooth_share(lines: np.ndarray, half: np.ndarray, repeat_edge: bool, first: int, stop: int) -> None:
    _, length, depth = lines.shape
    size = (length + 2 * (len(half) - 1)) * min(depth, _LINES) + 4 * LANES
    (padded,) = aligned_zeros(((size,), np.float32))
    _smooth_loop(lines.reshape(-1), length, depth, half, repeat_edge, padded, first, stop)


@compiled
def _smooth_loop(
    flat: np.ndarray,
    length: int,
    depth: int,
    half: np.ndarray,
    repeat_edge: bool,
    padded: np.ndarray,
    first: int,
    stop: int,
) -> None:
    """Copy some lines into a padded buffer, interleaved, so that the filter is one flat loop whatever the axis."""
    reach, lines = len(half) - 1, min(depth, _LINES)
    # When the buffer holds every line of the slice, its rows lie as the array's do and are copied in one run.
    runs, groups = 1 if lines == depth else length, -(-depth // lines)
    for visit in range(first, stop):
        outer, group = divmod(visit, groups) if groups > 1 else (visit, 0)
        start = outer * length * depth + group * lines
        run = length * lines if lines == depth else min(lines, depth - group * lines)
        for row in range(runs):
            _copy(flat, start + row * depth, padded, (reach + row) * lines, run)
        for row in range(reach if repeat_edge else 0):
            _copy(padded, reach * lines, padded, row * lines, lines)
            _copy(padded, (reach + length - 1) * lines, padded, (reach + length + row) * lines, lines)
        for row in range(runs):
            _filter(padded, (reach + row) * lines, lines, half, flat, start + row * depth, run)


@inlined
def _copy(source: np.ndarray, start: int, target: np.ndarray, to: int, count: int) -> None:
    for k in range(0, count, LANES):
        store(target, to + k, load_vector(source, start + k, count - k), count - k)


@inlined
def _filter(padded: np.ndarray, centre: int, step: int, half: np.ndarray, out: np.ndarray, to: int, count: int) -> None:
    """Four sums at a time hide the latency of an addition. Meanwhile the next visit's voxels are fetched."""
    for k in range(0, count, 4 * LANES):
        a, b, c, d = _four(padded, centre + k)
        a, b, c, d = half[0] * a, half[0] * b, half[0] * c, half[0] * d
        for tap in range(1, len(half)):
            left, right, weight = (
                _four(padded, centre + k - tap * step),
                _four(padded, centre + k + tap * step),
                half[tap],
            )
            a, b = a + weight * (left[0] + right[0]), b + weight * (left[1] + right[1])
            c, d = c + weight * (left[2] + right[2]), d + weight * (left[3] + right[3])
        _put(out, to + k, a, count - k, count)
        _put(out, to + k + LANES, b, count - k - LANES, count)
        _put(out, to + k + 2 * LANES, c, count - k - 2 * LANES, count)
        _put(out, to + k + 3 * LANES, d, count - k - 3 * LANES, count)


@inlined
def _four(array: np.ndarray, at: int) -> Any:
    return (
        load_vector(array, at),
        load_vector(array, at + LANES),
        load_vector(array, at + 2 * LANES),
        load_vector(array, at + 3 * LANES),
    )


@inlined
def _put(out: np.ndarray, at: int, vector: Any, count: int, ahead: int) -> None:
    if count > 0:
        store(out, at, vector, count)
        prefetch(out, at, ahead)
