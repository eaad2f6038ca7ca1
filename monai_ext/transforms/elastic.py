"""Random elastic deformations, with MONAI's draws. Unlike MONAI's, they record their affine part and invert."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from monai import transforms as monai
from monai.networks.layers import gaussian_1d
from monai.transforms.utils import create_control_grid
from monai.utils import fall_back_tuple

from monai_ext.kernels import Displacement
from monai_ext.kernels.separable import sample_separable
from monai_ext.kernels.smoothing import smooth
from monai_ext.kernels.taps import bicubic_taps
from monai_ext.kernels.twister import signed_noise, skip_uniforms
from monai_ext.transforms._engine.bad_input import check_output
from monai_ext.transforms._engine.base import Planned, Sample, Steps, Volumes, drop_in
from monai_ext.transforms._engine.deformation import DeformStep
from monai_ext.transforms._engine.geometry import Shape, about_middles, as_shape, middle
from monai_ext.transforms._engine.randomness import Drawing
from monai_ext.transforms._engine.step import Step, skip
from monai_ext.transforms.affine import motion_of


@dataclass
class NoiseStep(DeformStep):
    """Gaussian-smoothed uniform noise, drawn from a saved random state."""

    random_state: Any = None
    sigma: float = 1.0
    magnitude: float = 0.0

    def make_displacement(self) -> Displacement | None:
        if self.magnitude == 0:
            return None
        noise = signed_noise(self.random_state, (3, *self.shape), torch.get_num_threads())
        taps = gaussian_1d(torch.tensor(self.sigma), truncated=3.0).numpy()
        smooth(noise, [taps * self.magnitude, taps, taps], threads=torch.get_num_threads())
        return Displacement(noise)


@dataclass
class ControlGridStep(DeformStep):
    """Moved control points, given as positions from the middle, enlarged by bicubic interpolation."""

    points: Any = None
    spacing: Any = None

    def make_displacement(self) -> Displacement:
        taps = []
        for count, spacing, size in zip(self.points.shape[1:], self.spacing, self.shape, strict=True):
            enlarged = math.floor(count * spacing)
            kept = np.arange(size) + max(enlarged // 2 - size // 2, 0)
            taps.append(bicubic_taps((kept + 0.5) * count / enlarged - 0.5, count))
        positions = sample_separable(self.points, taps)
        positions[0] -= (np.arange(self.shape[0]) - middle(self.shape)[0])[:, None]
        positions[1] -= np.arange(self.shape[1]) - middle(self.shape)[1]
        return Displacement(positions)


class _Elastic(Planned, Drawing, monai.InvertibleTransform):
    _rotates = True

    def _output_shape(self, volumes: Volumes, inner: Any, rank: int) -> Shape:
        if any(volume.rank != rank for volume in volumes.values()):
            raise ValueError(f"it takes channel-first {rank}D images")
        key, first = next(iter(volumes.items()))
        shape = as_shape(fall_back_tuple(inner.spatial_size, first.shape))
        check_output(key, first, shape)  # Before the draws, which are as many as the voxels.
        return shape

    def _steps(
        self, volumes: Volumes, shape: Shape, motion: np.ndarray, make: Callable[..., Step], **more: Any
    ) -> Steps:
        return {
            key: make(about_middles(motion, volume.shape, shape), volume.shape, shape, **self._settings(key), **more)
            for key, volume in volumes.items()
        }

    def _unmoved(self, volumes: Volumes, shape: Shape) -> Steps:
        steps = self._steps(volumes, shape, np.eye(len(shape) + 1), Step)
        return {key: skip(shape, to_float=True) if step.source_shape == shape else step for key, step in steps.items()}


@drop_in
class Rand3DElasticd(_Elastic, monai.Rand3DElasticd):
    """Deform by smoothed random noise, followed by a random affine motion.

    >>> deform = Rand3DElasticd(["image", "label"], (5, 8), (100, 200), prob=0.5, mode=("bilinear", "nearest"))
    >>> deform(sample)["image"].shape
    torch.Size([1, 40, 48, 40])
    """

    def _plan(self, volumes: Volumes, sample: Sample) -> Steps:
        inner = self.rand_3d_elastic
        shape = self._output_shape(volumes, inner, 3)
        self.randomize(None)
        # MONAI draws the noise even when it skips. Here the state is saved and moved on, and a hit draws from that.
        inner.R.rand()
        state = inner.R.get_state(legacy=False)
        skip_uniforms(inner.R, 3 * math.prod(shape))
        inner.magnitude = inner.R.uniform(*inner.magnitude_range)
        inner.sigma = inner.R.uniform(*inner.sigma_range)
        inner.rand_affine_grid.randomize()
        if not self._do_transform:
            return self._unmoved(volumes, shape)
        inner.rand_affine_grid.randomize()
        noise = {"random_state": state, "sigma": inner.sigma, "magnitude": inner.magnitude}
        return self._steps(volumes, shape, motion_of(inner.rand_affine_grid, 3), NoiseStep, **noise, _shared=[])


@drop_in
class Rand2DElasticd(_Elastic, monai.Rand2DElasticd):
    """Deform by moving a grid of control points at random, followed by a random affine motion.

    >>> deform = Rand2DElasticd(["image", "label"], (10, 10), (1, 2), prob=0.5, mode=("bilinear", "nearest"))
    >>> deform({key: volume[..., 20] for key, volume in sample.items()})["image"].shape
    torch.Size([1, 40, 48])
    """

    def _plan(self, volumes: Volumes, sample: Sample) -> Steps:
        inner = self.rand_2d_elastic
        shape = self._output_shape(volumes, inner, 2)
        self.randomize(None)
        inner.randomize(shape)
        if not self._do_transform:
            return self._unmoved(volumes, shape)
        grid = inner.deform_grid
        spacing = fall_back_tuple(grid.spacing, (1.0, 1.0))
        points = np.asarray(create_control_grid(shape, spacing, homogeneous=False))
        grid.randomize(points.shape[1:])
        inner.rand_affine_grid.randomize()
        control = {"points": (points + grid.rand_mag * grid.random_offset).astype(np.float32), "spacing": spacing}
        return self._steps(volumes, shape, motion_of(inner.rand_affine_grid, 2), ControlGridStep, **control, _shared=[])
