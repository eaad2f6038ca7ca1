"""Random elastic deformations, with MONAI's draws. Unlike MONAI's, they record their affine part and invert."""

import functools
import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from monai import transforms as monai
from monai.networks.layers import gaussian_1d, separable_filtering
from monai.transforms.utils import create_control_grid, create_grid
from monai.utils import fall_back_tuple

from monai_ext._monai.draws import draw_elastic, draw_elasticd, draw_motion, is_hit
from monai_ext._monai.motion import motion_of
from monai_ext.kernels import Displacement
from monai_ext.kernels.mt19937 import signed_noise, skip_uniforms
from monai_ext.kernels.separable import sample_separable
from monai_ext.kernels.smoothing import smooth
from monai_ext.kernels.taps import bicubic_taps
from monai_ext.transforms._mixins.planner import Planner, Steps
from monai_ext.transforms._mixins.spatial import SpatialArray, SpatialDict
from monai_ext.transforms._resampling import torch_backend
from monai_ext.transforms._steps.deformation import DeformStep
from monai_ext.transforms._steps.step import Step, skip
from monai_ext.transforms.affine import moved_by
from monai_ext.transforms.deferred.bad_input import check_output
from monai_ext.transforms.deferred.geometry import Shape, about_middles, as_shape, middle
from monai_ext.transforms.deferred.randomness import Drawing
from monai_ext.transforms.deferred.volume import Volume
from monai_ext.transforms.deferred.voxels import Voxels


@dataclass
class ElasticStep(DeformStep):
    """On a GPU the grid is made there, once for all keys, by the operations that MONAI uses."""

    motion: Any = None
    _grids: dict[torch.device, torch.Tensor] = field(default_factory=dict)

    def make_grid(self, device: torch.device) -> torch.Tensor:
        """Where each output voxel reads, from the middle of the source: (rank, *shape) in float32."""
        raise NotImplementedError

    def moved(self, points: torch.Tensor) -> torch.Tensor:
        """From homogeneous coordinates."""
        return (torch.tensor(self.motion).to(points) @ points.flatten(1))[:-1].unflatten(1, points.shape[1:])

    def compute(self, voxels: Voxels) -> Voxels:
        mode, padding = self.sampling
        if not voxels.is_on_gpu or not torch_backend.takes_grid(voxels, mode) or 1 in self.source_shape:
            return super().compute(voxels)
        if (device := voxels.source.device) not in self._grids:
            self._grids[device] = self.make_grid(device).flip(0).movedim(0, -1)
        scale = torch.tensor([2 / size for size in self.source_shape[::-1]], dtype=torch.float64, device=device)
        return torch_backend.sample_grid(voxels, (self._grids[device] * scale)[None], mode, padding, corners=False)


@dataclass
class NoiseStep(ElasticStep):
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

    def make_grid(self, device: torch.device) -> torch.Tensor:
        noise = torch.from_numpy(signed_noise(self.random_state, (3, *self.shape), torch.get_num_threads())).to(device)
        taps = gaussian_1d(torch.tensor(self.sigma, device=device), truncated=3.0)
        points: Any = create_grid(self.shape, device=device, backend="torch")
        points[:3] += separable_filtering(noise[None], [taps] * 3)[0] * self.magnitude
        return self.moved(points)


