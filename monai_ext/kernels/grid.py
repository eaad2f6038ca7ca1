"""Source coordinates, rounded at each operation as torch rounds a grid on its way through ``grid_sample``.

The last bit decides a tie between two voxels, and whether a voxel is exactly 0 or gets a tiny share of a neighbour.
Later steps turn both into large differences, so the operations here are torch's, in its order and precision.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from monai_ext.kernels._support.jit import compiled, strict_inlined
from monai_ext.kernels._support.vectors import LANES, cast, fused, load_vector, store

_SINGLE, _DOUBLE = np.empty((0, 0), np.float32), np.empty((0, 0))

# Positions, matrix and finish, each in float32 and in float64. The one that is not in use is empty.
Tables = tuple[np.ndarray, ...]
NO_TABLES: Tables = (_SINGLE, _DOUBLE, _SINGLE, _DOUBLE, _SINGLE, _DOUBLE)


class Summing(IntEnum):
    PLAIN = 0  # Term by term, each product rounded.
    FUSED = 1  # Term by term, in fused multiply-adds.
    PAIRED = 2  # The even and the odd terms apart, fused. Only met from the last axis, in 3D.


class Grid(NamedTuple):
    """``(matrix @ position) * scale`` runs from -1 to 1 across the source.

    Args:
        positions: for each axis of the output, the positions of its voxels, in the matrix's dtype.
        matrix: ``(rank, rank + 1)``, float32 or float64.
        scale: one for each axis of the source. Its dtype is that of the sampling.
        align_corners: as in ``grid_sample``.
        last_first: whether the product sums from the last axis, as that of ``affine_grid`` does.
        mixes_in_double: whether values are interpolated in float64.
        summing: how the product adds up its terms.
    """

    positions: Sequence[np.ndarray]
    matrix: np.ndarray
    scale: np.ndarray
    align_corners: bool = False
    last_first: bool = False
    mixes_in_double: bool = False
    summing: Summing = Summing.PLAIN

    @property
    def is_separable(self) -> bool:
        square = self.matrix[:, :-1]
        return bool(np.count_nonzero(square) == np.count_nonzero(np.diagonal(square)))

    def lines(self, source: Sequence[int], padding: str) -> list[np.ndarray]:
        """For a separable grid, the source coordinate of each position along each axis."""
        lines = []
        for axis, finish in enumerate(self._finish(source, padding)[-len(source) :]):
            positions, row = np.array(self.positions[axis]), self.matrix[axis]
            lines.append(np.empty(len(positions)))
            _line(positions, row[axis], row[-1], finish, lines[-1])
        return lines

    def tables(self, source: Sequence[int], shape: Sequence[int], padding: str, order: Sequence[int]) -> Tables:
        """What the functions below read: in 3D, with the source's axes in ``order``."""
        rank, dtype = len(shape), self.matrix.dtype
        positions, matrix = np.zeros((3, max(shape) + LANES), dtype), np.zeros((3, 6), dtype)
        for row, line, size in zip(positions[3 - rank :], self.positions, shape, strict=True):
            if len(line) != size:
                raise ValueError(f"a grid must have a position for each voxel along each axis of {tuple(shape)}")
            row[:size], row[size:] = line, line[-1]
        matrix[3 - rank :, 3 - rank : 4], matrix[:, 4:] = self.matrix, (self.last_first, self.summing)
        finish = self._finish(source, padding)[list(order)]
        finish = finish if max(source) <= 2**24 else finish.astype(float)  # float32 could round the last index up.
        parts = (positions, matrix[list(order)], finish)
        return tuple(x for part in parts for x in ((part, _DOUBLE) if part.dtype == np.float32 else (_SINGLE, part)))

    def _finish(self, source: Sequence[int], padding: str) -> np.ndarray:
        """For each of three axes, the constants of `finished`. Only torch's 2D loop fuses the shift."""
        finish, rank = np.zeros((3, 5), self.scale.dtype), len(source)
        finish[3 - rank :, 0], finish[3 - rank :, 1] = self.scale, (np.array(source) - self.align_corners) / 2
        finish[3 - rank :, 2 if rank == 2 else 3] = 0 if self.align_corners else -0.5
        finish[3 - rank :, 4] = 0.5 if padding == "reflection" else 0
        return finish


@strict_inlined
def row_terms(row: np.ndarray, i: float, j: float) -> Any:
    """Every way of summing, as the operands of one chain of fused operations. A factor of 1 leaves a plain addition."""
    a, b, c, shift, last_first, summing = row[0], row[1], row[2], row[3], row[4] != 0, np.int64(row[5])
    zero, one = row.dtype.type(0), row.dtype.type(1)
    if summing == Summing.PAIRED:
        return zero, c, zero, zero, a, i, b * j + shift
    if summing == Summing.FUSED:
        return (zero, c, b, j, a, i, shift) if last_first else (fused(b, j, a * i), c, zero, zero, zero, zero, shift)
    return (zero, c, b * j, one, a * i, one, shift) if last_first else (zero, c, a * i + b * j, one, zero, zero, shift)


@strict_inlined
def product(along: Any, terms: Any) -> Any:
    before, c, b, j, a, i, shift = terms
    return fused(a, i, fused(b, j, fused(c, along, before))) + shift


@strict_inlined
def constants_of(finish: np.ndarray) -> Any:
    """A tuple stays in registers, where an array would be read again after each store."""
    return finish[0], finish[1], finish[2], finish[3], finish[4]


@strict_inlined
def finished(products: Any, finish: Any, dtype: Any, reflects: bool) -> Any:
    scale, half, fused_shift, later_shift, margin = finish
    point = fused(cast(products, dtype) * scale + 1, half, fused_shift) + later_shift
    # torch reflects the points inside too, which rounds them. Taking the margin off a negative one would round again.
    return abs(point + margin) - margin if reflects else point


@compiled
def _line(positions: np.ndarray, factor: float, shift: float, finish: np.ndarray, out: np.ndarray) -> None:
    zero, constants = positions.dtype.type(0), constants_of(finish)
    for k in range(0, len(out), LANES):
        along = load_vector(positions, k, len(out) - k)
        store(
            out,
            k,
            finished(
                product(along, (zero, factor, zero, zero, zero, zero, shift)), constants, finish.dtype, finish[4] != 0
            ),
            len(out) - k,
        )
