"""The step that resizes, with the voxel rules of torch's ``interpolate``."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from monai.networks.layers import gaussian_1d
from monai.transforms.utils import resolves_modes

from monai_ext.kernels import Window
from monai_ext.kernels.exact_zeros import settle_means
from monai_ext.kernels.taps import Taps, area_taps, bicubic_taps, point_taps
from monai_ext.transforms._resampling import torch_backend
from monai_ext.transforms._resampling.sampling import move_voxels, sample_taps, smoothed
from monai_ext.transforms._steps.modes import Mode, plain, sampling
from monai_ext.transforms._steps.step import Step, box
from monai_ext.transforms.deferred.geometry import Shape, as_shape, scale_shift
from monai_ext.transforms.deferred.voxels import Voxels

_UNALIGNED = ("area", "nearest", "nearest-exact")  # torch takes no align_corners with these.


@dataclass
class ResizeStep(Step):
    """Resize to ``resized``, then take the box of the output's shape that begins at ``start``."""

    resized: Shape = ()
    start: Shape = ()
    keeps_corners: bool = False
    sigmas: list[float] | None = None
    precision: str = "float32"

    has_own_sampling = True

    @property
    def sampling(self) -> tuple[Mode, str]:
        return sampling("bilinear" if self.mode == "area" else self.mode, self.padding_mode, self.align_corners)

    def as_affine(self, **changes: Any) -> Step:
        return super().as_affine(**{"mode": "bilinear" if self.mode == "area" else self.mode} | changes)

    def compute(self, voxels: Voxels) -> Voxels:
        if self.sigmas:
            voxels = smoothed(voxels, [gaussian_1d(torch.tensor(sigma)).numpy() for sigma in self.sigmas])
        if not voxels.is_array and not (self.keeps_corners and self.mode in _UNALIGNED):
            return self._by_torch(voxels)
        taps = []
        for size, count, start, length in zip(self.source_shape, self.resized, self.start, self.shape, strict=True):
            table = resize_taps(size, count, str(self.mode), self.keeps_corners, self.precision)
            if (start, length) != (0, count):
                table = table.pick(point_taps(np.arange(start, start + length), count, "nearest", self.sampling[1]))
            taps.append(table)
        result = sample_taps(voxels, taps, self.fill)
        if self.mode == "area" and voxels.is_array and result.source.min() < 0:
            settle_means(voxels.array(), taps, result.source)
        return result

    def _by_torch(self, voxels: Voxels) -> Voxels:
        resized, mode = as_shape(self.resized), interpolation({"mode": self.mode}, len(self.shape))[0]
        voxels = torch_backend.resized(voxels, resized, mode, self.keeps_corners)
        return move_voxels(voxels, Window(scale_shift(1, self.start), resized, self.sampling[1], self.fill), self.shape)

    def inverse(self, shape: Shape, affine: np.ndarray) -> list[Step]:
        resized, steps = shape, []
        if as_shape(self.resized) != self.shape:
            self.check_result(shape)
            resized = as_shape(self.resized)
            steps.append(box(shape, [-start for start in self.start], resized))
        return [*steps, resize_step(resized, self.source_shape, str(self.mode), self.keeps_corners)]


@functools.lru_cache(1024)
def resize_taps(size: int, count: int, mode: str, keeps_corners: bool, precision: str = "float32") -> Taps:
    """torch places its samples in this precision, which decides ties and tiny weights, so the taps are read from it."""
    if mode == "area":
        return area_taps(size, count)
    ramp = torch.arange(size, dtype=getattr(torch, precision))[None, None]
    if mode in ("nearest", "nearest-exact") and not keeps_corners:
        return point_taps(
            torch.nn.functional.interpolate(ramp, count, mode=mode)[0, 0].numpy(), size, "nearest", "border"
        )
    scale, shift = _line(size, count, keeps_corners)
    points, kind = np.arange(count) * scale + shift, str(sampling(mode, "border")[0])
    if kind != "linear":
        return bicubic_taps(points, size) if kind == "bicubic" else point_taps(points, size, kind, "border")
    # Impulses on every third voxel show the weights of the nearest one's two neighbours.
    impulses = (ramp % 3 == torch.arange(3)[:, None]).to(ramp)
    weights = torch.nn.functional.interpolate(impulses, count, mode="linear", align_corners=keeps_corners)[0].numpy()
    nearest, positions = np.rint(points.clip(0, size - 1)).astype(np.int64), np.arange(count)
    offsets = weights[(nearest + 1) % 3, positions].astype(np.float64) - weights[(nearest - 1) % 3, positions]
    return point_taps(nearest + offsets, size, "linear", "border")


def _line(size: int, count: int, keeps_corners: bool) -> tuple[float, float]:
    """The scale and shift from an index among ``count`` voxels to one among ``size``."""
    if keeps_corners and size != count:
        return (size - 1) / max(count - 1, 1), 0.0
    return size / count, (size / count - 1) / 2


def resize_step(
    source: Shape, resized: Shape, mode: str, corners: bool, keep_size: bool = False, **settings: Any
) -> Step:
    if min(resized) < 1:
        raise ValueError(f"cannot resize an image of shape {source} to {resized}")
    shape = source if keep_size else resized
    # MONAI crops about index n // 2, and pads with the odd voxel at the end.
    start = tuple(n // 2 - m // 2 if n > m else -((m - n) // 2) for n, m in zip(resized, shape, strict=True))
    scale, shift = np.array([_line(size, count, corners) for size, count in zip(source, resized, strict=True)]).T
    matrix = scale_shift(scale, shift + scale * start)
    settings = {"padding_mode": "border"} | settings
    return ResizeStep(matrix, source, shape, mode, resized=resized, start=start, keeps_corners=corners, **settings)


def interpolation(settings: dict[str, Any], rank: int) -> tuple[str, bool]:
    mode = plain(resolves_modes(settings.get("mode", "area"), torch_interpolate_spatial_nd=rank)[1])
    if mode == "bicubic" and rank != 2:
        raise ValueError("mode 'bicubic' is for 2D images: in 3D, choose 'trilinear'")
    if "align_corners" in settings and mode in _UNALIGNED:
        raise ValueError(f"mode {mode!r} takes no align_corners: leave it None for that key")
    return mode, bool(settings.get("align_corners"))
