"""Where each class lies in a label map, and how far apart two classes' surfaces are."""

import functools
from typing import NamedTuple

import numpy as np

from monai_ext.kernels._support.jit import compiled, inner, uint64

Box = tuple[slice, ...]

_NEAR = 8  # How far a surface is searched for, in voxels of the finest axis, before a k-d tree is used.


class StrayValue(ValueError):
    """A label map holds a value that is no class number. That value is the error's argument."""


class Region(NamedTuple):
    """One class within its bounding box."""

    box: Box
    inside: np.ndarray

    @property
    def size(self) -> int:
        return int(np.count_nonzero(self.inside))

    def within(self, box: Box) -> np.ndarray:
        """A view of the part that lies in a smaller box."""
        return self.inside[_relative(box, self.box)]


def boxes_of(labels: np.ndarray, classes: int) -> list[Box | None]:
    """The bounding box of each of the values ``range(classes)`` in a 2D or 3D array. Any other is a `StrayValue`."""
    if labels.flags.f_contiguous and not labels.flags.c_contiguous:
        return [box and box[::-1] for box in boxes_of(labels.T, classes)]
    volume = np.ascontiguousarray(labels.view(np.uint8) if labels.dtype == bool else labels)
    volume = volume.reshape((1, *volume.shape)[-3:])
    ends = np.zeros((classes, 3, 2), np.int64)
    ends[..., 0] = max(volume.shape)
    if (stray := _box_loop(volume, ends)) >= 0:
        raise StrayValue(volume.flat[stray].item())
    return [tuple(slice(*span) for span in box[-labels.ndim :]) if box[0][1] else None for box in ends.tolist()]


def region_of(labels: np.ndarray, number: int, box: Box | None) -> Region | None:
    return box and Region(box, labels[box] == number)  # type: ignore[return-value]


def overlap(first: Region, second: Region) -> int:
    """How many voxels are in both."""
    box = tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(first.box, second.box, strict=True))
    if any(span.start >= span.stop for span in box):
        return 0
    return int(np.count_nonzero(first.within(box) & second.within(box)))


def surface_distances(first: Region, second: Region, axes: np.ndarray, both_ways: bool = True) -> list[np.ndarray]:
    """For each voxel of the first surface, the float32 distance to the nearest of the second; and the other way.

    A surface voxel has a face on the outside. The columns of ``axes`` are one voxel's steps in the world.
    """
    offsets, lengths = _neighbours(tuple(map(tuple, axes.tolist())))
    margins = np.maximum(abs(offsets).max(axis=0), 1).tolist()
    pairs = zip(first.box, second.box, margins, strict=True)
    frame = tuple(slice(min(a.start, b.start) - more, max(a.stop, b.stop) + more) for a, b, more in pairs)
    shape = tuple(span.stop - span.start for span in frame)
    strides = np.cumprod((1, *shape[:0:-1]))[::-1].copy()
    surfaces = [_surface(region, frame, shape, strides) for region in (first, second)]
    places = [np.flatnonzero(surface) for surface in surfaces]

    def positions(indices: np.ndarray) -> np.ndarray:
        return np.transpose(np.unravel_index(indices, shape)) @ axes.T

    found = []
    for own, other in [(0, 1), (1, 0)][: 1 + both_ways]:
        distances = np.empty(len(places[own]), np.float32)
        _search_loop(places[own], surfaces[other], offsets @ strides, lengths, distances)
        if (far := np.flatnonzero(distances < 0)).size:
            from scipy.spatial import KDTree

            tree = KDTree(positions(places[other]), leafsize=32, balanced_tree=False, compact_nodes=False)
            distances[far] = tree.query(positions(places[own][far]))[0]
        found.append(distances)
    return found


def _relative(box: Box, frame: Box) -> Box:
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(box, frame, strict=True))


def _surface(region: Region, frame: Box, shape: tuple[int, ...], strides: np.ndarray) -> np.ndarray:
    """A flat mask of the region's surface voxels, over a frame that leaves an empty margin around the region."""
    inside, surface = np.zeros(shape, bool), np.zeros(shape, bool).reshape(-1)
    inside[_relative(region.box, frame)] = region.inside
    _surface_loop(inside.reshape(-1), strides[0], strides[-2], surface)
    return surface


@functools.lru_cache(16)
def _neighbours(steps: tuple[tuple[float, ...], ...]) -> tuple[np.ndarray, np.ndarray]:
    """Every offset within some distance, nearest first, and their lengths."""
    axes = np.array(steps)
    per_length = np.linalg.norm(np.linalg.inv(axes), axis=1)
    radius = _NEAR / per_length.max()
    limits = np.ceil(radius * per_length).astype(int)
    offsets = np.indices(tuple(2 * limits + 1)).reshape(len(axes), -1).T - limits
    lengths = np.linalg.norm(offsets @ axes.T, axis=1)
    order = np.argsort(lengths, kind="stable")[: np.count_nonzero(lengths <= radius)]
    return offsets[order], lengths[order].astype(np.float32)


@compiled
def _box_loop(volume: np.ndarray, ends: np.ndarray) -> int:
    """Return the flat index of a stray value, or -1. Most rows hold one value, which a vectorised pass finds out."""
    width = volume.shape[2]
    for i in range(volume.shape[0]):
        for j in range(volume.shape[1]):
            row, start = volume[i, j], 0
            is_uniform = _is_uniform(row)
            while start < width:
                value, stop = row[start], width if is_uniform else start + 1
                while stop < width and row[uint64(stop)] == value:
                    stop += 1
                if not 0 <= value < len(ends) or value != np.int64(value):
                    return (i * volume.shape[1] + j) * width + start
                box = ends[np.int64(value)]
                box[0, 0], box[1, 0], box[2, 0] = min(box[0, 0], i), min(box[1, 0], j), min(box[2, 0], start)
                box[0, 1], box[1, 1], box[2, 1] = i + 1, max(box[1, 1], j + 1), max(box[2, 1], stop)
                start = stop
    return -1


@inner
def _is_uniform(row: np.ndarray) -> bool:
    first, differs = row[0], False
    for k in range(uint64(len(row))):
        differs |= row[k] != first
    return not differs


@compiled
def _surface_loop(inside: np.ndarray, plane: int, row: int, out: np.ndarray) -> None:
    """In 2D, ``plane`` is ``row``."""
    far, near, one = uint64(plane), uint64(row), uint64(1)
    for at in range(far, uint64(len(out)) - far):
        across = inside[at - far] & inside[at + far] & inside[at - near] & inside[at + near]
        out[at] = inside[at] & ~(across & inside[at - one] & inside[at + one])


@compiled
def _search_loop(
    places: np.ndarray, surface: np.ndarray, offsets: np.ndarray, lengths: np.ndarray, out: np.ndarray
) -> None:
    for index, place in enumerate(places):
        out[index] = -1
        for number in range(len(offsets)):
            if surface[uint64(place + offsets[number])]:
                out[index] = lengths[number]
                break
