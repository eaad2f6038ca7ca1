"""Visit the output block by block. There is one loop for each mode, so that only those in use are compiled.

A rotated row crosses many source rows and uses a few voxels of each cache line. Taking the same block from `SLAB`
successive planes uses the rest of those lines while they are still cached. Threads share out the visits.
"""

import numpy as np

from monai_ext.kernels._sampling import interpolation
from monai_ext.kernels._sampling.coordinates import BLOCK, BUFFER, locate_block, place_block
from monai_ext.kernels._support.jit import boolean, compiled, inlined
from monai_ext.kernels._support.memory import aligned_zeros

SLAB = 32

Arrays = tuple[np.ndarray, ...]


def make_scratch(grids: int, channel_size: int, fraction_type: type | None) -> Arrays:
    """One thread's buffers. Linear interpolation has the precision of the fractions, and nearest has none."""
    points, shares, offsets, fractions = aligned_zeros(
        ((3, BUFFER), np.float64),
        ((grids, BUFFER), np.float32),
        ((BUFFER,), np.int32 if channel_size < 2**31 else np.int64),
        ((3 if fraction_type else 0, BUFFER), fraction_type or np.float32),
    )
    return points, shares, np.ones(grids, bool), offsets, fractions


def count_visits(planes: int, plane_size: int) -> int:
    return planes * -(-plane_size // BLOCK)


@inlined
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
    (flat, _, strides), (_, shares, filled, offsets, _) = source, scratch
    for visit in range(first, stop):
        plane, start, count = _block_of(visit, out.shape[1], out.shape[2])
        locate_block(route, field, (plane, *divmod(start, width), count, width), strides, boolean(True), scratch)
        for channel in range(len(out)):
            values = out[channel, plane, start : start + count]
            interpolation.read_nearest(flat[channel * strides[0] :], offsets, ahead, values)
            interpolation.blend_fills(route[3], shares, filled, boolean(True), values)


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
    (flat, _, strides), (_, shares, filled, offsets, fractions) = source, scratch
    for visit in range(first, stop):
        plane, start, count = _block_of(visit, out.shape[1], out.shape[2])
        locate_block(route, field, (plane, *divmod(start, width), count, width), strides, boolean(False), scratch)
        for channel in range(len(out)):
            values = out[channel, plane, start : start + count]
            interpolation.read_linear(flat[channel * strides[0] :], strides, offsets, fractions, ahead, values)
            interpolation.blend_fills(route[3], shares, filled, boolean(False), values)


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
    (flat, _, strides), (_, shares, filled, offsets, fractions) = source, scratch
    corners = np.empty(8, np.uint64)
    for n in range(8):
        corners[n] = (n >> 2) * strides[1] + (n >> 1 & 1) * strides[2] + (n & 1)
    for visit in range(first, stop):
        plane, start, count = _block_of(visit, out.shape[1], out.shape[2])
        locate_block(route, field, (plane, *divmod(start, width), count, width), strides, boolean(True), scratch)
        for channel in range(len(out)):
            values = out[channel, plane, start : start + count]
            interpolation.read_vote(flat[channel * strides[0] :], corners, offsets, fractions, ahead, values)
            interpolation.blend_fills(route[3], shares, filled, boolean(True), values)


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
    (flat, shape, strides), (points, shares, filled, _, _) = source, scratch
    for visit in range(first, stop):
        plane, start, count = _block_of(visit, out.shape[1], out.shape[2])
        place_block(route, field, (plane, *divmod(start, width), count, width), boolean(False), scratch)
        for channel in range(len(out)):
            values = out[channel, plane, start : start + count]
            interpolation.read_cubic(flat[channel * strides[0] :], shape, strides, points, ahead, values)
            interpolation.blend_fills(route[3], shares, filled, boolean(False), values)
