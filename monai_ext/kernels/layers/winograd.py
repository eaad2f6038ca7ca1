"""Convolution by Winograd's method.

A 3×3 kernel makes a tile of 4×4 outputs from 6×6 inputs. After a transform of both, that takes 36 products for each
pair of channels, in place of 144. A kernel's planes are added up as further channels are.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from monai_ext.kernels import buffers
from monai_ext.kernels._support.jit import compiled, float32, inlined, inner
from monai_ext.kernels._support.products import COLUMNS, ROWS, multiply_blocks
from monai_ext.kernels._support.threads import run_split
from monai_ext.kernels._support.vector_code import LANES
from monai_ext.kernels._support.vectors import load_vector, store
from monai_ext.kernels.layers.convolution import Kernel

# The polynomials are evaluated at 0, ±A, ±B and infinity. These round less than the usual 1 and 2.
_A, _B = math.sqrt(0.5), math.sqrt(2)
_POINTS = np.array([0, _A, -_A, _B, -_B])
_OF_LINES = np.vstack([[p ** np.arange(3) / np.prod(p - _POINTS[p != _POINTS]) for p in _POINTS], [0, 0, 1]])
_OF_KERNELS = np.kron(_OF_LINES, _OF_LINES).astype(np.float32)

_TILES_AT_ONCE = 96  # Enough to hide the reading of weights that do not fit the cache.
_PLANES_AT_ONCE = 12
_FEWEST_VOXELS = 800  # Below this, transforming the weights takes longer than it saves.


def suits(source: np.ndarray, kernel: Kernel, stride: Sequence[int]) -> bool:
    is_large = source[..., 0].size >= _FEWEST_VOXELS
    return is_large and kernel.size[1:] == (3, 3) and max(stride) == 1 and source.shape[3] % LANES == 0


def convolve_by_tiles(sources: Sequence[np.ndarray], kernel: Kernel, threads: int = 1) -> np.ndarray:
    """Convolve one source, or two as if joined along their channels, with zeros around them and without a bias."""
    first, second = (*sources, sources[0][..., :0])[:2]
    (depth, height, width, _), inputs = first.shape, first.shape[3] + second.shape[3]
    taps, outputs, tiles = kernel.size[0], len(kernel.bias), -(-height // 4) * -(-width // 4)
    # Transformed weights take four times the memory, so they are made anew each time.
    plain = kernel.weights.reshape(len(kernel.weights), 9, -1)
    weights = buffers.empty((len(plain), 36, plain.shape[2]), np.float32)
    run_split(_weights_loop, (plain, _OF_KERNELS, weights), len(plain), plain.size, threads)
    planes = -(-depth // -(-depth // _PLANES_AT_ONCE))
    band = min(_TILES_AT_ONCE // planes, tiles)
    # An odd count of vectors, or the 36 places of a tile would compete for one set of the cache.
    rows = (-(-planes * band // ROWS) * ROWS + (taps - 1) * band) | 1
    place = (inputs // LANES * rows | 1) * LANES
    offsets = (np.arange(taps)[:, None] * band + np.arange(inputs // LANES) * rows).ravel() * LANES
    out = buffers.empty((depth, height, width, outputs), np.float32)

    def share(start: int, stop: int) -> None:
        spectra, sums = (buffers.empty([36 * size], np.float32) for size in (place, rows * COLUMNS))
        spectra.fill(0)  # Rows that fill up a block are multiplied too, and denormal leftovers would be slow.
        scratch = spectra, sums, np.empty(36 * LANES, np.float32)
        _convolve_loop(first, second, weights.ravel(), out, *scratch, offsets, taps, planes, band, rows, start, stop)

    run_split(share, (), -(-depth // planes) * -(-tiles // band), out.size, threads)
    return out


@compiled
def _weights_loop(plain: np.ndarray, matrix: np.ndarray, out: np.ndarray, start: int, stop: int) -> None:
    length = plain.shape[2]
    for block in range(start, stop):
        for first in range(0, length, LANES * COLUMNS):
            for point in range(36):
                for at in range(first, first + LANES * COLUMNS, LANES):
                    total = load_vector(plain, block * 9 * length + at) * matrix[point, 0]
                    for tap in range(1, 9):
                        total = total + load_vector(plain, (block * 9 + tap) * length + at) * matrix[point, tap]
                    store(out, (block * 36 + point) * length + at, total)


@compiled
def _convolve_loop(
    first: np.ndarray,
    second: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
    spectra: np.ndarray,
    sums: np.ndarray,
    square: np.ndarray,
    offsets: np.ndarray,
    taps: int,
    planes: int,
    band: int,
    rows: int,
    start: int,
    stop: int,
) -> None:
    """A unit is a band of tiles through several planes, so a transformed plane serves all three of a kernel's."""
    across, blocks, place = (out.shape[2] + 3) // 4, out.shape[3] // COLUMNS, len(spectra) // 36
    tiles = (out.shape[1] + 3) // 4 * across
    bands = (tiles + band - 1) // band
    for unit in range(start, stop):
        front, tile = unit // bands * planes, unit % bands * band
        depth, count = min(planes, out.shape[0] - front), min(band, tiles - tile)
        for plane in range(depth + taps - 1):
            for own in range(count):
                corner = front + plane - taps // 2, (tile + own) // across * 4 - 1, (tile + own) % across * 4 - 1
                to = (plane * band + own) * LANES
                _transform_tile(first, corner, square, spectra, to, rows * LANES, place)
                _transform_tile(second, corner, square, spectra, to + first.shape[3] * rows, rows * LANES, place)
        for block in range(blocks):
            for point in range(36):
                at = (block * 36 + point) * len(offsets) * LANES * COLUMNS
                for row in range(0, depth * band, ROWS):
                    to = (row * 36 + point) * COLUMNS
                    multiply_blocks(spectra, point * place + row * LANES, offsets, weights, at, sums, to, 36 * COLUMNS)
            for plane in range(depth):
                for own in range(count):
                    corner = front + plane, (tile + own) // across * 4, (tile + own) % across * 4
                    _restore_tile(sums, (plane * band + own) * 36 * COLUMNS, square, out, corner, block * COLUMNS)


