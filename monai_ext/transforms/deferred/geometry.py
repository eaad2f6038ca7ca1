"""Homogeneous matrices that act on columns of voxel indices: ``a @ b`` applies ``b`` first."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

Shape = tuple[int, ...]

_IDENTITIES = {np.eye(size).tobytes() for size in range(2, 6)}


def as_shape(sizes: Any) -> Shape:
    return tuple(int(size) for size in sizes)


def as_numbers(values: Any) -> np.ndarray:
    """A float64 array from a tensor on any device, an array or nested lists."""
    if isinstance(values, torch.Tensor):
        values = values.numpy(force=True)
    return np.asarray(values, np.float64)


def scale_shift(scale: ArrayLike, shift: ArrayLike) -> np.ndarray:
    """The matrix of ``scale * index + shift``, with one shift for each axis."""
    rank = np.size(shift)
    matrix = np.eye(rank + 1)
    matrix.flat[: rank * (rank + 2) : rank + 2] = scale
    matrix[:rank, rank] = shift
    return matrix


def is_identity(matrix: np.ndarray) -> bool:
    """For float64, and quick enough for every step. Adding 0 turns the -0 of some headers into 0."""
    return (matrix + 0.0).tobytes() in _IDENTITIES


def product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """By torch, as MONAI multiplies affines. NumPy rounds otherwise, which a later step can turn into another tie."""
    return torch.mm(torch.from_numpy(first), torch.from_numpy(second)).numpy()


def with_rank(matrix: np.ndarray, rank: int) -> np.ndarray:
    """Add axes that stay as they are, or drop the last ones."""
    if matrix.shape == (rank + 1, rank + 1):
        return matrix
    shared = min(rank, matrix.shape[1] - 1)
    result = np.eye(rank + 1)
    result[:shared, :shared], result[:shared, rank] = matrix[:shared, :shared], matrix[:shared, -1]
    return result


def middle(shape: Sequence[int]) -> np.ndarray:
    return (np.array(shape) - 1) / 2


def about_middles(motion: np.ndarray, source: Shape, output: Shape) -> np.ndarray:
    """Turn a motion between positions counted from each grid's middle into one between indices."""
    return scale_shift(1, middle(source)) @ np.asarray(motion, np.float64) @ scale_shift(1, -middle(output))


def voxel_sizes(affine: np.ndarray, rank: int) -> np.ndarray:
    return np.sqrt(np.square(affine[:-1, :rank]).sum(axis=0))


def reach(matrix: np.ndarray, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and highest source coordinate, along each axis, of an output of this shape."""
    spans = matrix[:-1, :-1] * (np.array(shape) - 1)
    return matrix[:-1, -1] + spans.clip(max=0).sum(axis=1), matrix[:-1, -1] + spans.clip(min=0).sum(axis=1)


def farthest(matrix: np.ndarray, shape: Shape) -> float:
    """The largest absolute coordinate that `reach` gives."""
    return float(np.abs(reach(matrix, shape)).max())
