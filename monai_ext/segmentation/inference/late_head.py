"""A network's last layer is linear, so it can follow the blending. Many classes then take the memory of few."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from monai_ext.inferers.slabs import Slab

_VOXELS_AT_ONCE = 2**18


class LateHead(NamedTuple):
    """Stands for the network of one scan."""

    features: Callable[[torch.Tensor], Any]
    """The network without its last layer."""
    width: int
    logits: Callable[[np.ndarray], np.ndarray]
    """That layer, on an array of shape (``width``, I, J, K)."""

    def blocks(self, slab: Slab) -> Iterator[tuple[np.ndarray, tuple[int, ...]]]:
        """The logits of blended features, with their corners. Like slabs, they overlap by one plane."""
        planes = max(_VOXELS_AT_ONCE // slab.weights[0].size, 4)
        for first in range(0, max(len(slab.weights) - 1, 1), planes):
            span = slice(first, first + planes + 1)
            yield self.logits(slab.sums[:, span] / slab.weights[span]), (slab.corner[0] + first, *slab.corner[1:])
