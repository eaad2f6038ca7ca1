"""A list whose arrays spawned workers share. Forked ones share them anyway, since nothing writes to them."""

import io
import os
import pickle
import tempfile
from multiprocessing import context, reduction
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import torch

from monai_ext.transforms.deferred.copy_on_write import SharedFile, private_map
from monai_ext.transforms.deferred.voxels import Voxels

_LEAST_BYTES = 4096  # Smaller arrays stay in the pickle.
_ALIGNMENT = 64


class _Written(NamedTuple):
    skeleton: bytes  # An item's pickle, without the two kinds of content below.
    places: list[slice]  # Where its arrays lie in the file.
    on_devices: list[torch.Tensor]  # torch shares these with a worker by itself.


class SharedList(list):
    """When the first worker is spawned, the arrays move into one nameless file, which every process then maps."""

    __slots__ = ("_shared",)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        if context.get_spawning_popen() is None or not self.share():
            return SharedList, (list(self),)
        file, layout, _ = self._shared
        return _attached, (reduction.DupFd(file.fileno()), layout)

    def share(self) -> bool:
        """Move the arrays now, unless they have moved. False on a system where they cannot."""
        if os.name == "posix" and getattr(self, "_shared", [None])[-1] != list(map(id, self)):
            self._shared: tuple[BinaryIO, list[_Written], list[int]] = *self._move(), list(map(id, self))
        return os.name == "posix"

    def _move(self) -> tuple[BinaryIO, list[_Written]]:
        """Each item is freed once it is written, so the memory in use never doubles."""
        # Unlike /dev/shm, which containers keep small, a memfd is bounded by the memory alone.
        file = open(os.memfd_create("monai_ext"), "w+b") if hasattr(os, "memfd_create") else tempfile.TemporaryFile()  # noqa: SIM115
        layout: list[_Written] = []
        try:
            for index in range(len(self)):
                layout.append(_written(self[index], file))
                self[index] = None
        finally:
            self[: len(layout)] = _mapped(file, layout)
        return file, layout


def move_to_one_file(arrays: list[Voxels]) -> None:
    """From there, other code can be handed them without a copy."""
    sources = SharedList(voxels.source for voxels in arrays)
    for voxels in arrays:
        voxels.source = None
    if sources:
        sources.share()
    for voxels, source in zip(arrays, sources, strict=True):
        voxels.source = source


class _Pickler(pickle.Pickler):
    """A tensor's own pickle would hold its bytes."""

    on_devices: list[torch.Tensor]

    def persistent_id(self, value: Any) -> int | None:
        if type(value) is not torch.Tensor or value.is_cpu:
            return None
        self.on_devices.append(value)
        return len(self.on_devices) - 1

    def reducer_override(self, value: Any) -> Any:
        is_plain = type(value) is torch.Tensor and value.layout is torch.strided and not value.requires_grad
        if not is_plain or value.nbytes < _LEAST_BYTES:
            return NotImplemented
        return _tensor, (value.contiguous().view(-1).view(torch.uint8).numpy(), value.dtype, value.shape)


def _tensor(content: np.ndarray, dtype: torch.dtype, shape: torch.Size) -> torch.Tensor:
    """torch has no read-only tensors."""
    writable = private_map(content)
    return torch.from_numpy(content.copy() if writable is None else writable).view(dtype).view(shape)


def _written(item: Any, file: BinaryIO) -> _Written:
    places = []

    def write(buffer: pickle.PickleBuffer) -> bool:
        """True leaves the array in the pickle."""
        if buffer.raw().nbytes < _LEAST_BYTES:
            return True
        start = file.seek(-file.tell() % _ALIGNMENT, os.SEEK_CUR)
        places.append(slice(start, start + file.write(buffer.raw())))
        return False

    pickler = _Pickler(skeleton := io.BytesIO(), 5, buffer_callback=write)
    pickler.on_devices = []
    pickler.dump(item)
    file.flush()
    return _Written(skeleton.getvalue(), places, pickler.on_devices)


def _mapped(file: BinaryIO, layout: list[_Written]) -> list[Any]:
    memory = memoryview(SharedFile.of(file) if os.fstat(file.fileno()).st_size else b"")
    return [
        _Unpickler(on_devices, io.BytesIO(skeleton), [memory[place] for place in places]).load()
        for skeleton, places, on_devices in layout
    ]


class _Unpickler(pickle.Unpickler):
    def __init__(self, on_devices: list[torch.Tensor], file: BinaryIO, buffers: list[memoryview]) -> None:
        super().__init__(file, buffers=buffers)
        self.on_devices = on_devices

    def persistent_load(self, index: int) -> torch.Tensor:
        return self.on_devices[index]


def _attached(handle: Any, layout: list[_Written]) -> SharedList:
    return SharedList(_mapped(open(handle.detach(), "rb"), layout))  # The map keeps the file.
