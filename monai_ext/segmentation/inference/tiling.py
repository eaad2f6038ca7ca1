"""The windows in which an inferer gives a scan to its network."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import monai.inferers
import numpy as np
import torch

from monai_ext import inferers
from monai_ext.errors import InputError
from monai_ext.inferers.windows import Box, Windows

_KNOWN_INFERERS = [
    getattr(package, name)
    for package in (inferers, monai.inferers)
    for name in ("SlidingWindowInferer", "SlidingWindowInfererAdapt", "SliceInferer")
] + [inferers.NnUNetInferer]


def slice_axis_of(inferer: Any) -> int | None:
    """The axis that a 2D network does not see."""
    if not isinstance(inferer, monai.inferers.SliceInferer):
        return inferer.slice_axis if isinstance(inferer, inferers.NnUNetInferer) else None
    if inferer.spatial_dim not in (0, 1, 2) or len(inferer.orig_roi_size) != 2:
        raise InputError("inferer: SliceInferer needs a roi_size of two lengths, and a spatial_dim of 0, 1 or 2")
    return inferer.spatial_dim


class Tiling:
    """For a 2D network, a window is a stack of slices, which it gets as one batch."""

    def __init__(self, inferer: Any, shape: Sequence[int]) -> None:
        self._inferer, self._axis = inferer, slice_axis_of(inferer)
        if isinstance(inferer, inferers.NnUNetInferer):
            self._single, self._weights = inferer.windows(shape), inferer.weights
        else:
            self._single = _monais_windows(inferer, shape, self._axis)
            self._weights = functools.partial(self._single.weights, inferer.mode, inferer.sigma_scale)
        self.windows = self._single
        self.passes = self._single.total
        if self._axis is not None:
            stacks = math.ceil((depth := shape[self._axis]) / max(inferer.sw_batch_size, 1))
            size, starts = list(self.windows.size), list(self.windows.starts)
            size[self._axis] = thickness = math.ceil(depth / stacks)
            starts[self._axis] = [*range(0, depth - thickness, thickness), depth - thickness]
            self.windows = self.windows._replace(size=tuple(size), starts=starts)

    @classmethod
    def of(cls, inferer: Any, shape: Sequence[int]) -> "Tiling | None":
        """None for an inferer that must run itself."""
        return cls(inferer, shape) if type(inferer) in _KNOWN_INFERERS and not inferer.with_coord else None

    @property
    def batch_size(self) -> int:
        """In windows."""
        return self._inferer.sw_batch_size if self._axis is None else 1

    def weights(self) -> np.ndarray:
        single = self._weights()
        return single if self._axis is None else single.repeat(self.windows.size[self._axis], self._axis)

    def as_inputs(self, windows: torch.Tensor) -> torch.Tensor:
        return windows if self._axis is None else windows.movedim(self._axis + 2, 1).flatten(0, 1).contiguous()

    def as_windows(self, outputs: torch.Tensor) -> torch.Tensor:
        if self._axis is None:
            return outputs
        return outputs.unflatten(0, (-1, self.windows.size[self._axis])).movedim(1, self._axis + 2).contiguous()

    def core(self, box: Box) -> torch.Tensor:
        """Which of a window's voxels are the image's, and nearer to its centre than to any other window's."""
        windows, spans = self.windows, []
        for span, starts, side, (before, after) in zip(box, windows.starts, windows.size, windows.margins, strict=True):
            cuts = [before, *((np.add(starts[:-1], starts[1:]) + side) // 2), starts[-1] + side - after]
            number = starts.index(span.start)
            spans.append(slice(cuts[number] - span.start, cuts[number + 1] - span.start))
        inside = torch.zeros(windows.size, dtype=torch.bool)
        inside[tuple(spans)] = True
        return inside


def _monais_windows(inferer: Any, shape: Sequence[int], slice_axis: int | None) -> Windows:
    size = inferer.roi_size
    if slice_axis is not None:
        size = [*inferer.orig_roi_size]
        size.insert(slice_axis, 1)
    try:
        return Windows.over(shape, size, inferer.overlap)
    except ValueError as error:
        raise InputError(f"inferer: roi_size and overlap do not suit a 3D image: {error}") from error
