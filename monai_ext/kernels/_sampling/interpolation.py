"""Read a source at a block of coordinates that are known to be inside it.

These loops are bound by memory latency. So offsets are computed first, which lets many loads be in flight, and
the loops that load prefetch ``ahead``: the offset at which the blocks soon to come will read.
"""

import numpy as np

from monai_ext.kernels._sampling.coordinates import CHUNK
from monai_ext.kernels._support.instructions import LANES, mix_cells, prefetch
from monai_ext.kernels._support.jit import float32, inner, uint64


@inner
def _as_offset(whole: float) -> np.uint64:
    """AVX2 cannot convert float64 to int64, but adding 2**52 leaves a whole number in the low bits."""
    return np.float64(whole + 2.0**52).view(np.uint64) & uint64(2**52 - 1)


@inner
def locate_nearest(points: np.ndarray, count: int, strides: np.ndarray, offsets: np.ndarray) -> None:
    """The offset of each point's nearest voxel. A tie goes to the even index, as in torch."""
    plane, row = float(strides[1]), float(strides[2])
    for p in range(uint64(count)):
        offsets[p] = _as_offset(np.rint(points[0, p]) * plane + np.rint(points[1, p]) * row + np.rint(points[2, p]))


@inner
def locate_cells(
    points: np.ndarray, count: int, shape: np.ndarray, strides: np.ndarray, offsets: np.ndarray, fractions: np.ndarray
) -> None:
    """The offset of the first of the eight voxels around each point, and how far into that cell the point lies.

    A fraction just below 1 must not round to 1: the voxel with the tiny weight may be the only one that is not 0.
    """
    plane, row = float(strides[1]), float(strides[2])
    most = 1.0 - 2.0**-24 if fractions.itemsize == 4 else 1.0
    last_i, last_j, last_k = max(shape[0] - 2.0, 0.0), max(shape[1] - 2.0, 0.0), max(shape[2] - 2.0, 0.0)
    for p in range(uint64(count)):
        x, y, z = points[0, p], points[1, p], points[2, p]
        i = np.floor(x if x < last_i else last_i)
        j = np.floor(y if y < last_j else last_j)
        k = np.floor(z if z < last_k else last_k)
        fractions[0, p] = most if most < x - i < 1.0 else x - i
        fractions[1, p] = most if most < y - j < 1.0 else y - j
        fractions[2, p] = most if most < z - k < 1.0 else z - k
        offsets[p] = _as_offset(i * plane + j * row + k)


@inner
def read_nearest(source: np.ndarray, offsets: np.ndarray, ahead: int, out: np.ndarray) -> None:
    whole = len(out) - len(out) % LANES
    for start in range(0, whole, LANES):
        for lane in range(LANES):
            out[uint64(start + lane)] = source[offsets[uint64(start + lane)]]
        for lane in range(0, LANES, 4):
            prefetch(source, offsets[uint64(start + lane)], ahead)
    for p in range(uint64(whole), uint64(len(out))):
        out[p] = source[offsets[p]]


@inner
def read_linear(
    source: np.ndarray,
    strides: np.ndarray,
    offsets: np.ndarray,
    fractions: np.ndarray,
    ahead: int,
    out: np.ndarray,
    spare: np.ndarray,
) -> None:
    """The last, partial vector goes through ``spare``. Its unused lanes read stale offsets, which are in bounds."""
    whole = len(out) - len(out) % LANES
    for start in range(0, whole, LANES):
        mix_cells(source, offsets, strides[1], strides[2], fractions, out, start)
        for lane in range(0, LANES, 2):
            prefetch(source, offsets[uint64(start + lane)], ahead)
    if whole < len(out):
        mix_cells(source, offsets, strides[1], strides[2], fractions, spare, whole)
        for p in range(whole, len(out)):
            out[p] = spare[p]


@inner
def read_vote(
    source: np.ndarray, corners: np.ndarray, offsets: np.ndarray, fractions: np.ndarray, ahead: int, out: np.ndarray
) -> None:
    """Choose the class with the largest linear weight in each cell, as would the argmax of interpolated one-hot maps.

    Nearly all cells of a label map hold one class, so that is tested first. A tie goes to the smaller value.
    """
    for p in range(uint64(len(out))):
        first = offsets[p]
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


@inner
def blend_fill(blend: np.ndarray, out: np.ndarray) -> None:
    for start in range(0, len(out), CHUNK):
        if blend[2, start // CHUNK]:
            for p in range(uint64(start), uint64(min(start + CHUNK, len(out)))):
                share, value = blend[0, p], out[p]
                out[p] = share * (value if share > 0.0 else float32(0)) + blend[1, p]


@inner
def put_fill(blend: np.ndarray, out: np.ndarray) -> None:
    """As `blend_fill` for a sharp edge. Other voxels are not touched, so labels of any size stay exact."""
    for start in range(0, len(out), CHUNK):
        if blend[2, start // CHUNK]:
            for p in range(uint64(start), uint64(min(start + CHUNK, len(out)))):
                if blend[0, p] == 0.0:
                    out[p] = blend[1, p]
