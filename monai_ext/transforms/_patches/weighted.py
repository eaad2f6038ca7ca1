"""Draw patch centres by a weight map, as MONAI does, without a running sum over every voxel."""

from typing import Any

import numpy as np
import torch

from monai_ext.transforms._patches.voxel_sets import Slabs, noted, values_of
from monai_ext.transforms.deferred.geometry import Shape
from monai_ext.transforms.deferred.voxels import NUMPY_TYPES, Voxels


def weighted_centres(weights: Voxels, size: Shape, count: int, random: np.random.RandomState) -> list[torch.Tensor]:
    """MONAI's running sum is made in 64 bits and stored in the map's type, and that rounding decides a draw."""
    room, sums = weight_sums(weights, size)
    stored = NUMPY_TYPES[weights.dtype] if weights.dtype.is_floating_point else np.dtype(np.int64)
    least, ends = stored.type(sums[0]), np.cumsum(sums[1:])
    with np.errstate(over="ignore"):
        total = float(ends[-1].astype(stored))
    if not 0 < total < np.inf:
        indices: Any = random.randint(0, room.array.size, size=count)
    else:
        indices = []
        for target in random.random(count) * total:
            slab = int(ends.astype(stored).astype(np.float64).searchsorted(target, side="right"))
            running = np.cumsum(room[slab].astype(stored) - least, dtype=np.float64) + (ends[slab - 1] if slab else 0)
            within = running.astype(stored).astype(np.float64).searchsorted(target, side="right")
            indices.append(slab * room.size + min(int(within), len(running) - 1))
    margins = np.minimum(size, weights.shape[1:]) // 2
    centres = np.array(np.unravel_index(indices, room.array.shape[1:])).T + margins
    return [torch.from_numpy(centre.astype(stored)) for centre in centres]


def weight_sums(weights: Voxels, size: Shape) -> tuple[Slabs, np.ndarray]:
    """The part of the map where a centre may lie; and its least weight if negative, then each slab's sum above that."""
    spans = [
        slice(side // 2, whole - side + side // 2) if whole > side else slice(whole // 2, whole // 2 + 1)
        for side, whole in zip(size, weights.shape[1:], strict=True)
    ]
    room = Slabs(values_of(weights)[(slice(1), *spans)])

    def add_up() -> np.ndarray:
        least = NUMPY_TYPES[weights.dtype].type(min(room.array.min(), 0))
        return np.array([least, *((slab - least if least else slab).sum(dtype=np.float64) for slab in room)])

    return room, noted(weights, None, f"weights {size}", add_up)
