"""Resampling that treats each axis alone: spacing, resizing, zooming. Tables replace all coordinate arithmetic."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from monai_ext.kernels import buffers
from monai_ext.kernels._support.instructions import prefetch
from monai_ext.kernels._support.jit import compiled, inlined, uint64
from monai_ext.kernels._support.memory import aligned_zeros, flatten_source
from monai_ext.kernels._support.threads import run_split
from monai_ext.kernels._support.vectors import LANES, cast, gather, gather_pairs, load_vector, select, store
from monai_ext.kernels.copying import copied
from monai_ext.kernels.taps import Taps, fill_margins

_SINGLE = Taps(np.zeros((1, 1), np.int64), np.ones((1, 1)))

_AHEAD = 1024  # How many voxels ahead the source is prefetched. The CPU's own guess starts anew at each page.

Arrays = tuple[np.ndarray, ...]


def sample_separable(
    source: np.ndarray,
    taps: Sequence[Taps],
    *,
    fill: float = 0.0,
    dtype: DTypeLike = np.float32,
    threads: int = 1,
    precision: DTypeLike = np.float32,
    any_order: bool = False,
) -> np.ndarray:
    """Apply one table of taps along each spatial axis of a (C, I, J) or (C, I, J, K) array.

    The arithmetic has ``precision``. The result is C-ordered or, with ``any_order``, in the source's memory order.
    """
    if len(taps) not in (2, 3) or len(taps) != source.ndim - 1:
        raise ValueError(f"{len(taps)} tables of taps do not fit a source of shape {source.shape}")
    for axis, (table, size) in enumerate(zip(taps, source.shape[1:], strict=True)):
        if table.voxel.shape != table.weight.shape or table.voxel.min() < 0 or table.voxel.max() >= size:
            raise ValueError(f"the taps of axis {axis} do not fit its {size} voxels")

    volume, tables = (source, list(taps)) if len(taps) == 3 else (source[:, None], [_SINGLE, *taps])
    for axis, table in enumerate(tables):
        if volume.strides[axis + 1] < 0:  # A flipped view is read forwards, through flipped tables.
            volume = np.flip(volume, axis + 1)
            tables[axis] = table._replace(voxel=volume.shape[axis + 1] - 1 - table.voxel)
    flat, order, _, strides = flatten_source(volume)
    tables = [tables[axis] for axis in order]
    out = buffers.empty((len(source), *(table.voxel.shape[1] for table in tables)), dtype)
    rows = out.shape[0] * out.shape[1] * out.shape[2]
    if all(len(table.voxel) == 1 for table in tables):
        indices = tuple(np.array(table.voxel, np.uint64, order="C") for table in tables)
        target = out.view(np.uint8) if out.dtype == bool else out
        run_split(_pick_loop, (flat, strides, indices, target), rows, out.size, threads)
    else:
        indices = tuple(np.array(table.voxel, np.int64, order="C") for table in tables)
        weights = tuple(np.array(table.weight, precision, order="C") for table in tables)
        run_split(_mix_share, (flat, strides, indices, weights, out), rows, max(out.size, source.size), threads)

    if order != [0, 1, 2]:
        out = out.transpose(0, *(1 + order.index(axis) for axis in range(3)))
        out = out if any_order else copied(out)
    out = out if len(taps) == 3 else out[:, 0]
    fill_margins(out, list(taps), fill)
    return out


@compiled
def _pick_loop(flat: np.ndarray, strides: np.ndarray, indices: Arrays, out: np.ndarray, first: int, stop: int) -> None:
    planes, rows, columns = indices
    for visit in range(first, stop):
        rest, j = divmod(visit, out.shape[2])
        channel, i = divmod(rest, out.shape[1])
        row = uint64(channel * strides[0]) + planes[0, i] * uint64(strides[1]) + rows[0, j] * uint64(strides[2])
        for k in range(uint64(out.shape[3])):
            out[channel, i, j, k] = flat[row + columns[0, k]]


def _mix_share(
    flat: np.ndarray, strides: np.ndarray, indices: Arrays, weights: Arrays, out: np.ndarray, first: int, stop: int
) -> None:
    (taps, count), real = indices[2].shape, weights[2].dtype
    start, end, padded = int(indices[2].min()), int(indices[2].max()) + 1, -(-count // LANES) * LANES
    line, offsets, shares = aligned_zeros(
        ((end - start + 2 * LANES,), real), ((taps, padded), int), ((taps, padded), real)
    )
    in_pairs = _lay_out(indices[2], weights[2], start, offsets, shares)
    _mix_loop(flat[start:], strides, indices, weights, line, (offsets, shares), in_pairs, out, first, stop)


@compiled
def _lay_out(index: np.ndarray, weight: np.ndarray, start: int, offsets: np.ndarray, shares: np.ndarray) -> bool:
    """Copy the last axis's taps into tables of whole vectors, and return whether they are pairs of neighbours.

    Of a pair, the tables' first row has the lower voxel and the second tap's weight, negative if that tap is the lower.
    """
    in_pairs = len(index) <= 2
    for k in range(index.shape[1]):
        in_pairs &= abs(index[-1, k] - index[0, k]) <= 1 and weight[-1, k] >= 0
    for k in range(index.shape[1]):
        for tap in range(len(index)):
            offsets[tap, k], shares[tap, k] = index[tap, k] - start, weight[tap, k]
        if in_pairs:
            shares[0, k] = weight[-1, k] * (index[-1, k] - index[0, k])
            offsets[0, k] -= shares[0, k] < 0
    return in_pairs


@compiled
def _mix_loop(
    flat: np.ndarray,
    strides: np.ndarray,
    indices: Arrays,
    weights: Arrays,
    line: np.ndarray,
    columns: Arrays,
    in_pairs: bool,
    out: np.ndarray,
    first: int,
    stop: int,
) -> None:
    """Mix the source's planes and rows into one line, along contiguous memory, and then that line along itself.

    Taps add their difference from the first, so that a constant comes out exactly.
    """
    planes, rows = (indices[0], weights[0], strides[1]), (indices[1], weights[1], strides[2])
    plane, j = divmod(first, out.shape[2])
    channel, i = divmod(plane, out.shape[1])
    for _ in range(first, stop):
        if len(indices[0]) <= 2 and len(indices[1]) <= 2:
            _mix_four_rows(flat, channel * strides[0], _two_taps(planes, i), _two_taps(rows, j), line)
        else:
            _mix_rows(flat, channel * strides[0], planes, rows, i, j, line)
        if in_pairs:
            _mix_pairs(line, columns, out[channel, i, j])
        else:
            _mix_along(line, columns, out[channel, i, j])
        j += 1
        if j == out.shape[2]:
            channel, i, j = (channel, i + 1, 0) if i + 1 < out.shape[1] else (channel + 1, 0, 0)


@inlined
def _two_taps(taps: Any, position: int) -> tuple[int, int, float]:
    """The first tap's offset, the step to the second and its weight."""
    index, weight, stride = taps
    return index[0, position] * stride, (index[-1, position] - index[0, position]) * stride, weight[-1, position]


