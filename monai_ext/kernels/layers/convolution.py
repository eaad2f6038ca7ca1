"""Any convolution, as the product of its weights with each voxel's neighbourhood."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from monai_ext.kernels import buffers
from monai_ext.kernels._support.jit import compiled, float32, inlined, inner, uint64
from monai_ext.kernels._support.products import COLUMNS, ROWS, multiply_blocks
from monai_ext.kernels._support.threads import run_split
from monai_ext.kernels._support.vector_code import LANES
from monai_ext.kernels._support.vectors import gather, load_vector, store

_VOXELS_AT_ONCE = 96  # Enough to hide the reading of weights that do not fit the cache.
_BLOCK = (_VOXELS_AT_ONCE + 1) * LANES  # An odd count of vectors, or the blocks would compete for one set of the cache.
_ONES = (1, 1, 1)


class Kernel(NamedTuple):
    weights: np.ndarray
    """Of shape (blocks of outputs, inputs of a neighbourhood, `COLUMNS`). The inputs go by row, column and plane."""
    bias: np.ndarray
    size: tuple[int, ...]

    @classmethod
    def of(cls, weights: np.ndarray, bias: np.ndarray | None = None) -> "Kernel":
        """From torch's (outputs, inputs, planes, rows, columns). Outputs that fill up a block are 0."""
        (outputs, _, *size), inputs = weights.shape, weights[0].size
        blocks = np.pad(weights, [(0, -outputs % COLUMNS), *[(0, 0)] * 4]).reshape(-1, COLUMNS, *weights.shape[1:])
        arranged = buffers.empty((len(blocks), inputs + -inputs % LANES, COLUMNS), np.float32)
        arranged[:, inputs:] = 0
        for own, block in zip(arranged, blocks, strict=True):
            own[:inputs] = block.transpose(3, 4, 2, 1, 0).reshape(inputs, COLUMNS)
        biases = np.zeros(len(blocks) * COLUMNS, np.float32)
        biases[:outputs] = 0 if bias is None else bias
        return cls(arranged, biases, tuple(size))


