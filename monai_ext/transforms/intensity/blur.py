"""Gaussian smoothing and sharpening."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from monai import transforms as monai
from monai.networks.layers import gaussian_1d

from monai_ext.transforms._mixins.intensity import (
    IntensityTransform,
    PerKey,
    RandomIntensityTransform,
    RandomPerKey,
    are_numbers,
    runs,
)
from monai_ext.transforms._resampling.sampling import smoothed
from monai_ext.transforms.deferred.deferring import Options
from monai_ext.transforms.deferred.volume import Volume
from monai_ext.transforms.deferred.voxels import Voxels


def _blurred(voxels: Voxels, sigma: Any, approx: str) -> Voxels | None:
    rank = len(voxels.shape) - 1
    sigmas = sigma if isinstance(sigma, Sequence) else [sigma] * rank
    if not are_numbers(*sigmas):
        return None
    if len(sigmas) != rank:
        raise ValueError(f"sigma={sigma!r} needs one value for each of the {rank} axes")
    return smoothed(voxels, [gaussian_1d(torch.tensor(float(value)), approx=approx).numpy() for value in sigmas])


def _sharpened(voxels: Voxels, first: Any, second: Any, alpha: Any, approx: str) -> Voxels | None:
    once = _blurred(voxels, first, approx) if are_numbers(alpha) else None
    twice = once and _blurred(once, second, approx)
    if once is None or twice is None:
        return None
    values = np.subtract(once.source, twice.source, out=twice.source)
    values *= np.float32(alpha)
    values += once.source
    return twice


class _Filtering(IntensityTransform):
    _converts = True

    def _readable(self, volume: Volume) -> Voxels | None:
        """MONAI filters as many axes as the metadata say."""
        fits = volume.rank <= 3 and (not volume.has_meta or volume.spatial_ndim >= volume.rank)
        return super()._readable(volume) if fits else None


class GaussianSmooth(_Filtering, monai.GaussianSmooth):
    """Blur with a Gaussian of ``sigma`` voxels.

    >>> GaussianSmooth(sigma=1.0)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    def _values(self, voxels: Voxels, options: Options) -> Voxels | None:
        return _blurred(voxels, self.sigma, self.approx)


@runs("converter", GaussianSmooth)
class GaussianSmoothd(PerKey, monai.GaussianSmoothd): ...


class RandGaussianSmooth(_Filtering, RandomIntensityTransform, monai.RandGaussianSmooth):
    """Blur with a Gaussian whose width is drawn for each axis, with probability ``prob``.

    >>> RandGaussianSmooth(prob=0.5)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    def _values(self, voxels: Voxels, options: Options) -> Voxels | None:
        return _blurred(voxels, (self.x, self.y, self.z)[: len(voxels.shape) - 1], self.approx)


@runs("rand_smooth", RandGaussianSmooth)
class RandGaussianSmoothd(RandomPerKey, monai.RandGaussianSmoothd): ...


class GaussianSharpen(_Filtering, monai.GaussianSharpen):
    """Blur by ``sigma1``, then add ``alpha`` times the detail that a further blur by ``sigma2`` would remove.

    >>> GaussianSharpen(sigma1=1.0, sigma2=0.5)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    def _values(self, voxels: Voxels, options: Options) -> Voxels | None:
        return _sharpened(voxels, self.sigma1, self.sigma2, self.alpha, self.approx)


@runs("converter", GaussianSharpen)
class GaussianSharpend(PerKey, monai.GaussianSharpend): ...


class RandGaussianSharpen(_Filtering, RandomIntensityTransform, monai.RandGaussianSharpen):
    """Sharpen with drawn widths and strength, with probability ``prob``.

    >>> RandGaussianSharpen(prob=0.5)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    def _values(self, voxels: Voxels, options: Options) -> Voxels | None:
        rank = len(voxels.shape) - 1
        first, second = (self.x1, self.y1, self.z1)[:rank], (self.x2, self.y2, self.z2)[:rank]
        return None if self.a is None else _sharpened(voxels, first, second, self.a, self.approx)


@runs("rand_sharpen", RandGaussianSharpen)
class RandGaussianSharpend(RandomPerKey, monai.RandGaussianSharpend): ...
