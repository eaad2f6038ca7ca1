"""Visit the output block by block. There is one loop for each mode, so that only those in use are compiled.

A rotated row crosses many source rows and uses a few voxels of each cache line. Taking the same block from `SLAB`
successive planes uses the rest of those lines while they are still cached. Threads share out the visits.
"""

import numpy as np

from monai_ext.kernels._sampling import interpolation
from monai_ext.kernels._sampling.coordinates import BLOCK, BUFFER, place_block
from monai_ext.kernels._support.jit import boolean, compiled, inner

SLAB = 32

Arrays = tuple[np.ndarray, ...]


def make_scratch(precise: bool) -> Arrays:
    """One thread's buffers. Linear interpolation takes its precision from that of the fractions."""
    points, blend = np.empty((2, 3, BUFFER))
    fractions = np.zeros((3, BUFFER), np.float64 if precise else np.float32)
    return points, blend, np.zeros(BLOCK, np.uint64), fractions, np.empty(BLOCK, np.float32)


def count_visits(planes: int, plane_size: int) -> int:
    return planes * -(-plane_size // BLOCK)


@inner
def _block_of(visit: int, planes: int, plane_size: int) -> tuple[int, int, int]:
    """The plane, the start within it and the number of voxels."""
    slab, rest = divmod(visit, SLAB * -(-plane_size // BLOCK))
    block, plane = divmod(rest, min(SLAB, planes - slab * SLAB))
    return slab * SLAB + plane, block * BLOCK, min(BLOCK, plane_size - block * BLOCK)


@compiled
def nearest_loop(
    source: Arrays,
    route: Arrays,
    field: Arrays,
    width: int,
    ahead: int,
    out: np.ndarray,
    scratch: Arrays,
    first: int,
    stop: int,
) -> None:
    (flat, _, strides), (points, blend, offsets, _, _) = source, scratch
    for visit in range(first, stop):
        plane, start, count = _block_of(visit, out.shape[1], out.shape[2])
        filled = place_block(route, field, plane, start, count, width, boolean(True), points, blend)
        interpolation.locate_nearest(points, count, strides, offsets)
        for channel in range(len(out)):
            values = out[channel, plane, start : start + count]
            interpolation.read_nearest(flat[channel * strides[0] :], offsets, ahead, values)
            if filled:
                interpolation.put_fill(blend, values)


@compiled
def linear_loop(
    source: Arrays,
    route: Arrays,
    field: Arrays,
    width: int,
    ahead: int,
    out: np.ndarray,
    scratch: Arrays,
    first: int,
    stop: int,
) -> None:
    (flat, shape, strides), (points, blend, offsets, fractions, spare) = source, scratch
    for visit in range(first, stop):
        plane, start, count = _block_of(visit, out.shape[1], out.shape[2])
        filled = place_block(route, field, plane, start, count, width, boolean(False), points, blend)
        interpolation.locate_cells(points, count, shape, strides, offsets, fractions)
        for channel in range(len(out)):
            values = out[channel, plane, start : start + count]
            interpolation.read_linear(flat[channel * strides[0] :], strides, offsets, fractions, ahead, values, spare)
            if filled:
                interpolation.blend_fill(blend, values)


@compiled
def vote_loop(
    source: Arrays,
    route: Arrays,
    field: Arrays,
    width: int,
    ahead: int,
    out: np.ndarray,
    scratch: Arrays,
    first: int,
    stop: int,
) -> None:
    (flat, shape, strides), (points, blend, offsets, fractions, _) = source, scratch
    corners = np.empty(8, np.uint64)
    for n in range(8):
        corners[n] = (n >> 2) * strides[1] + (n >> 1 & 1) * strides[2] + (n & 1)
    for visit in range(first, stop):
        plane, start, count = _block_of(visit, out.shape[1], out.shape[2])
        filled = place_block(route, field, plane, start, count, width, boolean(True), points, blend)
        interpolation.locate_cells(points, count, shape, strides, offsets, fractions)
        for channel in range(len(out)):
            values = out[channel, plane, start : start + count]
            interpolation.read_vote(flat[channel * strides[0] :], corners, offsets, fractions, ahead, values)
            if filled:
                interpolation.put_fill(blend, values)


@compiled
def cubic_loop(
    source: Arrays,
    route: Arrays,
    field: Arrays,
    width: int,
    ahead: int,
    out: np.ndarray,
    scratch: Arrays,
    first: int,
    stop: int,
) -> None:
    (flat, shape, strides), (points, blend, _, _, _) = source, scratch
    for visit in range(first, stop):
        plane, start, count = _block_of(visit, out.shape[1], out.shape[2])
        filled = place_block(route, field, plane, start, count, width, boolean(False), points, blend)
        for channel in range(len(out)):
            values = out[channel, plane, start : start + count]
            interpolation.read_cubic(flat[channel * strides[0] :], shape, strides, points, ahead, values)
            if filled:
                interpolation.blend_fill(blend, values)
