"""Resizing and zooming, with the voxel rules of torch's ``interpolate``."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from monai import transforms as monai
from monai.networks.layers import gaussian_1d
from monai.transforms.utils import resolves_modes
from monai.utils import ensure_tuple, ensure_tuple_rep, fall_back_tuple

from monai_ext.kernels.taps import Taps, area_taps, bicubic_taps, point_taps
from monai_ext.transforms._engine.base import Planned, Sample, Steps, Volumes, drop_in
from monai_ext.transforms._engine.geometry import Shape, as_shape, scale_shift
from monai_ext.transforms._engine.modes import Mode, plain, sampling
from monai_ext.transforms._engine.randomness import Drawing
from monai_ext.transforms._engine.sampling import sample_taps, smoothed
from monai_ext.transforms._engine.step import Step, box, pad_settings, skip


@dataclass
class ResizeStep(Step):
    """Resize to ``resized``, then take the box of the output's shape that begins at ``start``."""

    resized: Shape = ()
    start: Shape = ()
    keeps_corners: bool = False
    sigmas: list[float] | None = None

    has_own_sampling = True

    @property
    def sampling(self) -> tuple[Mode, str]:
        return sampling("bilinear" if self.mode == "area" else self.mode, self.padding_mode, self.align_corners)

    def as_affine(self, **changes: Any) -> Step:
        return super().as_affine(**{"mode": "bilinear" if self.mode == "area" else self.mode} | changes)

    def compute(self, tensor: torch.Tensor) -> torch.Tensor:
        if self.sigmas:
            tensor = smoothed(tensor, [gaussian_1d(torch.tensor(sigma)).numpy() for sigma in self.sigmas])
        taps = []
        for size, count, start, length in zip(self.source_shape, self.resized, self.start, self.shape, strict=True):
            table = self._taps(size, count)
            if (start, length) != (0, count):
                table = table.pick(point_taps(np.arange(start, start + length), count, "nearest", self.sampling[1]))
            taps.append(table)
        return sample_taps(tensor, taps, self.fill)

    def _taps(self, size: int, count: int) -> Taps:
        if self.mode == "area":
            return area_taps(size, count)
        if self.mode in ("nearest", "nearest-exact") and not self.keeps_corners:
            # torch rounds these in float32, in ways that decide which voxel is taken. So ask it.
            ramp = torch.arange(size, dtype=torch.float32)[None, None]
            points = torch.nn.functional.interpolate(ramp, count, mode=str(self.mode))[0, 0].numpy()
            return point_taps(points, size, "nearest", "border")
        scale, shift = _line(size, count, self.keeps_corners)
        points, mode = np.arange(count) * scale + shift, str(self.sampling[0])
        return bicubic_taps(points, size) if mode == "bicubic" else point_taps(points, size, mode, "border")

    def inverse(self, shape: Shape, affine: np.ndarray) -> list[Step]:
        resized, steps = shape, []
        if as_shape(self.resized) != self.shape:
            self.check_result(shape)
            resized = as_shape(self.resized)
            steps.append(box(shape, [-start for start in self.start], resized))
        return [*steps, _resize(resized, self.source_shape, str(self.mode), self.keeps_corners)]


def _line(size: int, count: int, keeps_corners: bool) -> tuple[float, float]:
    """The scale and shift from an index among ``count`` voxels to one among ``size``."""
    if keeps_corners and size != count:
        return (size - 1) / max(count - 1, 1), 0.0
    return size / count, (size / count - 1) / 2


