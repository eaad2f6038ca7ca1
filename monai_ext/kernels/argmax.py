"""The best class of each voxel, on the scores' own grid or on one that they would be interpolated onto.

If the eight corners of a cell have the same argmax, so has every point inside it. Only the other cells, which lie along
the borders of organs, need their scores interpolated.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from monai_ext.kernels._support.jit import compiled, float32, inlined, inner, uint64
from monai_ext.kernels._support.memory import flatten_view
from monai_ext.kernels._support.threads import run_split
from monai_ext.kernels._support.vector_code import LANES
from monai_ext.kernels._support.vectors import every, load_vector, select, store

_ROUNDING = 4e-6  # More than two sums of eight products can be off in float32, as a share of the largest score.

Activation = Callable[[np.ndarray, tuple[np.ndarray, ...]], np.ndarray]
"""Maps a (voxels, classes) table and those voxels' indices to the values to interpolate. It must keep each argmax."""


class Lookup(NamedTuple):
    """Output voxel (i, j, k) reads the scores at ``tables[0][:, i] + tables[1][:, j] + tables[2][:, k]``.

    That point is clamped to ``box``. At or beyond ``reach`` it has no scores, and so is class 0. ``box`` and ``reach``
    each have a row of lowest and a row of highest coordinates.
    """

    tables: Sequence[np.ndarray]
    box: np.ndarray
    reach: np.ndarray


def label_type(classes: int) -> np.dtype:
    return np.dtype(np.uint8 if classes <= 256 else np.int32)


def argmax(scores: np.ndarray, threads: int = 1) -> np.ndarray:
    """The first best class of a float32 (C, I, J, K) array. Raises `FloatingPointError` unless all are finite."""
    if scores.strides[3] != scores.itemsize:
        scores = np.ascontiguousarray(scores)
    labels, faults = np.empty(scores.shape[1:], label_type(len(scores))), np.zeros(scores.shape[1], bool)
    run_split(_argmax_loop, (*flatten_view(scores), len(scores), labels, faults), len(labels), scores.size, threads)
    if faults.any():
        raise FloatingPointError("the scores are not finite")
    return labels


def paint_argmax(
    out: np.ndarray,
    lookup: Lookup,
    scores: np.ndarray,
    corner: Sequence[int],
    activation: Activation | None = None,
    threads: int = 1,
) -> None:
    """Fill in the voxels of ``out`` that read from this block of the scores, whose first voxel is at ``corner``."""
    block = np.array([corner, np.add(corner, scores.shape[1:]) - 1], np.float64)
    labels, spans = argmax(scores, threads), _spans(lookup, block)
    if spans is None:
        return
    mixed, slots, where = _mixed_cells(labels)
    table = np.empty((len(where[0]), len(scores)), np.float32)
    flat, origin, strides = flatten_view(scores)
    places = origin + sum(index * stride for index, stride in zip(where, strides[1:], strict=True))
    run_split(_gather_loop, (flat, places, strides[0], table), len(table), table.size, threads)
    table = activation(table, where) if activation else table
    limits = np.concatenate([lookup.box, lookup.reach, block])
    cell_labels = np.where(mixed, np.int32(-1), labels).astype(np.int32, copy=False).reshape(-1)
    slack = np.float32(_ROUNDING * max(table.max(initial=0), -table.min(initial=0)))
    arguments = (tuple(lookup.tables), limits, spans, cell_labels, slots, np.ascontiguousarray(table), slack, out)
    run_split(_paint_loop, arguments, spans[0, 1] - spans[0, 0], np.diff(spans).prod(), threads)


