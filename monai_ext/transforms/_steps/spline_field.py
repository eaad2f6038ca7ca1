"""A random displacement field of cubic B-splines, which is smooth and, within a limit, cannot fold."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from monai_ext.kernels import Displacement
from monai_ext.transforms._steps.deformation import DeformStep
from monai_ext.transforms._steps.modes import Mode

# Choi and Lee (2000): the map is one-to-one if no knot moves further, along any axis, than 1 / 2.48 of their spacing.
FOLD_LIMIT = 0.4


@dataclass
class SplineStep(DeformStep):
    """Knots lie ``knot_spacing`` output voxels apart, and each moves by up to ``strength`` of that along each axis."""

    knot_spacing: Any = ()
    strength: float = 0.0
    seed: int = 0

    @property
    def sampling(self) -> tuple[Mode, str]:
        return ("cubic", self.padding_mode) if self.mode == "bicubic" else super().sampling

    def make_displacement(self) -> Displacement | None:
        if self.strength == 0:
            return None
        knots = self._knots().astype(np.float32)
        *_, rows, columns = (self._basis(axis, np.arange(size)) for axis, size in enumerate(self.shape))
        planes = rows.astype(np.float32) @ (knots @ columns.T.astype(np.float32))
        if len(self.shape) == 2:
            return Displacement(planes)
        # The kernel interpolates the first axis row by row, so the dense field is never built.
        return Displacement(planes, *self._taps(0, np.arange(self.shape[0])))

    def to_source(self, points: np.ndarray) -> np.ndarray:
        """Where in the source the output indices (N, rank) read."""
        return (points + self._shifts(points)) @ self.matrix[:-1, :-1].T + self.matrix[:-1, -1]

    def to_output(self, points: np.ndarray) -> np.ndarray:
        """Where in the output the source indices (N, rank) appear."""
        unbent = np.linalg.solve(self.matrix[:-1, :-1], (points - self.matrix[:-1, -1]).T).T
        found = unbent.copy()
        for _ in range(500):
            error = unbent - found - self._shifts(found)
            if not (abs(error) > 1e-6).any():
                break
            found += 0.7 * error
        return found

    def _shifts(self, points: np.ndarray) -> np.ndarray:
        """The field at any points. Beyond the output it keeps the value at the edge."""
        if self.strength == 0:
            return np.zeros_like(points)
        inside = np.nan_to_num(points).clip(0, np.array(self.shape) - 1)
        bases = [self._basis(axis, line) for axis, line in enumerate(inside.T)]
        return np.einsum("cij,ni,nj->nc" if len(bases) == 2 else "cijk,ni,nj,nk->nc", self._knots(), *bases)

    def _count(self, axis: int) -> int:
        return int((self.shape[axis] - 1) / self.knot_spacing[axis]) + 4

    def _knots(self) -> np.ndarray:
        rank = len(self.shape)
        moves = np.random.RandomState(self.seed).uniform(-1, 1, (rank, *map(self._count, range(rank))))
        # An axis of one voxel gets no displacement, which could only leave the slice.
        reach = self.strength * np.array(self.knot_spacing) * (np.array(self.shape) > 1)
        return moves * reach.reshape(-1, *[1] * rank)

    def _taps(self, axis: int, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first of the four knots that bear on each position, and their weights."""
        scaled = positions / self.knot_spacing[axis]
        first = scaled.astype(np.int64)
        t = scaled - first
        u = 1 - t
        return first, np.stack([u**3, 4 - 3 * t * t * (2 - t), 4 - 3 * u * u * (2 - u), t**3], axis=1) / 6

    def _basis(self, axis: int, positions: np.ndarray) -> np.ndarray:
        first, weights = self._taps(axis, positions)
        basis = np.zeros((len(positions), self._count(axis)))
        np.put_along_axis(basis, first[:, None] + np.arange(4), weights, axis=1)
        return basis
