"""How a batch gets from a worker to the training process.

Fresh shared memory costs several times what filling it does, so on Linux a worker reuses its blocks. Each time it
lends one, it opens the block's file anew and locks that opening. The kernel drops the lock when the last process has
closed and unmapped it, so a block is never written to while anyone can still see it.
"""

import math
import mmap
import os
import sys
import threading
from collections import deque
from typing import Any

import numpy as np
import torch
from torch.utils.data import get_worker_info

from monai_ext.kernels import buffers
from monai_ext.transforms.deferred.voxels import NUMPY_TYPES

_LEAST_BYTES = 2**18
_MOST_BLOCKS = 32
_CONTAINERS = dict, list, tuple
_SCALARS = {str, int, float, bool, type(None), np.ndarray}


def batch_memory(shape: tuple[int, ...], dtype: torch.dtype) -> tuple[torch.Tensor, np.ndarray]:
    """An empty tensor, and an array to fill it through. In a worker it is shared, or it would be copied once more."""
    size = math.prod(shape) * dtype.itemsize
    if get_worker_info() is None or size < _LEAST_BYTES:
        array = buffers.empty(shape, NUMPY_TYPES[dtype])
        return torch.from_numpy(array), array
    storage, memory = _pool.lend(size) if _CAN_LEND else (torch.UntypedStorage._new_shared(size), None)
    tensor = torch.empty(0, dtype=dtype).set_(storage).view(shape)
    return tensor, tensor.numpy() if memory is None else np.frombuffer(memory, NUMPY_TYPES[dtype]).reshape(shape)


class _Block:
    """The worker writes through ``memory``, whose pages stay mapped from one batch to the next."""

    def __init__(self, size: int) -> None:
        self.file = open(os.memfd_create("monai_ext"), "r+b", buffering=0)  # noqa: SIM115
        os.posix_fallocate(self.file.fileno(), 0, size)
        self.size, self.memory = size, mmap.mmap(self.file.fileno(), size)

    def __del__(self) -> None:
        self.file.close()

    def lent(self) -> Any:
        """A storage over the block, or None if an earlier one is still alive somewhere."""
        with open(f"/proc/self/fd/{self.file.fileno()}", "r+b", buffering=0) as opening:
            try:
                fcntl.flock(opening, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return None
            return torch.UntypedStorage._new_shared_fd_cpu(opening.fileno(), self.size)  # type: ignore[attr-defined]


class _Pool:
    def __init__(self) -> None:
        self.blocks: list[_Block] = []
        self.sizes, self.lock = deque[int](maxlen=8), threading.Lock()

    def lend(self, size: int) -> tuple[Any, mmap.mmap]:
        with self.lock:
            self.sizes.append(size)
            for block in self.blocks:
                if block.size == size and (storage := block.lent()) is not None:
                    return storage, block.memory
            # Drop the blocks of sizes not asked for lately. A batch that still uses one keeps it alive.
            self.blocks = [block for block in self.blocks if block.size in self.sizes][1 - _MOST_BLOCKS :]
            storage = (block := _Block(size)).lent()
            if block.lent() is None:  # A sandbox that only mimics Linux may not keep the lock.
                self.blocks.append(block)
            return storage, block.memory


_pool = _Pool()
_CAN_LEND = sys.platform == "linux" and hasattr(os, "memfd_create") and os.path.isdir("/proc/self/fd")
if _CAN_LEND:
    import fcntl

    os.register_at_fork(after_in_child=lambda: _Pool.__init__(_pool))


def share(value: Any) -> None:
    """Move a batch's tensors to shared memory now, where a full ``/dev/shm`` is an error that the loader passes on.

    Left to the worker's queue, it fails on a thread that only drops the batch, and the loader waits for ever.
    """
    if isinstance(value, _CONTAINERS):
        is_packed = type(value) is PackedMeta
        for item in value.values() if isinstance(value, dict) else value:
            if type(item) not in _SCALARS and not (is_packed and _is_plain(item)):
                share(_packed(item) if is_packed else item)
    elif isinstance(value, torch.Tensor):
        plain = value.as_subclass(torch.Tensor)
        if plain.is_cpu and plain.layout is torch.strided and plain.numel():
            plain.untyped_storage().share_memory_()
        share(vars(value))


class PackedMeta(dict):
    """A dict that is pickled with its tensors inline. torch would give each small tensor a shared file of its own."""

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, ([(key, _packed(value)) for key, value in self.items()],)


class _Inline:
    def __init__(self, tensor: torch.Tensor) -> None:
        self.array = tensor.numpy()

    def __reduce__(self) -> tuple[Any, ...]:
        return _tensor_of, (self.array.tobytes(), self.array.dtype.str, self.array.shape)


def _packed(value: Any) -> Any:
    if type(value) is list:
        return [_packed(item) for item in value]
    return _Inline(value) if _is_plain(value) else value


def _is_plain(value: Any) -> bool:
    return type(value) is torch.Tensor and value.is_cpu and value.dtype in NUMPY_TYPES and not value.requires_grad


def _tensor_of(content: bytes, dtype: str, shape: tuple[int, ...]) -> torch.Tensor:
    return torch.from_numpy(np.frombuffer(content, dtype).reshape(shape).copy())