def _spans(lookup: Lookup, block: np.ndarray) -> np.ndarray | None:
    """The start and stop along each axis of the output, outside which no voxel reads from the block."""
    least, most = (np.array([end(table, axis=1) for table in lookup.tables]) for end in (np.min, np.max))
    low, high = lookup.box[:, :, None]
    spans = []
    for axis, table in enumerate(lookup.tables):
        first, last = (table + np.delete(ends, axis, 0).sum(axis=0)[:, None] for ends in (least, most))
        starts_in_time = (first - 1e-6).clip(low, high) <= block[1][:, None]
        found = np.flatnonzero((starts_in_time & ((last + 1e-6).clip(low, high) >= block[0][:, None])).all(axis=0))
        if not found.size:
            return None
        spans.append((found[0], found[-1] + 1))
    return np.array(spans)


def _mixed_cells(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, tuple[np.ndarray, ...]]:
    """Find the cells whose corners differ in label, each indexed by its first corner.

    Returns a mask of those cells, each of their corners' row in the table of scores, and those corners' indices.
    """
    wider, mixed = np.pad(labels, (0, 1), "edge"), np.zeros(labels.shape, bool)
    for shift in list(itertools.product((0, 1), repeat=3))[1:]:
        mixed |= labels != wider[tuple(slice(at, at + size) for at, size in zip(shift, labels.shape, strict=True))]
    corners = mixed.copy()
    for axis in range(3):
        planes = corners.swapaxes(0, axis)
        planes[1:] |= planes[:-1].copy(order="K")
    found, slots = np.flatnonzero(corners), np.empty(labels.shape, np.int32)
    slots.reshape(-1)[found] = np.arange(len(found))
    return mixed, slots, np.unravel_index(found, labels.shape)


@compiled
def _argmax_loop(
    flat: np.ndarray,
    origin: int,
    strides: np.ndarray,
    classes: int,
    out: np.ndarray,
    faults: np.ndarray,
    first: int,
    stop: int,
) -> None:
    """Read one plane of one class at a time, since the CPU prefetches only a few streams of memory at once."""
    width = uint64(out.shape[2])
    best = np.empty(out.shape[1:], np.float32)
    for i in range(first, stop):
        best[:], bad = -np.inf, 0
        for number in range(classes):
            label = out.dtype.type(number)
            for j in range(out.shape[1]):
                at = uint64(origin + number * strides[0] + i * strides[1] + j * strides[2])
                for k in range(width):
                    value, before = flat[at + k], best[j, k]
                    bad |= not abs(value) < float32(np.inf)
                    best[j, k] = value if value > before else before
                    out[i, j, k] = label if value > before else out[i, j, k]
        faults[i] = bad


@compiled
def _gather_loop(flat: np.ndarray, places: np.ndarray, stride: int, table: np.ndarray, first: int, stop: int) -> None:
    for start in range(first, stop, 256):
        for number in range(table.shape[1]):
            for slot in range(start, min(start + 256, stop)):
                table[slot, number] = flat[uint64(places[slot] + number * stride)]


@compiled
def _paint_loop(
    tables: tuple[np.ndarray, ...],
    limits: np.ndarray,
    spans: np.ndarray,
    cell_labels: np.ndarray,
    slots: np.ndarray,
    table: np.ndarray,
    slack: float,
    out: np.ndarray,
    first: int,
    stop: int,
) -> None:
    planes, rows, columns = tables
    start, count = spans[2, 0], spans[2, 1] - spans[2, 0]
    points, cells, rough = (
        np.empty((3, count)),
        np.empty(count, np.int32),
        np.zeros(table.shape[1] + 2 * LANES, np.float32),
    )
    scratch = np.empty(8, np.int32), np.empty(8), rough, rough[-LANES:]
    for i in range(spans[0, 0] + first, spans[0, 0] + stop):
        for j in range(spans[1, 0], spans[1, 1]):
            for axis in range(3):
                _place(planes[axis, i] + rows[axis, j], columns[axis, start:], limits[:, axis], points[axis])
            _find_cells(points, slots.shape[1], slots.shape[2], cells)
            _paint_row(points, cells, cell_labels, slots, table, slack, scratch, out[i, j, start:])


