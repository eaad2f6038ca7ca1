"""Choose the voxel that the planes go through."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

_MOST_CELLS = 40  # Along an axis. Regions are found among blocks of voxels, since labelling voxels costs too much.


class Focus(NamedTuple):
    """A point well inside a region, and the corners of a box about that region."""

    point: np.ndarray
    low: np.ndarray
    high: np.ndarray


def largest_region(mask: np.ndarray) -> Focus | None:
    """Return the mask's largest region in voxel indices, or None if there is none."""
    rows = np.flatnonzero(mask.any(axis=(1, 2)))
    if rows.size == 0:
        return None
    shadow = np.asarray(mask[rows[0] : rows[-1] + 1].any(axis=0))
    spans = [rows, np.flatnonzero(shadow.any(axis=1)), np.flatnonzero(shadow.any(axis=0))]
    start = np.array([span[0] for span in spans])
    mask = mask[tuple(slice(span[0], span[-1] + 1) for span in spans)]

    block = -(-np.array(mask.shape) // _MOST_CELLS)
    counts = _block_sums(mask, block)
    regions, _ = ndimage.label(counts)
    largest = regions == np.bincount(regions.ravel(), counts.ravel()).argmax()
    density = ndimage.uniform_filter(np.where(largest, counts, 0).astype(np.float32), 5, mode="constant") * largest
    cells = np.argwhere(largest)
    cell = _nearest(density >= 0.9 * density.max(), cells.mean(axis=0))
    voxels = mask[tuple(slice(first, first + side) for first, side in zip(cell * block, block, strict=True))]
    point = cell * block + _nearest(voxels, np.argwhere(voxels).mean(axis=0))
    return Focus(start + point, start + cells.min(axis=0) * block, start + (cells.max(axis=0) + 1) * block - 1)


def _block_sums(mask: np.ndarray, block: np.ndarray) -> np.ndarray:
    sums = mask.view(np.uint8)
    for axis in np.argsort(np.abs(mask.strides))[::-1]:  # Summing the slowest axis first is fastest.
        layers = np.moveaxis(sums, axis, 0)
        total = layers[:: block[axis]].astype(np.min_scalar_type(block.prod()))
        for offset in range(1, block[axis]):
            part = layers[offset :: block[axis]]
            total[: len(part)] += part
        sums = np.moveaxis(total, 0, axis)
    return sums


def _nearest(candidates: np.ndarray, point: np.ndarray) -> np.ndarray:
    indices = np.argwhere(candidates)
    return indices[((indices - point) ** 2).sum(axis=1).argmin()]
