"""nnU-Net's sliding window."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from monai_ext.errors import InputError
from monai_ext.inferers.sliding import SlidingWindowInferer
from monai_ext.inferers.windows import Windows
from monai_ext.registry import register

_PEAK = 10
_VOXELS_AT_ONCE = 2**19  # Of a 2D network's slices.


@register(kind="inferer")
class NnUNetInferer(SlidingWindowInferer):
    """A sliding window with nnU-Net's evenly spread positions and Gaussian weights.

    Args:
        roi_size: the window's three lengths, or two for a 2D network, which gets the slices across the first axis.
        overlap: the least share of a window that the next one covers.

    Example:
        >>> NnUNetInferer((32, 32, 32))(sample["image"][None], lambda x: x).shape
        torch.Size([1, 1, 40, 48, 40])
    """

    roi_size: tuple[int, ...]
    overlap: float

    def __init__(self, roi_size: Sequence[int], overlap: float = 0.5) -> None:
        if len(roi_size) not in (2, 3) or min(roi_size) < 1 or not 0 <= overlap < 1:
            raise InputError(f"NnUNetInferer takes 2 or 3 lengths and an overlap below 1, not {roi_size} and {overlap}")
        self.slice_axis = 0 if len(roi_size) == 2 else None
        at_once = 1 if self.slice_axis is None else max(_VOXELS_AT_ONCE // math.prod(roi_size), 1)
        super().__init__((1, *roi_size)[-3:], at_once, overlap, "gaussian")

    def windows(self, shape: Sequence[int]) -> Windows:
        """Where the windows lie in a 3D image.

        Args:
            shape: the image's, without channels.

        Returns:
            Their size and starts, and the padding of an image that is smaller than one.

        Example:
            >>> NnUNetInferer((64, 64, 64)).windows((110, 64, 20)).starts
            [[0, 23, 46], [0], [0]]
        """
        windows, starts = Windows.over(shape, self.roi_size, self.overlap), []
        for side, (*_, last) in zip(windows.size, windows.starts, strict=True):
            gaps = math.ceil(last / max(side * (1 - self.overlap), 1))
            starts.append([round(last / max(gaps, 1) * number) for number in range(gaps + 1)])
        return windows._replace(starts=starts)

    def weights(self) -> np.ndarray:
        """Each voxel's weight in a window. nnU-Net keeps them in 16 bits, so near the corners they are all alike.

        Returns:
            A float32 array of the window's size.

        Example:
            >>> float(NnUNetInferer((64, 64, 64)).weights()[32, 32, 32])
            10.0
        """
        lines = [np.exp(-0.5 * ((np.arange(side) - side // 2) / (side / 8)) ** 2) for side in self.roi_size]
        weights = (_PEAK * functools.reduce(np.multiply.outer, lines)).astype(np.float16).astype(np.float32)
        return np.maximum(weights, weights[weights > 0].min())

    def __call__(self, inputs: torch.Tensor, network: Callable[..., Any], *args: Any, **kwargs: Any) -> torch.Tensor:
        windows, weights = self.windows(inputs.shape[2:]), torch.from_numpy(self.weights())
        padded, sums, cover = windows.padded(inputs, "constant", 0), None, torch.zeros(windows.shape)
        for box in windows.boxes():
            window = padded[:, :, box[0], box[1], box[2]]
            output = network(window if self.slice_axis is None else window[:, :, 0], *args, **kwargs)
            sums = output.new_zeros((*output.shape[:2], *windows.shape)) if sums is None else sums
            sums[(..., *box)] += output.reshape(*output.shape[:2], *windows.size) * weights.to(sums.device)
            cover[box] += weights
        assert sums is not None
        return windows.unpadded(sums / cover.to(sums.device))
