"""Symmetric filters along each axis, in place."""

import math
from collections.abc import Sequence

import numpy as np

from monai_ext.kernels._support.jit import compiled, inner, uint64
from monai_ext.kernels._support.threads import run_split

# Lines filtered side by side. With up to 64 taps, their values fit in the L1 cache.
_LANES = 128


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
        half = np.pad(half, (0, -(len(half) - 1) % 2))
        lines = array.reshape(math.prod(array.shape[:axis]), array.shape[axis], -1)
        count = len(lines) * -(-lines.shape[2] // _LANES)
        run_split(_smooth_share, (lines, half, repeat_edge), count, array.size, threads)


def _smooth_share(lines: np.ndarray, half: np.ndarray, repeat_edge: bool, first: int, stop: int) -> None:
    _, length, depth = lines.shape
    lanes = min(depth, _LANES)
    padded, result = np.zeros((length + 2 * (len(half) - 1)) * lanes, np.float32), np.empty(length * lanes, np.float32)
    _smooth_loop(lines.reshape(-1), length, depth, half, repeat_edge, padded, result, first, stop)


@compiled
def _smooth_loop(
    flat: np.ndarray,
    length: int,
    depth: int,
    half: np.ndarray,
    repeat_edge: bool,
    padded: np.ndarray,
    result: np.ndarray,
    first: int,
    stop: int,
) -> None:
    """Copy some lines into a padded buffer, interleaved, so that the filter is one flat loop whatever the axis."""
    reach, lanes = len(half) - 1, min(depth, _LANES)
    # When the buffer holds every line of the slice, its rows lie as the array's do and are copied in one run.
    runs = 1 if lanes == depth else length
    for visit in range(first, stop):
        outer, group = divmod(visit, -(-depth // lanes))
        start = outer * length * depth + group * lanes
        run = length * lanes if lanes == depth else min(lanes, depth - group * lanes)
        for row in range(runs):
            _copy(flat, start + row * depth, padded, (reach + row) * lanes, run)
        for row in range(reach if repeat_edge else 0):
            _copy(padded, reach * lanes, padded, row * lanes, lanes)
            _copy(padded, (reach + length - 1) * lanes, padded, (reach + length + row) * lanes, lanes)
        for begin in range(0, len(result), 1024):
            _filter(padded, reach * lanes + begin, lanes, half, result[begin : begin + 1024])
        for row in range(runs):
            _copy(result, row * lanes, flat, start + row * depth, run)


@inner
def _copy(source: np.ndarray, start: int, target: np.ndarray, to: int, count: int) -> None:
    for k in range(uint64(count)):
        target[uint64(to) + k] = source[uint64(start) + k]


@inner
def _filter(padded: np.ndarray, centre: int, step: int, half: np.ndarray, out: np.ndarray) -> None:
    """Two pairs of taps to a pass. With four, LLVM no longer vectorises the loop."""
    at, middle = uint64(centre), half[0]
    for k in range(uint64(len(out))):
        out[k] = middle * padded[at + k]
    for tap in range(1, len(half), 2):
        near, far = half[tap], half[tap + 1]
        a, b = padded[centre - tap * step :], padded[centre + tap * step :]
        c, d = padded[centre - (tap + 1) * step :], padded[centre + (tap + 1) * step :]
        for k in range(uint64(len(out))):
            out[k] += near * (a[k] + b[k]) + far * (c[k] + d[k])