@inner
def _find_cells(points: np.ndarray, height: int, width: int, out: np.ndarray) -> None:
    """The flat index of each point's cell, or -1. This is a separate loop so that it vectorises."""
    for k in range(uint64(len(out))):
        x, y, z = points[0, k], points[1, k], points[2, k]
        cell = (np.floor(x) * height + np.floor(y)) * width + np.floor(z)
        out[k] = np.int32(cell if (x >= 0) & (y >= 0) & (z >= 0) else -1.0)


@inner
def _paint_row(
    points: np.ndarray,
    cells: np.ndarray,
    cell_labels: np.ndarray,
    slots: np.ndarray,
    table: np.ndarray,
    slack: float,
    scratch: tuple,
    out: np.ndarray,
) -> None:
    for k in range(uint64(len(cells))):
        if cells[k] >= 0:
            label = np.int64(cell_labels[uint64(cells[k])])
            if label < 0:
                label = _best_at(points[0, k], points[1, k], points[2, k], slots, table, slack, scratch)
            out[k] = label


@inner
def _place(base: float, along: np.ndarray, limits: np.ndarray, out: np.ndarray) -> None:
    """Coordinates within the block, or -1 for a point that does not read from the block."""
    low, high, nearest, farthest, first, last = limits[0], limits[1], limits[2], limits[3], limits[4], limits[5]
    for k in range(uint64(len(out))):
        point = base + along[k]
        inside = min(max(point, low), high)
        counts = (point > nearest) & (point < farthest) & (inside >= first) & (inside <= last)
        out[k] = inside - first if counts else -1.0


@inlined
def _best_at(x: float, y: float, z: float, slots: np.ndarray, table: np.ndarray, slack: float, scratch: tuple) -> int:
    """A pass in float32 finds the classes that come within ``slack`` of the best.

    Those are interpolated in float64 and compared in float32, so that ties fall as in MONAI.
    """
    (rows, weights, rough, lanes), classes = scratch, table.shape[1]
    i, j, k = int(x), int(y), int(z)
    for corner in range(8):
        di, dj, dk = corner >> 2, corner >> 1 & 1, corner & 1
        weights[corner] = (x - i if di else i + 1 - x) * (y - j if dj else j + 1 - y) * (z - k if dk else k + 1 - z)
        is_read = weights[corner] > 0  # Only then does the corner lie in the block.
        rows[corner] = slots[uint64(i + di * is_read), uint64(j + dj * is_read), uint64(k + dk * is_read)]
    last = max(classes - LANES, 0)  # The last vector overlaps the one before it.
    highest = _interpolated(table, rows, weights, last)
    store(rough, last, highest)
    for first in range(0, last, LANES):
        sums = _interpolated(table, rows, weights, first)
        store(rough, first, sums)
        highest = select(sums > highest, sums, highest)
    store(lanes, 0, highest)
    least = lanes[0]
    for lane in range(1, min(classes, LANES)):
        least = max(least, lanes[uint64(lane)])
    label, best, least = 0, float32(-np.inf), least - slack
    for first in range(0, classes, LANES):
        if not every(load_vector(rough, first) < least):
            for number in range(first, min(first + LANES, classes)):
                if rough[uint64(number)] >= least:
                    score = _exact(table, rows, weights, number)
                    if score > best:
                        label, best = number, score
    return label


@inlined
def _interpolated(table: np.ndarray, rows: np.ndarray, weights: np.ndarray, first: int) -> Any:
    classes = table.shape[1]
    sums = load_vector(table, rows[0] * classes + first, classes) * float32(weights[0])
    for corner in range(1, 8):
        sums = sums + load_vector(table, rows[corner] * classes + first, classes) * float32(weights[corner])
    return sums


@inlined
def _exact(table: np.ndarray, rows: np.ndarray, weights: np.ndarray, number: int) -> float:
    total = 0.0
    for corner in range(8):
        total += weights[corner] * table[uint64(rows[corner]), uint64(number)]
    return float32(total)