@inner
def _transform_tile(
    source: np.ndarray, corner: tuple, square: np.ndarray, spectra: np.ndarray, to: int, step: int, place: int
) -> None:
    """Outside the map it reads the nearest voxel and multiplies that by 0, which needs no branch."""
    (depth, height, width, channels), (z, y, x) = source.shape, corner
    plane = min(max(z, 0), depth - 1) * height
    for block in range(channels // LANES):
        for i in range(6):
            line = (plane + min(max(y + i, 0), height - 1)) * width * channels + block * LANES
            inside = (z >= 0) & (z < depth) & (y + i >= 0) & (y + i < height)
            spectrum = _transformed(
                _voxel(source, line, x, inside),
                _voxel(source, line, x + 1, inside),
                _voxel(source, line, x + 2, inside),
                _voxel(source, line, x + 3, inside),
                _voxel(source, line, x + 4, inside),
                _voxel(source, line, x + 5, inside),
            )
            _store_six(square, i * LANES, 6 * LANES, spectrum)
        for j in range(6):
            d0, d1, d2, d3, d4, d5 = _load_six(square, j * 6 * LANES, LANES)
            _store_six(spectra, to + block * step + j * place, 6 * place, _transformed(d0, d1, d2, d3, d4, d5))


@inner
def _restore_tile(sums: np.ndarray, at: int, square: np.ndarray, out: np.ndarray, corner: tuple, channel: int) -> None:
    (_, height, width, channels), (z, y, x) = out.shape, corner
    for half in range(0, COLUMNS, LANES):
        for j in range(6):
            column = _restored(_load_six(sums, at + j * COLUMNS + half, 6 * COLUMNS))
            for i in range(4):
                store(square, (i * 6 + j) * LANES, column[i])
        for i in range(min(4, height - y)):
            line = _restored(_load_six(square, i * 6 * LANES, LANES))
            for j in range(4):
                if x + j < width:
                    store(out, ((z * height + y + i) * width + x + j) * channels + channel + half, line[j])


@inlined
def _voxel(source: np.ndarray, line: int, x: int, inside: bool) -> Any:
    width, channels = source.shape[2:]
    return load_vector(source, line + min(max(x, 0), width - 1) * channels) * float32(inside & (x >= 0) & (x < width))


@inlined
def _transformed(d0: Any, d1: Any, d2: Any, d3: Any, d4: Any, d5: Any) -> tuple:
    even_a, odd_a, even_b, odd_b = d4 - d2 * 2, (d3 - d1 * 2) * _A, d4 - d2 * 0.5, (d3 - d1 * 0.5) * _B
    return d0 - d2 * 2.5 + d4, even_a + odd_a, even_a - odd_a, even_b + odd_b, even_b - odd_b, d1 - d3 * 2.5 + d5


@inlined
def _restored(sums: tuple) -> tuple:
    m0, m1, m2, m3, m4, m5 = sums
    even_a, odd_a, even_b, odd_b = m1 + m2, (m1 - m2) * _A, m3 + m4, (m3 - m4) * _B
    return m0 + even_a + even_b, odd_a + odd_b, even_a * 0.5 + even_b * 2, odd_a * 0.5 + odd_b * 2 + m5


@inlined
def _load_six(array: np.ndarray, at: int, step: int) -> tuple:
    near = load_vector(array, at), load_vector(array, at + step), load_vector(array, at + 2 * step)
    far = load_vector(array, at + 3 * step), load_vector(array, at + 4 * step), load_vector(array, at + 5 * step)
    return near + far


@inlined
def _store_six(array: np.ndarray, at: int, step: int, vectors: tuple) -> None:
    for n in range(6):
        store(array, at + n * step, vectors[n])
