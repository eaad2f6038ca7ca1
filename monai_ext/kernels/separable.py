"""Resampling that treats each axis alone: spacing, resizing, zooming. Tables replace all coordinate arithmetic."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from monai_ext.kernels import buffers
from monai_ext.kernels._support.jit import compiled, inner, uint64
from monai_ext.kernels._support.memory import flatten_source
from monai_ext.kernels._support.threads import run_split
from monai_ext.kernels.copying import copied
from monai_ext.kernels.taps import Taps, fill_margins

_SINGLE = Taps(np.zeros((1, 1), np.int64), np.ones((1, 1)))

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
    indices = tuple(np.array(table.voxel, np.uint64, order="C") for table in tables)
    rows = out.shape[0] * out.shape[1] * out.shape[2]
    if all(len(index) == 1 for index in indices):
        target = out.view(np.uint8) if out.dtype == bool else out
        run_split(_pick_loop, (flat, strides, indices, target), rows, out.size, threads)
    else:
        weights = tuple(np.array(table.weight, precision, order="C") for table in tables)
        spans = np.array([[table.voxel.min(), table.voxel.max() + 1] for table in tables])
        run_split(_mix_loop, (flat, strides, indices, weights, spans, out), rows, max(out.size, source.size), threads)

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


@compiled
def _mix_loop(
    flat: np.ndarray,
    strides: np.ndarray,
    indices: Arrays,
    weights: Arrays,
    spans: np.ndarray,
    out: np.ndarray,
    first: int,
    stop: int,
) -> None:
    """Mix source planes into the rows that are needed, those into one row, and that along itself.

    The first two run along contiguous memory and vectorise. Only the last gathers, from the L1 cache and once for
    each output voxel. A mixed row is kept until the plane changes, since neighbouring output rows share it.
    """
    row_start, column_start, width = spans[1, 0], spans[2, 0], spans[2, 1] - spans[2, 0]
    mixed = np.empty((spans[1, 1] - row_start) * width, weights[0].dtype)
    mixed_for = np.full(spans[1, 1] - row_start, -1)
    line = np.empty(spans[2, 1], weights[0].dtype)
    for visit in range(first, stop):
        plane, j = divmod(visit, out.shape[2])
        channel, i = divmod(plane, out.shape[1])
        for tap in range(len(indices[1])):
            row = np.int64(indices[1][tap, j])
            if mixed_for[row - row_start] != plane:
                mixed_for[row - row_start] = plane
                origin = channel * strides[0] + row * strides[2] + column_start
                _mix_rows(flat, origin, strides[1], indices[0], weights[0], i, width, mixed, (row - row_start) * width)
        _mix_rows(mixed, -row_start * width, width, indices[1], weights[1], j, width, line, column_start)
        _mix_along(line, indices[2], weights[2], out[channel, i, j])


@inner
def _mix_rows(
    source: np.ndarray,
    origin: int,
    stride: int,
    index: np.ndarray,
    weight: np.ndarray,
    position: int,
    width: int,
    out: np.ndarray,
    start: int,
) -> None:
    """Here and below, taps add their difference from the first, so that a constant comes out exactly."""
    base, to = uint64(origin + np.int64(index[0, position]) * stride), uint64(start)
    begun, real = False, weight.dtype.type
    for tap in range(1, len(index)):
        share, other = weight[tap, position], uint64(origin + np.int64(index[tap, position]) * stride)
        if share != 0 and begun:
            for k in range(uint64(width)):
                out[to + k] += share * (real(source[other + k]) - real(source[base + k]))
        elif share != 0:
            begun = True
            for k in range(uint64(width)):
                value = real(source[base + k])
                out[to + k] = value + share * (real(source[other + k]) - value)
    if not begun:
        for k in range(uint64(width)):
            out[to + k] = source[base + k]


@inner
def _mix_along(line: np.ndarray, index: np.ndarray, weight: np.ndarray, out: np.ndarray) -> None:
    if len(index) == 1:
        for k in range(uint64(len(out))):
            out[k] = line[index[0, k]]
        return
    for k in range(uint64(len(out))):
        value = line[index[0, k]]
        out[k] = value + weight[1, k] * (line[index[1, k]] - value)
    for tap in range(2, len(index)):
        for k in range(uint64(len(out))):
            out[k] += weight[tap, k] * (line[index[tap, k]] - line[index[0, k]])
