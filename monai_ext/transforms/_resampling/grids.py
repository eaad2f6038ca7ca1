"""The grids that MONAI hands to ``grid_sample``, described to the last bit without being built."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from monai.utils import get_equivalent_dtype

from monai_ext.kernels.grid import Grid, Summing
from monai_ext.transforms.deferred.geometry import Shape

_ALIGNED = 1e-4  # Below this off the diagonal, a grid is axis-aligned, so whole planes of it can land on ties.


def precision_of(dtype: Any, image: torch.dtype) -> str:
    """What a transform's ``dtype`` argument means for its grid. None stands for the image's."""
    dtype = image if dtype is None else dtype
    is_double = (
        dtype in (np.float64, torch.float64, float) or get_equivalent_dtype(dtype, torch.Tensor) == torch.float64
    )
    return "float64" if is_double else "float32"


def normalised_grid(matrix: np.ndarray, source: Shape, shape: Shape, precision: str, align_corners: bool) -> Grid:
    """The grid of ``AffineTransform``, which resamples for the spacing, matching and rotating transforms."""
    to_source, to_output = (_normalising(sizes, align_corners).astype(precision) for sizes in (source, shape))
    factors = [torch.from_numpy(part)[None] for part in (to_source, matrix.astype(precision), np.linalg.inv(to_output))]
    theta = (factors[0] @ factors[1] @ factors[2]).numpy()[0, :-1]  # Batched as in MONAI, to round alike.
    positions = [_spanning(size, precision, align_corners) for size in shape]
    in_double = precision == "float64" and _is_aligned(matrix)
    summing = _summing(len(shape), precision, last_first=True)
    return Grid(positions, theta, np.ones(len(shape), precision), align_corners, True, in_double, summing)


def centred_grid(motion: np.ndarray, source: Shape, shape: Shape, precision: str, align_corners: bool) -> Grid:
    """The grid of ``AffineGrid``: a motion, in its own dtype, of positions that count from the middle."""
    positions = [np.arange(size, dtype=motion.dtype) - (size - 1) / 2 for size in shape]
    in_double = precision == "float64" and _is_aligned(motion)
    summing = _summing(len(shape), motion.dtype.name, last_first=False)
    return Grid(positions, motion[:-1], _scales(source, precision), align_corners, False, in_double, summing)


def lines_grid(lines: Sequence[np.ndarray], source: Shape) -> Grid:
    """The grid of ``GridDistortion``, from its float32 coordinates."""
    positions = [line.astype(np.float32) - (size - 1) / 2 for line, size in zip(lines, source, strict=True)]
    return Grid(positions, np.eye(len(source), len(source) + 1, dtype=np.float32), _scales(source, "float64"))


@functools.cache
def _summing(rank: int, precision: str, last_first: bool) -> Summing:
    """How torch's BLAS adds up a grid. That depends on the CPU and on the product's form, so it is probed."""
    random = np.random.default_rng(0)
    matrix, points = (random.normal(size=(rank + 1, count)).astype(precision) for count in (rank + 1, 4096))
    # In order, the first 1 is lost in the large term. In pairs, both survive.
    matrix[0], points[:, :64] = [2**60, 1, -(2**60), 1][: rank + 1], 1
    if last_first:
        found = (torch.from_numpy(points.T.copy())[None] @ torch.from_numpy(matrix[:-1])[None].mT)[0].T.numpy()
    else:
        found = (torch.from_numpy(matrix) @ torch.from_numpy(points))[:-1].numpy()
    if last_first and found[0, 0] == 2:
        return Summing.PAIRED
    is_plain = np.array_equal(found, sum(matrix[:-1, [term]] * points[term] for term in range(rank + 1)))
    return Summing.PLAIN if is_plain else Summing.FUSED


def _scales(source: Shape, precision: str) -> np.ndarray:
    return np.array([2 / size for size in source], precision)


def _is_aligned(matrix: np.ndarray) -> bool:
    return int(np.count_nonzero(abs(matrix[:-1, :-1]) > _ALIGNED)) < len(matrix)


def _normalising(sizes: Shape, align_corners: bool) -> np.ndarray:
    """From indices to -1 and 1 at the two ends of each axis."""
    matrix, lengths = np.eye(len(sizes) + 1), np.array(sizes, np.float64)
    # torch divides a number by a tensor through the reciprocal.
    np.fill_diagonal(matrix[:-1, :-1], 1 / (np.maximum(lengths - 1, 1) if align_corners else lengths) * 2)
    matrix[:-1, -1] = -1 if align_corners else 1 / lengths - 1
    return matrix


@functools.lru_cache(256)
def _spanning(size: int, precision: str, align_corners: bool) -> np.ndarray:
    line = torch.linspace(-1, 1, size, dtype=getattr(torch, precision)) * (size > 1)
    return (line if align_corners else line * (size - 1) / size).numpy()
