"""Copy a view of any strides into C order, convert it and run a pointwise program on it, all in one pass."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from monai_ext.kernels import buffers
from monai_ext.kernels._support import vectors
from monai_ext.kernels._support.instructions import LANES, prefetch, transpose_block
from monai_ext.kernels._support.jit import compiled, float32, inner, strict, uint64
from monai_ext.kernels._support.memory import flatten_view
from monai_ext.kernels._support.threads import run_split

_CHUNK = 4096  # Values that go through the whole program while they are in the L1 cache.
_TILE = 32
_LEAST_VOXELS = 2**13  # Below this, NumPy's copy takes less time than calling a compiled loop.


class Code(IntEnum):
    ADD = 0
    MULTIPLY = 1
    DIVIDE = 2
    CLAMP = 3
    STANDARDISE_NONZERO = 4


class Operation(NamedTuple):
    """One float32 operation, rounded as torch rounds it. Each operand is a number, or one for each channel."""

    code: Code
    first: ArrayLike
    second: ArrayLike = 0.0


_UFUNCS = {Code.ADD: np.add, Code.MULTIPLY: np.multiply}


def copied(
    source: np.ndarray, dtype: DTypeLike | None = None, program: Sequence[Operation] = (), threads: int = 1
) -> np.ndarray:
    """A C-ordered copy of a channel-first array."""
    out = buffers.empty(source.shape, source.dtype if dtype is None else dtype)
    copy_into(out, source, program, threads)
    return out


def copy_into(out: np.ndarray, source: np.ndarray, program: Sequence[Operation] = (), threads: int = 1) -> None:
    """Fill a C-ordered array from one of the same shape. With a program, ``out`` is float32."""
    if out.shape != source.shape or not out.flags.c_contiguous or (program and out.dtype != np.float32):
        raise ValueError(f"cannot copy an array of shape {source.shape} into this {out.dtype} one of {out.shape}")
    if out.size == 0 or (not program and source.flags.c_contiguous):
        np.copyto(out, source, casting="unsafe")
        return
    is_simple = len(program) == 1 and program[0].code in _UFUNCS and np.ndim(program[0].first) == 0
    if is_simple and source.flags.c_contiguous:
        with np.errstate(all="ignore"):  # NumPy also does a single operation in one pass, with less overhead.
            _UFUNCS[program[0].code](source, np.asarray(program[0].first, np.float32), out=out, dtype=np.float32)
        return
    steps = np.zeros((len(out), len(program), 3), np.float32)
    for index, (code, first, second) in enumerate(program):
        with np.errstate(over="ignore"):
            steps[:, index, 0], steps[:, index, 1], steps[:, index, 2] = code, first, second
    if not _suits_the_loops(out, source, bool(program)):
        np.copyto(out, source, casting="unsafe")
        if not program:
            return
        source = out = out.reshape(len(out), 1, 1, -1)
    elif source.ndim == 3:
        source, out = source[:, None], out[:, None]

    if out.dtype != np.float32:  # No conversion is needed, so one loop serves all dtypes of an item size.
        source, out = source.view(f"u{out.itemsize}"), out.view(f"u{out.itemsize}")
    flat, origin, strides = flatten_view(source)
    fastest = next((axis for axis in (3, 2, 1, 0) if abs(strides[axis]) == 1), 3)
    if fastest != 3 and min(out.shape[fastest], out.shape[3]) >= LANES:
        axes = (*(axis for axis in range(3) if axis != fastest), fastest, 3)
        sizes = np.array([out.shape[axis] for axis in axes])
        moves = np.array([[strides[axis], out.strides[axis] // out.itemsize] for axis in axes])
        run_split(
            _transpose_loop, (flat, origin, sizes, moves, out.reshape(-1)), sizes[0] * sizes[1], out.size, threads
        )
        if not program:
            return
        flat, origin, strides = flatten_view(out)
    planes = out.reshape(*out.shape[:2], -1)
    loop, more = (_program_loop, (steps,)) if program else (_copy_loop, ())
    run_split(loop, (flat, origin, strides, out.shape[3], planes, *more), len(out) * out.shape[1], out.size, threads)


def _suits_the_loops(out: np.ndarray, source: np.ndarray, has_program: bool) -> bool:
    if source.ndim not in (3, 4) or (not has_program and out.size < _LEAST_VOXELS):
        return False
    is_plain = source.dtype.kind in "iu" or source.dtype in (np.float32, np.float64)
    return is_plain and source.flags.aligned and source.dtype.isnative and out.dtype in (np.float32, source.dtype)


@compiled
def _copy_loop(
    flat: np.ndarray, origin: int, strides: np.ndarray, width: int, out: np.ndarray, first: int, stop: int
) -> None:
    for visit in range(first, stop):
        channel, i = divmod(visit, out.shape[1])
        _copy_rows(flat, origin + channel * strides[0] + i * strides[1], strides, width, out[channel, i])


@compiled
def _program_loop(
    flat: np.ndarray,
    origin: int,
    strides: np.ndarray,
    width: int,
    out: np.ndarray,
    steps: np.ndarray,
    first: int,
    stop: int,
) -> None:
    rows = max(_CHUNK // width, 1)
    for visit in range(first, stop):
        channel, i = divmod(visit, out.shape[1])
        for j in range(0, out.shape[2] // width, rows):
            chunk = out[channel, i, j * width : (j + rows) * width]
            _copy_rows(flat, origin + channel * strides[0] + i * strides[1] + j * strides[2], strides, width, chunk)
            _run(steps[channel], chunk)


@inner
def _copy_rows(flat: np.ndarray, start: int, strides: np.ndarray, width: int, out: np.ndarray) -> None:
    """A loop for each direction, since only a stride that is known when compiling vectorises."""
    for j in range(len(out) // width):
        at, to = uint64(start + j * strides[2]), uint64(j * width)
        if strides[3] == 1 and flat.itemsize == 4:  # A patch's rows are too short for the CPU to see what comes next.
            first = start + j * strides[2]
            for column in range(0, width, vectors.LANES):
                prefetch(flat, uint64(first + column), strides[1])
                values = vectors.load_vector(flat, first + column, width - column)
                vectors.store(out, j * width + column, values, width - column)
        elif strides[3] == 1:
            for k in range(uint64(width)):
                out[to + k] = flat[at + k]
        elif strides[3] == -1:
            for k in range(uint64(width)):
                out[to + k] = flat[at - k]
        else:
            for k in range(uint64(width)):
                out[to + k] = flat[at + k * uint64(strides[3])]


@compiled
def _transpose_loop(
    flat: np.ndarray, origin: int, sizes: np.ndarray, moves: np.ndarray, out: np.ndarray, first: int, stop: int
) -> None:
    """For a source whose fastest axis is not the last. ``moves`` has each axis's stride in the source and in ``out``.

    A tile is as deep as a cache line of the source is long. The last block along an axis overlaps the one before it.
    """
    across, pitch, step = moves[2, 0], moves[2, 1], moves[3, 0]
    for visit in range(first, stop):
        channel, i = divmod(visit, sizes[1])
        start, to = origin + channel * moves[0, 0] + i * moves[1, 0], channel * moves[0, 1] + i * moves[1, 1]
        for tile in range(0, sizes[2], _TILE):
            for column in range(0, sizes[3], LANES):
                k = min(column, sizes[3] - LANES)
                for row in range(tile, min(tile + _TILE, sizes[2]), LANES):
                    j = min(row, sizes[2] - LANES) + (LANES - 1 if across < 0 else 0)
                    transpose_block(flat, start + j * across + k * step, step, out, to + j * pitch + k, pitch * across)


@strict
def _run(steps: np.ndarray, values: np.ndarray) -> None:
    count = uint64(len(values))
    for index in range(len(steps)):
        code, a, b = np.int64(steps[index, 0]), steps[index, 1], steps[index, 2]
        if code == Code.ADD:
            for k in range(count):
                values[k] += a
        elif code == Code.MULTIPLY:
            for k in range(count):
                values[k] *= a
        elif code == Code.DIVIDE:
            for k in range(count):
                values[k] /= a
        elif code == Code.CLAMP:
            for k in range(count):
                value = a if values[k] < a else values[k]
                values[k] = b if value > b else value
        else:
            for k in range(count):
                value = values[k]
                standard = (value - a) / b
                values[k] = standard if value != float32(0) else value
