"""Map a file into memory only while nobody can write to it, since reading a truncated map kills the process.

On Linux a read lease makes any program that opens the file for writing wait until the map is gone.
"""

import contextlib
import functools
import mmap
import signal
import sys
import time
import weakref
from pathlib import Path
from typing import BinaryIO

import psutil

if sys.platform == "linux":
    import fcntl

_LOCAL = {"ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "tmpfs", "overlay"}  # Other hosts ignore a lease.
_MOST_MAPS = 32  # Each keeps a file open.
_WRITER_SECONDS = 5
_maps: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()


def mapped(file: BinaryIO, *, is_private: bool = False) -> memoryview | None:
    """All of the file, or None where it cannot be mapped safely. A private file is one that no other program knows."""
    if not is_private and (sys.platform != "linux" or not _is_local(Path(file.name).parent)):
        return None
    with contextlib.suppress(OSError, ValueError):  # It is another user's, or a writer has emptied it.
        if not is_private:
            _lease(file)
        _maps.add(memory := mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        return memoryview(memory)
    return None


def are_too_many() -> bool:
    return len(_maps) > _MOST_MAPS


def _lease(file: BinaryIO) -> None:
    fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # Sent when a writer waits. The default, SIGIO, is fatal.
    deadline = time.monotonic() + _WRITER_SECONDS
    while True:
        try:
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            return
        except BlockingIOError:  # A writer has it open.
            if time.monotonic() > deadline:
                raise
            time.sleep(0.005)


@functools.cache
def _is_local(folder: Path) -> bool:
    kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    real = folder.resolve()
    return next((kinds[place] for place in (real, *real.parents) if place in kinds), None) in _LOCAL
