"""The step that resizes as SciPy's ``zoom`` does, with a spline order for each axis."""

import functools
from dataclasses import dataclass

import numpy as np
import torch

from monai_ext.transforms._steps.step import Step
from monai_ext.transforms.deferred.geometry import Shape, scale_shift
from monai_ext.transforms.deferred.voxels import Voxels

_ROWS_AT_ONCE = 64
_NEGLIGIBLE = 1e-10  # A spline's weights fall to a quarter with each voxel.


@dataclass
class ZoomStep(Step):
    """The outer faces of the two grids coincide, and edges repeat.

    A spline's overshoot is clipped to the range of each channel, or of each slice across ``thick_axis``, which is then
    resized last.
    """

    orders: Shape = ()
    thick_axis: int | None = None
    inverse_orders: Shape = ()

    has_own_sampling = True

    @classmethod
    def of(
        cls, source: Shape, shape: Shape, orders: Shape, thick_axis: int | None = None, inverse_orders: Shape = ()
    ) -> "ZoomStep":
        scale = np.divide(source, shape)
        geometry = scale_shift(scale, (scale - 1) / 2), source, shape
        return cls(*geometry, "bilinear", "border", orders=orders, thick_axis=thick_axis, inverse_orders=inverse_orders)

    def lines(self) -> list[np.ndarray]:
        """Where each axis reads its source, for orders of 0 and 1."""
        lines = [
            (np.arange(new) + 0.5) * (old / new) - 0.5 for old, new in zip(self.source_shape, self.shape, strict=True)
        ]
        return [line if order else np.floor(line + 0.5) for line, order in zip(lines, self.orders, strict=True)]

    def compute(self, voxels: Voxels) -> Voxels:
        values = voxels.cast(torch.float32).tensor()
        axes = [axis for axis in np.argsort(np.divide(self.shape, self.source_shape)) if axis != self.thick_axis]
        dims = [int(axis) + 1 for axis in axes]
        low, high = values.amin(dims, keepdim=True), values.amax(dims, keepdim=True)
        for axis in axes:
            values = _along(values, axis, self.shape[axis], self.orders[axis])
        values = values.clamp(low, high)
        if (axis := self.thick_axis) is not None:
            values = _along(values, axis, self.shape[axis], self.orders[axis])
        return Voxels.of(values)

    def inverse(self, shape: Shape, affine: np.ndarray) -> list[Step]:
        self.check_result(shape)
        orders = (0,) * len(shape) if self.mode == "nearest" else self.inverse_orders  # Invertd asks so.
        return [self.of(shape, self.source_shape, orders)]


def _along(values: torch.Tensor, axis: int, length: int, order: int) -> torch.Tensor:
    """A product with a banded matrix, a few rows at a time."""
    if values.shape[axis + 1] == length:
        return values
    before, after = values.shape[: axis + 1], values.shape[axis + 2 :]
    lines = values.reshape(before.numel(), -1, after.numel())
    out = lines.new_empty((len(lines), length, after.numel()))
    for rows, columns, weights in _bands(lines.shape[1], length, order):
        weights, part = weights.to(lines.device), lines[:, columns]
        out[:, rows] = weights @ part if after else (part[..., 0] @ weights.T)[..., None]
    return out.reshape(*before, length, *after)


@functools.lru_cache(16)
def _bands(old: int, new: int, order: int) -> list[tuple[slice, slice, torch.Tensor]]:
    """The spline is linear in the voxels, so its weights are what it makes of the identity."""
    from scipy import ndimage

    matrix, bands = ndimage.zoom(np.eye(old), (new / old, 1), order=order, mode="nearest", grid_mode=True), []
    matrix[abs(matrix) < _NEGLIGIBLE] = 0
    for first in range(0, new, _ROWS_AT_ONCE):
        used = np.flatnonzero(matrix[rows := slice(first, first + _ROWS_AT_ONCE)].any(0))
        bands.append((rows, columns := slice(used[0], used[-1] + 1), torch.from_numpy(matrix[rows, columns]).float()))
    return bands
