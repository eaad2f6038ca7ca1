"""Large arrays from memory that has been used before. Touching fresh memory costs more than most steps do.

A block returns to the pool only once the last array, view or tensor over it is gone, so reuse is never visible.
"""

import math
import os
import weakref
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from monai_ext.resources import within_memory

MOST_IDLE_BYTES = within_memory(512 * 2**20, 1 / 16)
_LEAST_BYTES = 2**18  # Below this, the allocator keeps memory by itself.
_ALIGNMENT = 64

# No lock: a lease can end at any moment, in a garbage collection too, and each operation on a dict is atomic.
_idle: dict[int, np.ndarray] = {}
_limits = [MOST_IDLE_BYTES]  # Their sum counts.

if hasattr(os, "register_at_fork"):  # A child's first write would copy each page.
    os.register_at_fork(after_in_child=_idle.clear)


class _Lease:
    """The ``base`` of an array over a block. Its finalizer returns the block to the pool."""

    def __init__(self, block: np.ndarray, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.block, self.idle, self.limits = block, _idle, _limits
        start = -(-block.__array_interface__["data"][0] // _ALIGNMENT) * _ALIGNMENT
        self.__array_interface__ = {"version": 3, "shape": shape, "typestr": dtype.str, "data": (start, False)}

    def __del__(self) -> None:
        """This uses no globals, since they may be gone when the interpreter exits."""
        self.idle[id(self.block)], most = self.block, sum(self.limits)
        for name, block in reversed(self.idle.copy().items()):
            most -= block.size
            if most < 0:
                self.idle.pop(name, None)


def empty(shape: Sequence[int], dtype: DTypeLike) -> np.ndarray:
    """As ``np.empty``, in C order."""
    shape, dtype = tuple(map(int, shape)), np.dtype(dtype)
    size = math.prod(shape) * dtype.itemsize + _ALIGNMENT
    if not _LEAST_BYTES <= size <= sum(_limits):
        return np.empty(shape, dtype)
    return np.asarray(_Lease(_take(size), shape, dtype))


def keep_more(owner: object, size: int) -> None:
    """Keep so many more idle bytes while the owner lives, for work that takes the same large arrays again and again."""
    _limits.append(size)
    weakref.finalize(owner, _keep_less, size)


def _keep_less(size: int) -> None:
    _limits.remove(size)
    release()


def release() -> None:
    """Give the idle blocks back to the system."""
    _idle.clear()


def _take(size: int) -> np.ndarray:
    """The latest idle block that fits without much waste, as it is the likeliest to be in the CPU's cache."""
    for name, block in reversed(_idle.copy().items()):
        if size <= block.size <= size * 1.5 and _idle.pop(name, None) is block:  # Another thread may be quicker.
            return block
    return np.empty(size, np.uint8)
