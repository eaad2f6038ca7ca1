"""Read a source at a block of coordinates that are known to be inside it.

These loops are bound by memory latency. So offsets are computed first, which lets many loads be in flight, and
the loops that load prefetch ``ahead``: the offset at which the blocks soon to come will read.
"""

from typing import Any

import numpy as np

from monai_ext.kernels._support.instructions import prefetch
from monai_ext.kernels._support.jit import float32, inlined, inner, uint64
from monai_ext.kernels._support.vectors import LANES, cast, every, gather, gather_pairs, load_vector, select, store


@inlined
def read_nearest(source: np.ndarray, offsets: np.ndarray, ahead: int, out: np.ndarray) -> None:
    """Here and below, the unused lanes of the last vector read stale offsets, which are in bounds."""
    for start in range(0, len(out), LANES):
        store(out, start, gather(source, 0, offsets, start), len(out) - start)
        for lane in range(0, LANES, 4):
            prefetch(source, offsets[uint64(start + lane)], ahead)


@inlined
def read_linear(
    source: np.ndarray, strides: np.ndarray, offsets: np.ndarray, fractions: np.ndarray, ahead: int, out: np.ndarray
) -> None:
    """The arithmetic has the precision of ``fractions``. Where the source is 2D, its rows have no stride."""
    plane, row, real = strides[1], strides[2], fractions.dtype
    for start in range(0, len(out), LANES):
        x, y, z = load_vector(fractions[0], start), load_vector(fractions[1], start), load_vector(fractions[2], start)
        if row:
            a, b, c, d = gather_pairs(source, (0, row, plane, plane + row), offsets, start)
            near = _between(_along(a, z, real), _along(b, z, real), y)
            far = _between(_along(c, z, real), _along(d, z, real), y)
        else:
            a, c = gather_pairs(source, (0, plane), offsets, start)
            near, far = _along(a, z, real), _along(c, z, real)
        store(out, start, _between(near, far, x), len(out) - start)
        for lane in range(0, LANES, 2):
            prefetch(source, offsets[uint64(start + lane)], ahead)


@inlined
def _along(pair: Any, fraction: Any, real: Any) -> Any:
    return _between(cast(pair[0], real), cast(pair[1], real), fraction)


@inlined
def _between(low: Any, high: Any, fraction: Any) -> Any:
    """This form returns a constant exactly: a mask's 1 does not become 0.99999994.

    At a fraction of 1 it would lose a small ``high``, which is then taken as it is.
    """
    return select(fraction == 1, high, low + fraction * (high - low))


@inner
def read_vote(
    source: np.ndarray, corners: np.ndarray, offsets: np.ndarray, fractions: np.ndarray, ahead: int, out: np.ndarray
) -> None:
    """Choose the class with the largest linear weight in each cell, as would the argmax of interpolated one-hot maps.

    Nearly all cells of a label map hold one class, so that is tested first. A tie goes to the smaller value.
    """
    for p in range(uint64(len(out))):
        first = uint64(offsets[p])
        prefetch(source, first, ahead)
        best, mixed = source[first], False
        for corner in range(1, 8):
            mixed |= source[first + corners[corner]] != best
        if mixed:
            x, y, z, most = fractions[0, p], fractions[1, p], fractions[2, p], 0.0
            for corner in range(8):
                value, votes = source[first + corners[corner]], 0.0
                for n in range(8):
                    if source[first + corners[n]] == value:
                        votes += (x if n & 4 else 1 - x) * (y if n & 2 else 1 - y) * (z if n & 1 else 1 - z)
                if votes > most or (votes == most and value < best):
                    best, most = value, votes
        out[p] = best


@inner
def read_cubic(
    source: np.ndarray, shape: np.ndarray, strides: np.ndarray, points: np.ndarray, ahead: int, out: np.ndarray
) -> None:
    """Catmull-Rom over 4×4×4 voxels. It passes through the samples, so it needs no filtering of the whole source."""
    for p in range(uint64(len(out))):
        planes, plane_weights = _cubic_taps(points[0, p], shape[0], strides[1])
        rows, row_weights = _cubic_taps(points[1, p], shape[1], strides[2])
        (k0, k1, k2, k3), (w0, w1, w2, w3) = _cubic_taps(points[2, p], shape[2], strides[3])
        prefetch(source, planes[3] + rows[3] + k1, ahead)
        s0 = s1 = s2 = s3 = float32(0)
        for i in range(4):
            for j in range(4):
                row, weight = planes[i] + rows[j], plane_weights[i] * row_weights[j]
                s0 += weight * float32(source[row + k0])
                s1 += weight * float32(source[row + k1])
                s2 += weight * float32(source[row + k2])
                s3 += weight * float32(source[row + k3])
        out[p] = w0 * s0 + w1 * s1 + w2 * s2 + w3 * s3


@inner
def _cubic_taps(point: float, size: int, stride: int) -> tuple[tuple[int, ...], tuple[float, ...]]:
    index = int(point)
    t, half, last = float32(point - index), float32(0.5), size - 1
    u = float32(1) - t
    before, after = -half * t * u * u, -half * t * t * u
    offsets = (
        uint64(max(index - 1, 0) * stride),
        uint64(index * stride),
        uint64(min(index + 1, last) * stride),
        uint64(min(index + 2, last) * stride),
    )
    return offsets, (before, u - before - before + after, t - after - after + before, after)


@inlined
def blend_fills(fills: np.ndarray, shares: np.ndarray, filled: np.ndarray, sharp: bool, out: np.ndarray) -> None:
    """From the source back to the output. A voxel with no fill is not touched, so labels of any size stay exact."""
    for grid in range(len(fills) - 1, -1, -1):
        for start in range(0, len(out) if filled[grid] else 0, LANES):
            share = load_vector(shares[grid], start)
            if not every(share == 1):
                value = load_vector(out, start, len(out) - start)
                if not sharp:
                    value = select(
                        share == 1,
                        value,
                        cast(share * cast(value, shares.dtype) + (1 - share) * fills[grid], out.dtype),
                    )
                store(out, start, select(share == 0, fills[grid], value), len(out) - start)
