"""A source array as the loops read it: flat, in its own dtype and memory order."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import DTypeLike


class Source(NamedTuple):
    """Three spatial axes, reordered so that the last one is contiguous."""

    flat: np.ndarray
    order: list[int]  # Which of the array's spatial axes each of the three is.
    shape: np.ndarray
    strides: np.ndarray  # In elements: the channel's, then the three axes'. 0 along an axis of length 1.


def aligned_zeros(*layouts: tuple[tuple[int, ...], DTypeLike]) -> list[np.ndarray]:
    """An array for each shape and dtype. Each starts on a cache line, so that no vector straddles two lines."""
    sizes = [-(-math.prod(shape) * np.dtype(dtype).itemsize // 64) * 64 for shape, dtype in layouts]
    memory = np.zeros(sum(sizes) + 64, np.uint8)
    starts = itertools.accumulate(sizes, initial=-memory.__array_interface__["data"][0] % 64)
    return [np.ndarray(shape, dtype, memory, start) for (shape, dtype), start in zip(layouts, starts, strict=False)]


def flatten_view(array: np.ndarray, writeable: bool = False) -> tuple[np.ndarray, int, np.ndarray]:
    """The memory under an aligned array of any strides, and the array's first element and its strides within that."""
    strides = [step // array.itemsize if size > 1 else 0 for size, step in zip(array.shape, array.strides, strict=True)]
    spans = [(size - 1) * step for size, step in zip(array.shape, strides, strict=True)]
    origin = -sum(span for span in spans if span < 0)
    lowest = array[tuple(slice(None, None, -1 if step < 0 else 1) for step in strides)] if origin else array
    return (
        as_strided(lowest, (sum(map(abs, spans)) + 1,), (array.itemsize,), writeable=writeable),
        origin,
        np.array(strides),
    )


def flatten_source(array: np.ndarray) -> Source:
    """Describe a (C, I, J, K) array. It is copied only if no loop can read it: see `_readable`."""
    if array.dtype == np.bool_:
        array = array.view(np.uint8)
    if array.dtype.kind not in "iuf":
        raise TypeError(f"cannot sample an array of {array.dtype}: it must hold booleans, integers or floats")
    if array.dtype.kind == "f" and array.itemsize not in (4, 8):
        array = array.astype(np.float32)
    if array.shape[1:] == (1, 1, 1):  # Values are loaded in pairs, so a lone voxel needs a neighbour in memory.
        array = np.repeat(array, 2, axis=3).astype(array.dtype.newbyteorder("="))[..., :1]
    elif not _readable(array):
        array = np.array(array, array.dtype.newbyteorder("="), order="C")

    strides = [step // array.itemsize if size > 1 else 0 for size, step in zip(array.shape, array.strides, strict=True)]
    order = sorted(range(3), key=lambda axis: (strides[axis + 1] == 1, -strides[axis + 1]))
    length = sum((size - 1) * step for size, step in zip(array.shape, strides, strict=True))
    length += 1 if any(strides[1:]) else 2
    is_flat = array.flags.c_contiguous and array.size == length  # as_strided takes as long as sampling a small image.
    flat = array.reshape(-1) if is_flat else as_strided(array, (length,), (array.itemsize,))
    flat.setflags(write=False)
    shape = np.array([array.shape[axis + 1] for axis in order])
    return Source(flat, order, shape, np.array([strides[0], *(strides[axis + 1] for axis in order)]))


def _readable(array: np.ndarray) -> bool:
    """Whether it is aligned, in native byte order, stored forwards, and contiguous along one spatial axis."""
    steps = [step for size, step in zip(array.shape[1:], array.strides[1:], strict=True) if size > 1]
    whole_steps_forwards = all(step >= 0 and step % array.itemsize == 0 for step in array.strides)
    return array.flags.aligned and array.dtype.isnative and whole_steps_forwards and array.itemsize in steps
