"""Where positive and negative voxels cancel, the order of a sum decides if it is 0. Redo such sums as torch does."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from monai_ext.kernels._support.jit import compiled, strict, uint64
from monai_ext.kernels._support.memory import flatten_view
from monai_ext.kernels.taps import Taps

_NEAR_ZERO = 1e-9  # A float64 sum that is smaller may owe its sign to the order of its terms.
_NEAR_ZERO_SHARE = 1e-5  # The same for a float32 mean, as a share of the largest.


def settle_means(source: np.ndarray, taps: Sequence[Taps], means: np.ndarray) -> None:
    """Zero each box mean whose sum in torch is exactly 0, where weights such as 1/3 have left a rounding error."""
    order = np.argsort(means.strides, kind="stable")[::-1]
    flat = means.transpose(order).ravel()
    found = _near_zeros(flat, _NEAR_ZERO_SHARE * max(flat.max(), -flat.min()))
    suspects = tuple(np.array(np.unravel_index(found, np.take(means.shape, order)))[np.argsort(order)])
    indices, counts = [suspects[0].reshape(-1, *[1] * len(taps))], np.ones(1, bool)
    for axis, (table, at) in enumerate(zip(taps, suspects[1:], strict=True)):
        box = (len(at), *(len(table.voxel) if other == axis else 1 for other in range(len(taps))))
        indices.append(table.voxel.T[at].reshape(box))
        counts = counts & (table.weight.T[at] > 0).reshape(box)
    totals = (source[tuple(indices)] * counts).sum(axis=tuple(range(1, source.ndim)), dtype=np.float32)
    means[tuple(index[totals == 0] for index in suspects)] = 0


def _near_zeros(values: np.ndarray, limit: float) -> np.ndarray:
    return np.flatnonzero((values < limit) & (values > -limit) & (values != 0))


def settle_zeros(source: np.ndarray, lines: Sequence[np.ndarray], out: np.ndarray) -> None:
    """Recompute the near-zero voxels of a linear, separable 3D sampling.

    ``lines`` are its coordinates, which lie inside the source unless the padding is zeros.
    """
    order = sorted(range(3), key=lambda axis: -abs(out.strides[axis + 1]))
    axes = (0, *(axis + 1 for axis in order))
    ordered = source.transpose(axes)
    if ordered.strides[3] < 0:
        ordered, last = ordered[..., ::-1], source.shape[axes[3]] - 1 - lines[order[2]]
    else:
        last = lines[order[2]]
    spans = np.empty((*ordered.shape[:3], 2), np.int32)
    _span_loop(*flatten_view(ordered), ordered.shape[3], spans)
    pairs = [np.add.outer((0, 1), np.floor(lines[axis])).clip(0, source.shape[axis + 1] - 1) for axis in order[:2]]
    near = (spans, *(pair.astype(np.int64) for pair in pairs), last.astype(np.float32))
    shape, places = np.array(source.shape[1:]), np.argsort(order)
    _settle_loop(*flatten_view(source), shape, tuple(lines), near, places, out.transpose(axes))


@compiled
def _span_loop(flat: np.ndarray, origin: int, strides: np.ndarray, width: int, spans: np.ndarray) -> None:
    """The first and last negative voxel of each row. A row that is not contiguous counts as all negative."""
    for channel, i, j in np.ndindex(spans.shape[:3]):
        start = uint64(origin + channel * strides[0] + i * strides[1] + j * strides[2])
        first, last = (np.int32(width + 2), np.int32(-3)) if strides[3] == 1 else (np.int32(0), np.int32(width - 1))
        for k in range(uint64(width if strides[3] == 1 else 0)):
            is_negative = flat[start + k] < 0
            first = min(first, np.int32(k) if is_negative else np.int32(width + 2))
            last = max(last, np.int32(k) if is_negative else np.int32(-3))
        spans[channel, i, j, 0], spans[channel, i, j, 1] = first, last


@compiled
def _settle_loop(
    flat: np.ndarray,
    origin: int,
    strides: np.ndarray,
    shape: np.ndarray,
    lines: tuple[np.ndarray, ...],
    near: Any,
    places: np.ndarray,
    out: np.ndarray,
) -> None:
    """Most zeros are background, far from any negative voxel, and are skipped."""
    spans, planes, rows, columns = near
    for channel, i, j in np.ndindex(out.shape[:3]):
        low, high = np.float32(np.inf), np.float32(-np.inf)
        for corner in range(4):
            span = spans[channel, planes[corner >> 1, i], rows[corner & 1, j]]
            low, high = min(low, np.float32(span[0] - 1)), max(high, np.float32(span[1] + 1))
        row, count = out[channel, i, j], 0
        for k in range(uint64(len(row) if low < high else 0)):
            count += (abs(row[k]) < np.float32(_NEAR_ZERO)) & (low <= columns[k]) & (columns[k] <= high)
        for k in range(len(row) if count else 0):
            if abs(row[k]) < np.float32(_NEAR_ZERO) and low <= columns[k] <= high:
                at = (i, j, k)
                point = (lines[0][at[places[0]]], lines[1][at[places[1]]], lines[2][at[places[2]]])
                row[k] = _corner_sum(flat, origin + channel * strides[0], strides, shape, point)


@strict
def _corner_sum(flat: np.ndarray, origin: int, strides: np.ndarray, shape: np.ndarray, point: Any) -> float:
    z, y, x = point
    front, top, left, total = np.floor(z), np.floor(y), np.floor(x), 0.0
    for corner in range(8):
        i, j, k = front + (corner >> 2), top + (corner >> 1 & 1), left + (corner & 1)
        if 0 <= i < shape[0] and 0 <= j < shape[1] and 0 <= k < shape[2]:
            weight = (x - left if corner & 1 else left + 1 - x) * (y - top if corner & 2 else top + 1 - y)
            weight *= z - front if corner & 4 else front + 1 - z
            total += flat[uint64(origin + int(i) * strides[1] + int(j) * strides[2] + int(k) * strides[3])] * weight
    return total
