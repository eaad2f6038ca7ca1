"""Random elastic deformations, with MONAI's draws. Unlike MONAI's, they record their affine part and invert."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from monai import transforms as monai
from monai.networks.layers import gaussian_1d
from monai.transforms.utils import create_control_grid
from monai.utils import fall_back_tuple

from monai_ext._monai.draws import draw_elastic, draw_elasticd, draw_motion, is_hit
from monai_ext._monai.motion import motion_of
from monai_ext.kernels import Displacement
from monai_ext.kernels.mt19937 import signed_noise, skip_uniforms
from monai_ext.kernels.separable import sample_separable
from monai_ext.kernels.smoothing import smooth
from monai_ext.kernels.taps import bicubic_taps
from monai_ext.transforms._mixins.array_form import KEY, Options, PlannedArray
from monai_ext.transforms._mixins.planned import DataDict, Planned, Steps, Volumes, drop_in
from monai_ext.transforms._steps.deformation import DeformStep
from monai_ext.transforms._steps.step import Step, skip
from monai_ext.transforms.affine import moved_by
from monai_ext.transforms.deferred.bad_input import check_output
from monai_ext.transforms.deferred.geometry import Shape, about_middles, as_shape, middle
from monai_ext.transforms.deferred.randomness import Drawing
from monai_ext.transforms.deferred.volume import Volume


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


Settings = Callable[[Hashable], dict[str, Any]]


def _output_shape(volumes: Volumes, size: Any, rank: int) -> Shape:
    if any(volume.rank != rank for volume in volumes.values()):
        raise ValueError(f"it takes channel-first {rank}D images")
    key, first = next(iter(volumes.items()))
    shape = as_shape(fall_back_tuple(size, first.shape))
    check_output(key, first, shape)  # Before the draws, which are as many as the voxels.
    return shape


def _unmoved(volumes: Volumes, shape: Shape, settings: Settings) -> Steps:
    """MONAI resamples even so. That changes no label, but it leaves traces of an image in the zeros beside it."""
    identity = np.eye(len(shape) + 1, dtype=np.float32)
    steps = {key: moved_by(identity, volume.shape, shape, **settings(key)) for key, volume in volumes.items()}
    return {
        key: skip(shape, to_float=True) if step.source_shape == shape and step.sampling[0] != "linear" else step
        for key, step in steps.items()
    }


def _deformed(volumes: Volumes, shape: Shape, settings: Settings, given: Any, kind: type, **field: Any) -> Steps:
    draw_motion(given)
    motion, shared = motion_of(given.rand_affine_grid, len(shape)), list[Any]()
    return {
        key: kind(about_middles(motion, v.shape, shape), v.shape, shape, **settings(key), **field, _shared=shared)
        for key, v in volumes.items()
    }


def _skip_noise(given: Any, shape: Any) -> None:
    """The noise's state is saved and moved on, for a hit to draw."""
    given._noise = given.R.get_state(legacy=False), (3, *shape)
    skip_uniforms(given.R, 3 * math.prod(shape))


def _by_noise(volumes: Volumes, shape: Shape, settings: Settings, given: Any) -> Steps:
    noise = {"random_state": given._noise[0], "sigma": given.sigma, "magnitude": given.magnitude}
    return _deformed(volumes, shape, settings, given, NoiseStep, **noise)


def _by_control_points(volumes: Volumes, shape: Shape, settings: Settings, given: Any) -> Steps:
    grid = given.deform_grid
    spacing = fall_back_tuple(grid.spacing, (1.0, 1.0))
    points = np.asarray(create_control_grid(shape, spacing, homogeneous=False))
    grid.randomize(points.shape[1:])
    points = (points + grid.rand_mag * grid.random_offset).astype(np.float32)
    return _deformed(volumes, shape, settings, given, ControlGridStep, points=points, spacing=spacing)


class _ArrayElastic(PlannedArray, Drawing, monai.InvertibleTransform):
    _rotates = True
    _rank: int

    def _plan(self, volume: Volume, options: Options) -> Step:
        volumes: Volumes = {KEY: volume}
        shape, settings = (
            _output_shape(volumes, self._option(options, "spatial_size"), self._rank),
            self._settings(options),
        )
        if options.get("randomize", True):
            self.randomize(shape)
        if not is_hit(self):
            return _unmoved(volumes, shape, lambda _: settings)[KEY]
        return (_by_noise if self._rank == 3 else _by_control_points)(volumes, shape, lambda _: settings, self)[KEY]


class _Elastic(Planned, Drawing, monai.InvertibleTransform):
    _rotates = True


@drop_in
class Rand3DElastic(_ArrayElastic, monai.Rand3DElastic):
    """Deform by smoothed random noise, followed by a random affine motion.

    >>> Rand3DElastic((5, 8), (100, 200), prob=0.5)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    _rank = 3

    def randomize(self, grid_size: Any) -> None:
        """Make MONAI's draws. The noise itself is drawn only when it is used."""
        monai.RandomizableTransform.randomize(self, None)
        if is_hit(self):
            draw_elastic(self, lambda: _skip_noise(self, grid_size))

    @property
    def rand_offset(self) -> np.ndarray:  # type: ignore[override]
        """The latest draw's noise."""
        return signed_noise(*self._noise)


@drop_in
class Rand3DElasticd(_Elastic, monai.Rand3DElasticd):
    """Deform by smoothed random noise, followed by a random affine motion.

    >>> deform = Rand3DElasticd(["image", "label"], (5, 8), (100, 200), prob=0.5, mode=("bilinear", "nearest"))
    >>> deform(sample)["image"].shape
    torch.Size([1, 40, 48, 40])
    """

    def _plan(self, volumes: Volumes, sample: DataDict) -> Steps:
        inner = self.rand_3d_elastic
        shape = _output_shape(volumes, inner.spatial_size, 3)
        draw_elasticd(self, lambda: _skip_noise(inner, shape))
        if not is_hit(self):
            return _unmoved(volumes, shape, self._settings)
        return _by_noise(volumes, shape, self._settings, inner)


@drop_in
class Rand2DElastic(_ArrayElastic, monai.Rand2DElastic):
    """Deform by moving a grid of control points at random, followed by a random affine motion.

    >>> Rand2DElastic((10, 10), (1, 2), prob=0.5)(sample["image"][..., 20]).shape
    torch.Size([1, 40, 48])
    """

    _rank = 2


@drop_in
class Rand2DElasticd(_Elastic, monai.Rand2DElasticd):
    """Deform by moving a grid of control points at random, followed by a random affine motion.

    >>> deform = Rand2DElasticd(["image", "label"], (10, 10), (1, 2), prob=0.5, mode=("bilinear", "nearest"))
    >>> deform({key: volume[..., 20] for key, volume in sample.items()})["image"].shape
    torch.Size([1, 40, 48])
    """

    def _plan(self, volumes: Volumes, sample: DataDict) -> Steps:
        inner = self.rand_2d_elastic
        shape = _output_shape(volumes, inner.spatial_size, 2)
        self.randomize(None)
        inner.randomize(shape)
        if not is_hit(self):
            return _unmoved(volumes, shape, self._settings)
        return _by_control_points(volumes, shape, self._settings, inner)
