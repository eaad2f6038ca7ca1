"""Planes through the patient's space, and what a volume shows on them."""

import copy
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from nibabel.orientations import apply_orientation, inv_ornt_aff, io_orientation
from PIL import Image
from scipy import ndimage

from monai_ext.visualize.geometry.planes import DOWN_AND_ACROSS, evenly_spaced

_STORED_DOWN_AND_ACROSS = {0: (1, 2), 1: (0, 2), 2: (0, 1)}
_ON_GRID = 1e-2  # In voxels, over a whole plane.


class Volume(NamedTuple):
    """Values of shape (I, J, K), flipped and transposed to the orientation that is closest to RAS."""

    values: np.ndarray
    affine: np.ndarray

    @classmethod
    def upright(cls, values: np.ndarray, affine: np.ndarray) -> "Volume":
        orientation = io_orientation(affine)
        return cls(apply_orientation(values, orientation), affine @ inv_ornt_aff(orientation, values.shape))

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    def world(self, voxels: np.ndarray) -> np.ndarray:
        """Take indices of shape (..., 3) to millimetres."""
        return voxels @ self.affine[:3, :3].T + self.affine[:3, 3]

    def on_grid_of(self, other: "Volume") -> np.ndarray:
        """Return the nearest value at each of the other's voxels."""
        matrix = np.linalg.solve(self.affine, other.affine)
        if self.values.shape == other.values.shape and np.allclose(matrix, np.eye(4), atol=1e-4):
            return self.values
        shape = other.values.shape
        return ndimage.affine_transform(self.values, matrix, output_shape=shape, order=0, mode="grid-constant")


class Plane(NamedTuple):
    """A rectangle across a world axis: its top left corner and its edges in millimetres, and its (rows, columns)."""

    axis: int
    corner: np.ndarray
    down: np.ndarray
    across: np.ndarray
    shape: tuple[int, int]

    def pixel(self, point: np.ndarray) -> tuple[int, int]:
        """Return the row and column of the point's projection."""
        row, column = ((point - self.corner) @ edge / (edge @ edge) for edge in (self.down, self.across))
        return int(row * self.shape[0]), int(column * self.shape[1])


class Space:
    """The box around an image, and the one scale at which all its planes are drawn.

    Args:
        image: what the box must hold.
        size: pixels for the box's longest side.
        convention: ``radiological``, ``neurological``, or ``stored`` for rows and columns that follow the axes.
    """

    def __init__(self, image: Volume, size: int, convention: str, *, flat: bool = False) -> None:
        corners = image.world(np.array(list(itertools.product(*((-0.5, side - 0.5) for side in image.values.shape)))))
        self.low, self.extent = corners.min(axis=0), np.ptp(corners, axis=0)
        self.pixels_per_mm = size / self.extent[: 2 if flat else 3].max()
        self.convention = convention
        self._slice_counts = np.maximum(np.round(self.extent / image.spacing), 1)

    def around(self, centre: np.ndarray, side: float) -> "Space":
        """Return a cube about a point, moved and cut to lie in this box, and drawn as large as it."""
        part = copy.copy(self)
        part.extent = np.minimum(side, self.extent)
        part.low = np.clip(centre - part.extent / 2, self.low, self.low + self.extent - part.extent)
        part.pixels_per_mm *= self.extent.max() / part.extent.max()
        return part

    def plane(self, axis: int, position: float) -> Plane:
        stored = self.convention == "stored"
        corner, edges = self.low.copy(), []
        corner[axis] = position
        for along in (_STORED_DOWN_AND_ACROSS if stored else DOWN_AND_ACROSS)[axis]:
            edge = np.eye(3)[along] * self.extent
            if not stored and not (along == 0 and self.convention == "neurological"):
                corner, edge = corner + edge, -edge
            edges.append(edge)
        rows, columns = (max(1, int(np.abs(edge).max() * self.pixels_per_mm + 0.501)) for edge in edges)
        return Plane(axis, corner, edges[0], edges[1], (rows, columns))

    def slice_positions(self, axis: int) -> np.ndarray:
        """Return the middle of each slice across a world axis, in millimetres."""
        count = self._slice_counts[axis]
        return self.low[axis] + (np.arange(count) + 0.5) * self.extent[axis] / count