@dataclass
class ControlGridStep(ElasticStep):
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

    def make_grid(self, device: torch.device) -> torch.Tensor:
        points = self.moved(torch.from_numpy(np.stack([*self.points, np.ones_like(self.points[0])])).to(device))
        sizes = [math.floor(count * spacing) for count, spacing in zip(points.shape[1:], self.spacing, strict=True)]
        enlarged = torch.nn.functional.interpolate(points[None], sizes, mode="bicubic")[0]
        top, left = (max(whole // 2 - size // 2, 0) for whole, size in zip(sizes, self.shape, strict=True))
        return enlarged[:, top : top + self.shape[0], left : left + self.shape[1]]


class _Elastic(Planner):
    rotates = True
    rank: int

    def draw_for(self, shape: Shape) -> None:
        if self.is_dict:
            self.transform.randomize(None)
        self.given.randomize(shape)

    def field(self, shape: Shape) -> Callable[..., Step]:
        """The kind of step, with the arguments that make the latest draw's field."""
        raise NotImplementedError

    def steps(self) -> Steps:
        if any(volume.rank != self.rank for volume in self.volumes.values()):
            raise ValueError(f"it takes channel-first {self.rank}D images")
        shape = as_shape(fall_back_tuple(self.option("spatial_size"), self.first.shape))
        check_output(next(iter(self.volumes)), self.first, shape)  # Before the draws, which are as many as the voxels.
        if self.options.get("randomize", True):
            self.draw_for(shape)
        if not is_hit(self.transform):
            return {key: self._unmoved(key, volume, shape) for key, volume in self.volumes.items()}
        kind = self.field(shape)
        draw_motion(self.given)
        motion = motion_of(self.given.rand_affine_grid, self.rank)
        shared = {"motion": motion.tolist(), "_shared": [], "_grids": {}}
        return {
            key: kind(about_middles(motion, v.shape, shape), v.shape, shape, **self.settings(key), **shared)
            for key, v in self.volumes.items()
        }

    def _unmoved(self, key: Hashable, volume: Volume, shape: Shape) -> Step:
        """MONAI resamples on a skipped call too. That changes no label, but blurs an image into its zeros a little."""
        step = moved_by(np.eye(self.rank + 1, dtype=np.float32), volume.shape, shape, **self.settings(key))
        return skip(shape, to_float=True) if volume.shape == shape and step.sampling[0] != "linear" else step


class _ByNoise(_Elastic):
    inner, rank = "rand_3d_elastic", 3

    def draw_for(self, shape: Shape) -> None:
        if not self.is_dict:
            return super().draw_for(shape)
        draw_elasticd(self.transform, lambda: _skip_noise(self.given, shape))

    def field(self, shape: Shape) -> Callable[..., Step]:
        given = self.given
        return functools.partial(NoiseStep, random_state=given._noise[0], sigma=given.sigma, magnitude=given.magnitude)


class _ByControlPoints(_Elastic):
    inner, rank = "rand_2d_elastic", 2

    def field(self, shape: Shape) -> Callable[..., Step]:
        grid = self.given.deform_grid
        spacing = fall_back_tuple(grid.spacing, (1.0, 1.0))
        points = np.asarray(create_control_grid(shape, spacing, homogeneous=False))
        grid.randomize(points.shape[1:])
        points = (points + grid.rand_mag * grid.random_offset).astype(np.float32)
        return functools.partial(ControlGridStep, points=points, spacing=spacing)


def _skip_noise(given: Any, shape: Any) -> None:
    """Save the random state and advance it past the noise, which is drawn only if the step is applied."""
    given._noise = given.R.get_state(legacy=False), (3, *shape)
    skip_uniforms(given.R, 3 * math.prod(shape))


class Rand3DElastic(SpatialArray, Drawing, monai.InvertibleTransform, monai.Rand3DElastic, planner=_ByNoise):
    """Deform by smoothed random noise, followed by a random affine motion.

    >>> Rand3DElastic((5, 8), (100, 200), prob=0.5)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    def randomize(self, grid_size: Any) -> None:
        """Make MONAI's draws. The noise itself is drawn only when it is used."""
        monai.RandomizableTransform.randomize(self, None)
        if is_hit(self):
            draw_elastic(self, lambda: _skip_noise(self, grid_size))

    @property
    def rand_offset(self) -> np.ndarray:  # type: ignore[override]
        """The latest draw's noise."""
        return signed_noise(*self._noise)


class Rand3DElasticd(SpatialDict, Drawing, monai.InvertibleTransform, monai.Rand3DElasticd, planner=_ByNoise):
    """Deform by smoothed random noise, followed by a random affine motion.

    >>> deform = Rand3DElasticd(["image", "label"], (5, 8), (100, 200), prob=0.5, mode=("bilinear", "nearest"))
    >>> deform(sample)["image"].shape
    torch.Size([1, 40, 48, 40])
    """


class Rand2DElastic(SpatialArray, Drawing, monai.InvertibleTransform, monai.Rand2DElastic, planner=_ByControlPoints):
    """Deform by moving a grid of control points at random, followed by a random affine motion.

    >>> Rand2DElastic((10, 10), (1, 2), prob=0.5)(sample["image"][..., 20]).shape
    torch.Size([1, 40, 48])
    """


class Rand2DElasticd(SpatialDict, Drawing, monai.InvertibleTransform, monai.Rand2DElasticd, planner=_ByControlPoints):
    """Deform by moving a grid of control points at random, followed by a random affine motion.

    >>> deform = Rand2DElasticd(["image", "label"], (10, 10), (1, 2), prob=0.5, mode=("bilinear", "nearest"))
    >>> deform({key: volume[..., 20] for key, volume in sample.items()})["image"].shape
    torch.Size([1, 40, 48])
    """
