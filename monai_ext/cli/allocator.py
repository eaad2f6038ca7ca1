"""How our own program holds memory. A library call leaves its host's allocator alone."""

import ctypes
import platform

from monai_ext.resources import within_memory

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # From malloc.h.
_LARGEST_BLOCK = 32 << 20  # The most that glibc accepts.
_KEPT_BYTES = 1 << 30
_KEPT_SHARE = 1 / 8  # Of a memory limit.


def keep_freed_memory() -> None:
    """glibc unmaps freed feature maps after each step, and faulting them in again takes a third of the next."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_BLOCK)
        mallopt(_M_TRIM_THRESHOLD, within_memory(_KEPT_BYTES, _KEPT_SHARE))
