"""A list whose arrays spawned workers share. Forked ones share them anyway, since nothing writes to them."""

import mmap
import os
import pickle
import tempfile
from multiprocessing import context, reduction
from typing import Any, BinaryIO

_LEAST_BYTES = 4096  # Smaller arrays stay in the pickle.
_ALIGNMENT = 64

Layout = list[tuple[bytes, list[slice]]]  # For each item, its pickle and where that one's arrays lie in the file.


class SharedList(list):
    """When the first worker is spawned, the arrays move into one nameless file, which every process then maps."""

    __slots__ = ("_shared",)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        if context.get_spawning_popen() is None or os.name != "posix":
            return SharedList, (list(self),)
        file, layout, items = getattr(self, "_shared", (None, [], None))
        if file is None or items != list(map(id, self)):
            file, layout = self._move()
            self._shared = file, layout, list(map(id, self))
        return _attached, (reduction.DupFd(file.fileno()), layout)

    def _move(self) -> tuple[BinaryIO, Layout]:
        """Each item is freed once it is written, so the memory in use never doubles."""
        # Unlike /dev/shm, which containers keep small, a memfd is bounded by the memory alone.
        file = open(os.memfd_create("monai_ext"), "w+b") if hasattr(os, "memfd_create") else tempfile.TemporaryFile()  # noqa: SIM115
        layout: Layout = []
        try:
            for index in range(len(self)):
                layout.append(_written(self[index], file))
                self[index] = None
        finally:
            self[: len(layout)] = _mapped(file.fileno(), layout)
        return file, layout


def _written(item: Any, file: BinaryIO) -> tuple[bytes, list[slice]]:
    places = []

    def write(buffer: pickle.PickleBuffer) -> bool:
        """True leaves the array in the pickle."""
        if buffer.raw().nbytes < _LEAST_BYTES:
            return True
        start = file.seek(-file.tell() % _ALIGNMENT, os.SEEK_CUR)
        places.append(slice(start, start + file.write(buffer.raw())))
        return False

    skeleton = pickle.dumps(item, 5, buffer_callback=write)
    file.flush()
    return skeleton, places


def _mapped(descriptor: int, layout: Layout) -> list[Any]:
    is_empty = os.fstat(descriptor).st_size == 0
    memory = memoryview(b"" if is_empty else mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ))
    return [pickle.loads(skeleton, buffers=[memory[place] for place in places]) for skeleton, places in layout]


def _attached(handle: Any, layout: Layout) -> SharedList:
    with open(handle.detach(), "rb") as file:
        return SharedList(_mapped(file.fileno(), layout))
