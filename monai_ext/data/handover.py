"""How a batch gets from a worker to the training process."""

import math
from typing import Any

import numpy as np
import torch
from torch.utils.data import get_worker_info

from monai_ext.kernels import buffers
from monai_ext.transforms._engine.voxels import NUMPY_TYPES


def batch_memory(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    """An empty tensor. In a worker it lies in shared memory, or it would be copied there."""
    if get_worker_info() is None:
        return torch.from_numpy(buffers.empty(shape, NUMPY_TYPES[dtype]))
    storage = torch.UntypedStorage._new_shared(math.prod(shape) * dtype.itemsize)
    return torch.empty(0, dtype=dtype).set_(storage, 0, shape)


class PackedMeta(dict):
    """A dict that travels as one message. torch would give each small tensor a shared file of its own."""

    def __reduce__(self) -> tuple[Any, ...]:
        tensors = [key for key, value in self.items() if type(value) is torch.Tensor and _is_plain(value)]
        return _unpacked, (self | {key: self[key].numpy() for key in tensors}, tensors)


def _is_plain(tensor: torch.Tensor) -> bool:
    return tensor.is_cpu and tensor.dtype in NUMPY_TYPES and not tensor.requires_grad


def _unpacked(meta: dict[str, Any], tensors: list[str]) -> dict[str, Any]:
    return meta | {key: torch.from_numpy(np.array(meta[key])) for key in tensors}