def convolve(source: np.ndarray, kernel: Kernel, stride: Sequence[int], threads: int = 1) -> np.ndarray:
    """With the zeros around it that keep its size at a stride of 1."""
    shape = [-(-length // step) for length, step in zip(source.shape, stride, strict=False)]
    out = buffers.empty((*shape, len(kernel.bias)), np.float32)
    _run(source, kernel, stride, out, np.arange(0, out.shape[3], COLUMNS), threads)
    return out


def enlarge(source: np.ndarray, kernel: Kernel, factors: Sequence[int], threads: int = 1) -> np.ndarray:
    """A transposed convolution that is as large as its stride: one of 1×1×1 with outputs for each new voxel in turn."""
    channels = len(kernel.bias) // math.prod(factors)
    out = buffers.empty((*np.multiply(source.shape[:3], factors), channels), np.float32)
    corners = np.indices(factors).reshape(3, -1).T @ out.strides[:3] // out.itemsize
    places = np.add.outer(corners, np.arange(0, channels, COLUMNS)).ravel()
    _run(source, kernel, _ONES, out[:: factors[0], :: factors[1], :: factors[2]], places, threads, out)
    return out


def project(source: np.ndarray, kernel: Kernel, out: np.ndarray, threads: int = 1) -> None:
    """A convolution of 1×1×1 into a C-ordered array that has its channels first, and any number of them."""
    _run(source, kernel, _ONES, np.moveaxis(out, 0, 3), np.arange(0, len(out), COLUMNS) * out[0].size, threads, out)


def _run(
    source: np.ndarray,
    kernel: Kernel,
    stride: Sequence[int],
    view: np.ndarray,
    places: np.ndarray,
    threads: int,
    whole: np.ndarray | None = None,
) -> None:
    """A voxel's outputs go to its place in the ``view`` of the ``whole``, plus each block's own of the ``places``."""
    offsets, voxels = np.arange(kernel.weights.shape[1] // LANES) * _BLOCK, math.prod(view.shape[:3])
    layout = np.array([[*kernel.size, 0], [*stride, 0], view.shape, np.floor_divide(view.strides, view.itemsize)])
    rows, columns, planes, channels = np.indices((*kernel.size[1:], kernel.size[0], source.shape[3])).reshape(4, -1)
    taps = ((planes * source.shape[1] + rows) * source.shape[2] + columns) * source.shape[3] + channels
    taps = np.pad(taps, (0, -len(taps) % LANES))  # Those that fill up a block have weights of 0.
    arrays = source, taps, kernel.weights.ravel(), kernel.bias, (view if whole is None else whole).reshape(-1)

    def share(start: int, stop: int) -> None:
        near, sums = (buffers.empty([size], np.float32) for size in (len(offsets) * _BLOCK, _VOXELS_AT_ONCE * COLUMNS))
        near.fill(0)
        _convolve_loop(*arrays, near, sums, np.empty(_VOXELS_AT_ONCE, np.int64), offsets, places, layout, start, stop)

    run_split(share, (), -(-voxels // _VOXELS_AT_ONCE), voxels * kernel.weights.size // 1000, threads)


@compiled
def _convolve_loop(
    source: np.ndarray,
    taps: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray,
    out: np.ndarray,
    near: np.ndarray,
    sums: np.ndarray,
    targets: np.ndarray,
    offsets: np.ndarray,
    places: np.ndarray,
    layout: np.ndarray,
    start: int,
    stop: int,
) -> None:
    size, stride, shape, steps = layout[0], layout[1], layout[2], layout[3]
    for unit in range(start, stop):
        first = unit * _VOXELS_AT_ONCE
        count = min(_VOXELS_AT_ONCE, shape[0] * shape[1] * shape[2] - first)
        z, y, x = first // shape[2] // shape[1], first // shape[2] % shape[1], first % shape[2]
        for row in range(count):
            targets[row] = z * steps[0] + y * steps[1] + x * steps[2]
            corner = z * stride[0] - size[0] // 2, y * stride[1] - size[1] // 2, x * stride[2] - size[2] // 2
            if _is_within(source, corner, size):
                _gather(source, corner, taps, near, row * LANES)
            else:
                _gather_at_border(source, corner, size, near, row * LANES)
            x = x + 1 if x + 1 < shape[2] else 0
            y = y if x else y + 1 if y + 1 < shape[1] else 0
            z += x + y == 0
        for block in range(len(places)):
            at, channel = block * len(offsets) * LANES * COLUMNS, block * COLUMNS
            for row in range(0, count, ROWS):
                multiply_blocks(near, row * LANES, offsets, weights, at, sums, row * COLUMNS, COLUMNS)
            if steps[3] == 1 and shape[3] % COLUMNS == 0:
                for row in range(count):
                    for half in range(0, COLUMNS, LANES):
                        values = load_vector(sums, row * COLUMNS + half) + load_vector(bias, channel + half)
                        store(out, targets[row] + places[block] + half, values)
            else:
                for column in range(min(COLUMNS, shape[3] - channel)):
                    to, shift = uint64(first + places[block] + column * steps[3]), bias[channel + column]
                    for voxel in range(uint64(count)):
                        out[to + voxel] = sums[voxel * uint64(COLUMNS) + uint64(column)] + shift


@inlined
def _is_within(source: np.ndarray, corner: tuple, size: np.ndarray) -> bool:
    (depth, height, width, _), (z, y, x) = source.shape, corner
    return (min(z, y, x) >= 0) & (z + size[0] <= depth) & (y + size[1] <= height) & (x + size[2] <= width)


@inlined
def _gather(source: np.ndarray, corner: tuple, taps: np.ndarray, near: np.ndarray, to: int) -> None:
    _, height, width, channels = source.shape
    origin = ((corner[0] * height + corner[1]) * width + corner[2]) * channels
    for block in range(len(taps) // LANES):
        if channels % LANES:
            store(near, to + block * _BLOCK, gather(source, origin, taps, block * LANES))
        else:
            store(near, to + block * _BLOCK, load_vector(source, origin + taps[uint64(block * LANES)]))


@inner
def _gather_at_border(source: np.ndarray, corner: tuple, size: np.ndarray, near: np.ndarray, to: int) -> None:
    """Outside the map it reads the nearest voxel and multiplies that by 0, which needs no branch."""
    (depth, height, width, channels), taken = source.shape, 0
    for y in range(corner[1], corner[1] + size[1]):
        for x in range(corner[2], corner[2] + size[2]):
            j, k = min(max(y, 0), height - 1), min(max(x, 0), width - 1)
            for z in range(corner[0], corner[0] + size[0]):
                i = min(max(z, 0), depth - 1)
                at, inside = ((i * height + j) * width + k) * channels, float32((i == z) & (j == y) & (k == x))
                if channels % LANES:
                    for channel in range(channels):
                        value = source[uint64(i), uint64(j), uint64(k), uint64(channel)] * inside
                        near[uint64(to + (taken + channel) // LANES * _BLOCK + (taken + channel) % LANES)] = value
                else:
                    for channel in range(0, channels, LANES):
                        store(
                            near, to + (taken + channel) // LANES * _BLOCK, load_vector(source, at + channel) * inside
                        )
                taken += channels
