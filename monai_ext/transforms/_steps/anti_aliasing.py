"""Blur, before shrinking, only the part of the source that the output will read."""

from dataclasses import dataclass

import numpy as np

from monai_ext.kernels import Window
from monai_ext.transforms._resampling.sampling import sample_route, smoothed
from monai_ext.transforms._steps.spline_field import SplineStep
from monai_ext.transforms.deferred.geometry import reach, scale_shift
from monai_ext.transforms.deferred.voxels import Voxels


@dataclass
class AntiAliasedStep(SplineStep):
    """Along a source axis that shrinks by the factor f, the blur is a Gaussian of (f - 1) / 2 voxels."""

    def compute(self, voxels: Voxels) -> Voxels:
        axes = self.matrix[:-1, :-1]
        sigmas = (np.linalg.norm(axes, axis=1) - 1) / 2
        if sigmas.max() < 0.05:
            return super().compute(voxels)
        filters = [_gaussian(sigma) for sigma in sigmas]
        mode, padding = self.sampling

        size = np.array(self.source_shape)
        low, high = reach(self.matrix, self.shape)
        margin = abs(axes) @ (self.strength * np.array(self.knot_spacing)) + [len(taps) // 2 + 3 for taps in filters]
        start, stop = (low - margin).clip(0, size - 1).astype(int), (high + margin).clip(1, size).astype(int)
        if padding not in ("zeros", "border"):  # What is reflected may come from anywhere along the axis.
            whole = (low - margin < 0) | (high + margin > size)
            start, stop = np.where(whole, 0, start), np.where(whole, size, stop)
        part = voxels.viewed(voxels.source[(slice(None), *map(slice, start, stop))])
        part = smoothed(part, filters, repeat_edge=True)
        route = [
            Window(self.matrix, self.source_shape, padding, self.fill),
            Window(scale_shift(1, -start), part.shape[1:], "border"),
        ]
        return sample_route(part, route, self.shape, mode, self.displacement_for(part))


def _gaussian(sigma: float) -> np.ndarray:
    if sigma < 0.05:
        return np.ones(1)
    radius = int(np.ceil(3 * sigma))
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return taps / taps.sum()
