"""Hand a cached array to code that may write to it, and let the system copy only the pages that it does write to."""

import ctypes
import functools
import mmap
from typing import Any, BinaryIO

import numpy as np

LEAST_BYTES = 2**20  # Below this, a copy costs less than a map.


class SharedFile(mmap.mmap):
    """A read-only map of a file that never changes, so that its parts can be mapped again."""

    file: BinaryIO

    @staticmethod
    def of(file: BinaryIO) -> "SharedFile":
        shared = SharedFile(file.fileno(), 0, access=mmap.ACCESS_READ)
        shared.file = file
        return shared


def private_map(array: np.ndarray) -> np.ndarray | None:
    """What stands for a copy of a large, C-ordered array in a `SharedFile`. None for any other array."""
    if array.nbytes < LEAST_BYTES or not array.flags.c_contiguous:
        return None
    owner: Any = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    if type(owner) is not SharedFile:
        return None
    offset = array.ctypes.data - np.frombuffer(owner, np.uint8).ctypes.data
    lead = offset % mmap.ALLOCATIONGRANULARITY
    length, access = lead + array.nbytes, mmap.PROT_READ | mmap.PROT_WRITE
    address = _libc().mmap(None, length, access, mmap.MAP_PRIVATE, owner.file.fileno(), offset - lead)
    return None if address == -1 else np.asarray(_Map(address, length, lead, array))


class _Map:
    """The ``base`` of such an array. Python's own maps each keep a file open, and a large batch would run out."""

    def __init__(self, address: int, length: int, lead: int, like: np.ndarray) -> None:
        self._release = functools.partial(_libc().munmap, address, length)
        self.__array_interface__ = like.__array_interface__ | {"data": (address + lead, False)}

    def __del__(self) -> None:
        self._release()


@functools.cache
def _libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None)
    libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int64)
    libc.mmap.restype, libc.munmap.argtypes = ctypes.c_ssize_t, (ctypes.c_void_p, ctypes.c_size_t)
    return libc