def edge_letters(plane: Plane) -> str:
    """Return the patient's directions at the top, bottom, left and right."""
    ends = []
    for edge in (plane.down, plane.across):
        along = int(np.abs(edge).argmax())
        ends.append(("LR", "PA", "IS")[along][:: 1 if edge[along] > 0 else -1])
    return "".join(ends)


def cut_classes(volume: Volume, plane: Plane) -> np.ndarray:
    """Return the class of the voxel under each pixel, and 0 outside the volume."""
    classes = _sample(volume, plane, 0, 0)
    rows, columns = map(evenly_spaced, plane.shape, classes.shape)
    return classes.take(rows, axis=0).take(columns, axis=1)


def cut_levels(
    volume: Volume, plane: Plane, to_bytes: Callable[[np.ndarray], np.ndarray], outside: float
) -> np.ndarray:
    """Return smoothly interpolated bytes for each pixel."""
    levels = Image.fromarray(to_bytes(_sample(volume, plane, 1, outside)))
    return np.asarray(levels.resize(plane.shape[::-1], Image.Resampling.BICUBIC))


def _sample(volume: Volume, plane: Plane, order: int, outside: float) -> np.ndarray:
    """Return the stored slice if the plane coincides with one, and otherwise interpolate at every pixel."""
    to_voxel = np.linalg.inv(volume.affine)
    corner = to_voxel[:3, :3] @ plane.corner + to_voxel[:3, 3]
    edges = to_voxel[:3, :3] @ np.stack([plane.down, plane.across], axis=1)
    whole = np.round(edges)
    borders = np.delete(corner, plane.axis) + 0.5
    is_slice = np.count_nonzero(whole) == 2 and not whole[plane.axis].any() and np.abs(edges - whole).max() < _ON_GRID
    shape = np.array(plane.shape)
    if is_slice and np.abs(borders - np.round(borders)).max() < _ON_GRID:
        shape, order = np.abs(whole).sum(axis=0).astype(int), 0
        index = math.floor(corner[plane.axis] + 0.5)
        if (stored := _whole_slice(volume.values, plane.axis, index, np.round(borders), whole)) is not None:
            return stored
    steps = edges / shape
    matrix, offset = np.column_stack([steps, np.zeros(3)]), corner + steps.sum(axis=1) / 2
    if order == 0:
        values = ndimage.affine_transform(volume.values, matrix, offset, (*shape, 1), None, 0, "grid-constant", outside)
        return values[..., 0]
    # Fading into the outside would darken half of a thick outer slice, so the volume ends sharply where its voxels do.
    values = ndimage.affine_transform(volume.values, matrix, offset, (*shape, 1), np.float64, 1, "nearest")[..., 0]
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    for start, (per_row, per_column), side in zip(offset, steps, volume.values.shape, strict=True):
        values[np.abs(start - (side - 1) / 2 + rows * per_row + columns * per_column) > side / 2] = outside
    return values


def _whole_slice(values: np.ndarray, axis: int, index: int, start: np.ndarray, edges: np.ndarray) -> np.ndarray | None:
    """Return a view if the plane covers exactly one slice. ``start`` and ``edges`` count voxel borders."""
    lengths, sides = np.delete(edges.sum(axis=1), axis), np.delete(values.shape, axis)
    if (
        index not in range(values.shape[axis])
        or np.any(np.abs(lengths) != sides)
        or np.any(start != sides * (lengths < 0))
    ):
        return None
    stored = np.flip(np.moveaxis(values, axis, 0)[index], tuple(np.flatnonzero(lengths < 0)))
    return stored if np.delete(edges, axis, axis=0)[0, 0] else stored.T
