"""Find the k-th voxel of a class without listing them all.

MONAI lists the flat index of every voxel of every class, for each sample, and then reads a few. A count for each
slab of planes leads to the same voxel, and a cache can keep the counts.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from monai_ext.kernels.copying import copied
from monai_ext.transforms._patches import device_sets
from monai_ext.transforms.deferred.index_list import VoxelSet
from monai_ext.transforms.deferred.voxels import Voxels, memory_order

_SLAB_VOXELS = 2**15  # With fewer, NumPy's calls cost more than their work.


class Slabs:
    """Reads an array a few planes at a time, so that each mask made of them stays in the CPU's cache."""

    def __init__(self, array: np.ndarray) -> None:
        plane = math.prod(array.shape[2:])
        is_strided = array.ndim > 2 and memory_order(array)[1] != 1  # As loaded. A slab would touch all of the memory.
        self.array = copied(array, threads=torch.get_num_threads()) if is_strided else array
        self.depth = -(-_SLAB_VOXELS // plane)
        self.size = self.depth * plane

    def __len__(self) -> int:
        return -(-self.array.shape[1] // self.depth)

    def __getitem__(self, slab: int) -> np.ndarray:
        return self.array[:, slab * self.depth : (slab + 1) * self.depth]

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.__getitem__, range(len(self)))


def foreground_and_background(label: Voxels, image: Voxels | None, threshold: float) -> tuple[Any, Any]:
    """With several channels the first is the background's. Background lies only where the image is above threshold."""
    if label.is_on_gpu:
        return device_sets.foreground_and_background(label, image, threshold)
    slabs, is_valid = Slabs(values_of(label)), _validity(image, threshold)

    def foreground(slab: int) -> np.ndarray:
        return _any(slabs[slab][min(len(slabs.array) - 1, 1) :] != 0)

    def background(slab: int, taken: np.ndarray | None = None) -> np.ndarray:
        return is_valid(slab) & ~(foreground(slab) if taken is None else taken)

    def count(slab: int) -> list[Any]:
        return [np.count_nonzero(taken := foreground(slab)), np.count_nonzero(background(slab, taken))]

    counts = noted(label, image, f"foreground {threshold}", lambda: np.array([count(n) for n in range(len(slabs))]))
    return VoxelSet(counts[:, 0], foreground, slabs.size, None), VoxelSet(counts[:, 1], background, slabs.size, None)


def classes(label: Voxels, count: int | None, image: Voxels | None, threshold: float, most: int | None) -> list[Any]:
    """One set for each channel of a one-hot label, or else for each value below ``count``; each cut to ``most``."""
    is_one_hot = label.shape[0] > 1
    if count is None and not is_one_hot:
        raise ValueError("a label of one channel is not one-hot, so num_classes must be given")
    number = label.shape[0] if is_one_hot else int(count or 0)
    if label.is_on_gpu:
        return device_sets.classes(label, number, image, threshold, most)
    slabs, is_valid = Slabs(values_of(label)), _validity(image, threshold)

    def members(slab: int, kind: int) -> np.ndarray:
        return is_valid(slab) & (slabs[slab][kind] != 0 if is_one_hot else slabs[slab][0] == kind)

    def count_all(slab: int) -> Any:
        values, valid = slabs[slab], is_valid(slab)
        if is_one_hot:
            return [np.count_nonzero(valid & (channel != 0)) for channel in values]
        is_zero = values[0] == 0  # Most voxels are 0, and counting them is many times faster than sorting them out.
        rest = values[0][valid & ~is_zero]
        rest = rest[(rest > 0) & (rest < number) & (rest == np.floor(rest) if rest.dtype.kind == "f" else True)]
        return [np.count_nonzero(valid & is_zero), *np.bincount(rest.astype(np.intp), minlength=number)[1:]]

    name = f"{number} classes {threshold}"
    counts = noted(label, image, name, lambda: np.array([count_all(slab) for slab in range(len(slabs))]))
    return [
        VoxelSet(counts[:, kind], lambda slab, kind=kind: members(slab, kind), slabs.size, most)  # type: ignore[misc]
        for kind in range(number)
    ]


def noted(label: Voxels, image: Voxels | None, name: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """The result of ``compute``, which is kept beside the label if that and the image come straight from a cache."""
    if label.notes is None or (image is not None and image.notes is None):
        return compute()
    name += "" if image is None else f" within {image.notes['key']!r}"  # type: ignore[index]
    if name not in label.notes:
        label.notes[name] = compute()
    return label.notes[name]


def values_of(voxels: Voxels) -> np.ndarray:
    """The values on the CPU, to be read only."""
    if voxels.is_array:
        return voxels.array()
    tensor = voxels.source.detach().cpu()
    return (tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor).numpy()


def _validity(image: Voxels | None, threshold: float) -> Callable[[int], Any]:
    if image is None:
        return lambda slab: True
    slabs, least = (
        Slabs(values_of(image)),
        np.float64(threshold) if image.dtype == torch.float64 else np.float32(threshold),
    )
    return lambda slab: _any(slabs[slab] > least)


def _any(channels: np.ndarray) -> Any:
    return channels[0] if len(channels) == 1 else channels.any(axis=0)
