"""Gaussian noise, and the smooth drift of an MR scanner's field."""

from typing import Any

import numpy as np
import torch
from monai import transforms as monai
from numpy.polynomial.legendre import legvander

from monai_ext._monai.draws import drawn_coefficients, is_hit
from monai_ext._monai.transforms import BIAS_FIELD_HOOKS
from monai_ext.kernels import buffers
from monai_ext.kernels.normals import normal_noise
from monai_ext.transforms._mixins.intensity import RandomIntensityTransform, RandomPerKey, are_numbers, runs
from monai_ext.transforms.deferred.deferring import Options, for_randomize
from monai_ext.transforms.deferred.voxels import Voxels


class RandGaussianNoise(RandomIntensityTransform, monai.RandGaussianNoise):
    """Add Gaussian noise, with probability ``prob``. For a seed, it is MONAI's own noise.

    >>> RandGaussianNoise(prob=0.5, std=0.1)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    _converts = True

    def randomize(self, img: Any, mean: float | None = None) -> None:
        mean = self.mean if mean is None else mean
        if not (self.dtype is np.float32 and are_numbers(mean, self.std)):
            return super().randomize(img, mean)
        monai.RandomizableTransform.randomize(self, None)
        if is_hit(self):
            deviation = self.R.uniform(0, self.std) if self.sample_std else self.std
            self.noise = normal_noise(self.R, mean, deviation, tuple(img.shape))

    def _draw(self, image: Any, options: Options) -> None:
        self.randomize(for_randomize(self, image), options.get("mean", self.mean))

    def _values(self, voxels: Voxels, options: Options) -> Voxels | None:
        if self.noise is None:
            return None
        sizes = zip(self.noise.shape[::-1], voxels.shape[::-1], strict=False)
        if self.noise.ndim > len(voxels.shape) or any(drawn not in (1, size) for drawn, size in sizes):
            raise ValueError(
                f"the noise was drawn for the first key's shape {self.noise.shape}; give each its own step"
            )
        values = voxels.copy()
        values += self.noise
        return Voxels.fresh(values)


@runs("rand_gaussian_noise", RandGaussianNoise)
class RandGaussianNoised(RandomPerKey, monai.RandGaussianNoised): ...


class RandBiasField(RandomIntensityTransform, monai.RandBiasField):
    """Multiply by the exponential of a random polynomial of the position, with probability ``prob``.

    >>> RandBiasField(degree=3, prob=0.5)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    _hooks = BIAS_FIELD_HOOKS

    def _draw(self, image: Any, options: Options) -> None:
        self.randomize(for_randomize(self, image).shape[1:])

    def _values(self, voxels: Voxels, options: Options) -> Voxels | None:
        shape = voxels.shape[1:]
        if (
            len(shape) not in (2, 3) or np.abs(drawn_coefficients(self)).sum() > 80
        ):  # Beyond that, float32 may overflow.
            return None
        orders = np.indices((self.degree + 1,) * len(shape))
        terms = np.zeros(orders.shape[1:])
        terms[orders.sum(axis=0) <= self.degree if len(shape) == 3 else orders[1] <= orders[0]] = drawn_coefficients(
            self
        )
        *first, last = (legvander(np.linspace(-1, 1, size), self.degree) for size in shape)
        rows = first[0] @ terms if len(shape) == 2 else first[1] @ np.tensordot(first[0], terms, 1)
        field = buffers.empty(shape, np.float32)
        torch.matmul(torch.from_numpy(rows).float(), torch.from_numpy(last.T).float(), out=torch.from_numpy(field))
        values = voxels.copy()
        values *= np.exp(field, out=field)
        return Voxels.fresh(values)


@runs("rand_bias_field", RandBiasField)
class RandBiasFieldd(RandomPerKey, monai.RandBiasFieldd): ...