def _resize(source: Shape, resized: Shape, mode: str, corners: bool, keep_size: bool = False, **settings: Any) -> Step:
    if min(resized) < 1:
        raise ValueError(f"cannot resize an image of shape {source} to {resized}")
    shape = source if keep_size else resized
    # MONAI crops about index n // 2, and pads with the odd voxel at the end.
    start = tuple(n // 2 - m // 2 if n > m else -((m - n) // 2) for n, m in zip(resized, shape, strict=True))
    scale, shift = np.array([_line(size, count, corners) for size, count in zip(source, resized, strict=True)]).T
    matrix = scale_shift(scale, shift + scale * start)
    settings = {"padding_mode": "border"} | settings
    return ResizeStep(matrix, source, shape, mode, resized=resized, start=start, keeps_corners=corners, **settings)


def _interpolation(settings: dict[str, Any], rank: int) -> tuple[str, bool]:
    mode = plain(resolves_modes(settings.get("mode", "area"), torch_interpolate_spatial_nd=rank)[1])
    if mode == "bicubic" and rank != 2:
        raise ValueError("mode 'bicubic' is for 2D images: in 3D, choose 'trilinear'")
    if "align_corners" in settings and mode in ("area", "nearest", "nearest-exact"):
        raise ValueError(f"mode {mode!r} takes no align_corners: leave it None for that key")
    return mode, bool(settings.get("align_corners"))


@drop_in
class Resized(Planned, monai.Resized):
    """Resize to a shape, or to a length of the longest side.

    >>> resize = Resized(["image", "label"], spatial_size=(32, 32, 32), mode=("area", "nearest-exact"))
    >>> resize(sample)["image"].shape
    torch.Size([1, 32, 32, 32])
    """

    _moves_keys = False
    _resizes = True

    def _can_plan(self, volumes: Volumes) -> bool:
        size = self.resizer.spatial_size
        if self.resizer.size_mode == "longest":
            return isinstance(size, int)
        return all(len(ensure_tuple(size)) == volume.rank for volume in volumes.values())

    def _plan(self, volumes: Volumes, sample: Sample) -> Steps:
        steps: Steps = {}
        size: Any = self.resizer.spatial_size
        for key, volume in volumes.items():
            source = volume.shape
            if self.resizer.size_mode == "longest":
                shape = tuple(round(length * (size / max(source))) for length in source)
            else:
                shape = as_shape(fall_back_tuple(size, source))
            if shape == source:
                steps[key] = Step(np.eye(volume.rank + 1), source, shape, to_float=True)
            else:
                mode, corners = _interpolation(self._settings(key), volume.rank)
                steps[key] = _resize(source, shape, mode, corners, sigmas=self._sigmas(key, np.divide(source, shape)))
        return steps

    def _sigmas(self, key: Hashable, factors: np.ndarray) -> list[float] | None:
        index = self.keys.index(key)
        if not self.anti_aliasing[index] or factors.max() <= 1:
            return None
        given = self.anti_aliasing_sigma[index]
        sigmas = (factors - 1) / 2 if given is None else ensure_tuple_rep(given, len(factors))
        return np.where(factors > 1, sigmas, 0.0).tolist()


class _Zooming(Planned):
    _resizes = True

    @property
    def _zoomer(self) -> Any:
        """MONAI's array transform, which holds ``keep_size`` and the options for padding."""
        raise NotImplementedError

    def _padding(self, key: Hashable) -> dict[str, Any] | None:
        return pad_settings(self._settings(key).get("padding_mode", "edge"), self._zoomer.kwargs)

    def _can_plan(self, volumes: Volumes) -> bool:
        return all(self._padding(key) for key in volumes)

    def _zoom(self, volumes: Volumes, zoom: Any) -> Steps:
        steps = {}
        for key, volume in volumes.items():
            factors = ensure_tuple_rep(zoom, volume.rank)
            resized = tuple(math.floor(size * factor) for size, factor in zip(volume.shape, factors, strict=True))
            mode, corners = _interpolation(self._settings(key), volume.rank)
            steps[key] = _resize(
                volume.shape, resized, mode, corners, self._zoomer.keep_size, **self._padding(key) or {}
            )
        return steps


@drop_in
class Zoomd(_Zooming, monai.Zoomd):
    """Zoom by a fixed factor, and crop or pad to the old shape unless ``keep_size`` is off.

    >>> zoom = Zoomd(["image", "label"], zoom=1.2, mode=("trilinear", "nearest-exact"))
    >>> zoom(sample)["image"].shape
    torch.Size([1, 40, 48, 40])
    """

    @property
    def _zoomer(self) -> Any:
        return self.zoomer

    def _plan(self, volumes: Volumes, sample: Sample) -> Steps:
        return self._zoom(volumes, self.zoomer.zoom)


@drop_in
class RandZoomd(_Zooming, Drawing, monai.RandZoomd):
    """Zoom by a random factor, all keys alike.

    >>> zoom = RandZoomd(["image", "label"], prob=0.5, mode=("trilinear", "nearest-exact"))
    >>> zoom(sample)["image"].shape
    torch.Size([1, 40, 48, 40])
    """

    @property
    def _zoomer(self) -> Any:
        return self.rand_zoom

    def _plan(self, volumes: Volumes, sample: Sample) -> Steps:
        self.randomize(None)
        self.rand_zoom.randomize(next(iter(volumes.values())).tensor)
        if not self._do_transform:
            return {key: skip(volume.shape, to_float=True) for key, volume in volumes.items()}
        return self._zoom(volumes, self.rand_zoom._zoom)
