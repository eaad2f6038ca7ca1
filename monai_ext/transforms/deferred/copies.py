"""Copy a sample for one read or one patch."""

import copy
from collections.abc import Callable
from enum import Enum
from typing import Any

import numpy as np
import torch

from monai_ext.transforms.deferred.volume import Volume
from monai_ext.transforms.deferred.voxels import Voxels

_UNCHANGING = {str, int, float, bool, type(None), bytes, torch.Size}


def fresh(value: Any, copies_others: bool = True, source_of: Callable[[Voxels], Any] | None = None) -> Any:
    """A deep copy, but for a volume's voxels; and several times faster than ``deepcopy`` on a header and a history."""
    kind = type(value)
    if kind in _UNCHANGING:
        return value
    if kind is np.ndarray and not value.dtype.hasobject:
        return value.copy()
    if kind is dict:
        return {
            key: item if type(item) in _UNCHANGING else fresh(item, copies_others, source_of)
            for key, item in value.items()
        }
    if kind is list or kind is tuple:
        return kind([item if type(item) in _UNCHANGING else fresh(item, copies_others, source_of) for item in value])
    if kind is Volume:
        parts = fresh((value.attributes, value.meta, value.applied))
        voxels = value.voxels.guarded()
        voxels.source = source_of(value.voxels) if source_of else voxels.source
        return Volume.assembled(voxels, *parts)
    if kind is torch.Tensor:
        return value.clone()
    return copy.deepcopy(value) if copies_others and not isinstance(value, Enum) else value
