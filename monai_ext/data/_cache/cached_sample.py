"""A sample as a cache keeps it: in the smallest dtype that is exact, and copied so that no step can change it."""

import contextlib
from collections.abc import Container, Hashable, Sequence
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor

from monai_ext.data._cache.split import Span, leaves
from monai_ext.data._cache.upcoming import index_keys, keys_handed_whole
from monai_ext.kernels.copying import copy_into
from monai_ext.transforms.deferred.copies import fresh
from monai_ext.transforms.deferred.copy_on_write import LEAST_BYTES
from monai_ext.transforms.deferred.deferring import survey
from monai_ext.transforms.deferred.volume import Volume, finished
from monai_ext.transforms.deferred.voxels import NUMPY_TYPES, Voxels

_BLOCK = 2**16


class CachedSample:
    """``upcoming`` are the steps that each read will run. If they begin with a sampler, its counts are kept too."""

    __slots__ = ("handed", "index_keys", "sample")

    def __init__(self, sample: Any, upcoming: Sequence[Span], *, in_memory: bool = False) -> None:
        """``in_memory`` leaves the voxels that other code will be handed in their own type, and lists them."""
        keys = list(sample) if type(sample) is dict else [None]
        whole = keys_handed_whole(upcoming, keys) if in_memory else set()
        self.sample, self.index_keys = _frozen(sample, whole), index_keys(upcoming)
        values = [self.sample if key is None else self.sample[key] for key in whole]
        self.handed = [v.voxels for v in values if type(v) is Volume and v.voxels.is_array and _is_large(v.voxels)]
        if type(self.sample) is dict:
            with contextlib.suppress(KeyError, ValueError):  # Reading the sample raises the same error.
                survey(next(leaves(upcoming), None), self.sample)

    def read(self, copies_others: bool = True) -> Any:
        """The sample, unfinished. Voxels are copied only once the steps have said which are needed."""
        if not (self.index_keys and type(self.sample) is dict):
            return fresh(self.sample, copies_others)
        return {key: v if key in self.index_keys else fresh(v, copies_others) for key, v in self.sample.items()}


def _is_large(voxels: Voxels) -> bool:
    return voxels.size * voxels.dtype.itemsize >= LEAST_BYTES


def _frozen(value: Any, whole: Container[Hashable], key: Hashable = None) -> Any:
    """Turn tensors into compact volumes, but only in the containers that `finished` searches."""
    if key is None and type(value) in (list, tuple):
        return type(value)(_frozen(item, ()) for item in value)
    if key is None and type(value) is dict:
        return {name: item if name is None else _frozen(item, whole, name) for name, item in value.items()}
    volume = Volume(value) if type(value) in (torch.Tensor, MetaTensor) else value
    if type(volume) is not Volume or volume.rank < 1 or volume.pending or volume.voxels.size == 0:
        return finished(value)
    voxels = volume.voxels
    if not voxels.is_array:
        voxels = Voxels(voxels.source.contiguous(), voxels.dtype)
    else:
        voxels = Voxels(voxels.copy() if key in whole and _is_large(voxels) else _smallest(voxels), voxels.dtype)
    voxels.notes = {"key": key}
    return Volume.assembled(voxels, *volume.parts())


def _smallest(voxels: Voxels) -> np.ndarray:
    """A C-ordered copy. Masks, and CT as it is scanned, are whole numbers that need a quarter or half of float32."""
    source = voxels.source
    array = np.empty(source.shape, NUMPY_TYPES[voxels.dtype] if voxels.program else source.dtype)
    copy_into(array, source, voxels.program)
    for kind in map(np.dtype, (np.uint8, np.int16, np.uint16)):
        if kind.itemsize < array.itemsize and (narrow := _exactly(array.reshape(-1), kind)) is not None:
            return narrow.reshape(array.shape)
    return array


def _exactly(values: np.ndarray, kind: np.dtype) -> np.ndarray | None:
    narrow, bits = np.empty(len(values), kind), f"u{values.itemsize}"
    for start in range(0, len(values), _BLOCK):
        block, target = values[start : start + _BLOCK], narrow[start : start + _BLOCK]
        with np.errstate(invalid="ignore"):
            target[...] = block
        if not np.array_equal(target.astype(block.dtype).view(bits), block.view(bits)):
            return None
    return narrow