@inlined
def _mix_four_rows(flat: np.ndarray, origin: int, planes: Any, rows: Any, line: np.ndarray) -> None:
    (plane, plane_step, x), (row, row_step, y), width = planes, rows, len(line) - 2 * LANES
    for k in range(0, width, LANES):
        start = origin + plane + row + k
        value = _mix_two(flat, start, plane_step, x, width - k, line)
        if row_step:
            value = value + y * (_mix_two(flat, start + row_step, plane_step, x, width - k, line) - value)
        store(line, k, value)
        prefetch(flat, start, _AHEAD)
        prefetch(flat, start + plane_step, _AHEAD)


@inlined
def _mix_two(flat: np.ndarray, start: int, step: int, weight: float, count: int, line: np.ndarray) -> Any:
    value = cast(load_vector(flat, start, count), line.dtype)
    return value + weight * (cast(load_vector(flat, start + step, count), line.dtype) - value) if step else value


@inlined
def _mix_rows(flat: np.ndarray, origin: int, planes: Any, rows: Any, i: int, j: int, line: np.ndarray) -> None:
    """Two vectors at a time share the work of finding each pair of a plane and a row."""
    (plane, plane_weight, plane_stride), (row, row_weight, row_stride), width = planes, rows, len(line) - 2 * LANES
    for k in range(0, width, 2 * LANES):
        start = origin + plane[0, i] * plane_stride + row[0, j] * row_stride + k
        left, right = bases = _two_vectors(flat, start, width - k, line)
        for a in range(len(plane)):
            for b in range(len(row)):
                other = origin + plane[a, i] * plane_stride + row[b, j] * row_stride + k
                weight = plane_weight[a, i] * row_weight[b, j]
                if weight != 0 and other != start:
                    values = _two_vectors(flat, other, width - k, line)
                    left, right = left + weight * (values[0] - bases[0]), right + weight * (values[1] - bases[1])
        store(line, k, left)
        store(line, k + LANES, right)


@inlined
def _two_vectors(flat: np.ndarray, start: int, count: int, line: np.ndarray) -> Any:
    prefetch(flat, start, _AHEAD)
    prefetch(flat, start + LANES, _AHEAD)
    left = cast(load_vector(flat, start, count), line.dtype)
    return left, cast(load_vector(flat, start + LANES, count - LANES), line.dtype) if count > LANES else left


@inlined
def _mix_pairs(line: np.ndarray, columns: Arrays, out: np.ndarray) -> None:
    offsets, shares = columns
    for k in range(0, len(out), LANES):
        ((low, high),), share = gather_pairs(line, (0,), offsets, k), load_vector(shares, k)
        store(out, k, select(share == 0, low, select(share < 0, high, low) + share * (high - low)), len(out) - k)


@inlined
def _mix_along(line: np.ndarray, columns: Arrays, out: np.ndarray) -> None:
    offsets, shares = columns
    for k in range(0, len(out), LANES):
        value = base = gather(line, 0, offsets, k)
        for tap in range(1, len(offsets)):
            at = tap * offsets.shape[1] + k
            value = value + load_vector(shares, at) * (gather(line, 0, offsets, at) - base)
        store(out, k, value, len(out) - k)
