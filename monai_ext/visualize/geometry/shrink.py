"""A volume with fewer voxels, in the same place."""

import numpy as np
from scipy import sparse

from monai_ext.visualize.geometry.space import Volume
from monai_ext.visualize.inputs.arrays import resized_affine


def shrunk(volume: Volume, most_voxels: float) -> Volume:
    """Downsample by averaging to at most so many voxels. The finest axes shrink first, so thick slices are kept."""
    old = shape = np.array(volume.values.shape)
    spacing = volume.spacing.min()
    while shape.prod() > max(most_voxels, 1):
        spacing *= 1.02
        shape = np.clip(old * volume.spacing / spacing, 1, old).astype(int)
    values = volume.values
    for axis in np.flatnonzero(shape < old):
        layers = np.moveaxis(values, axis, 0)
        weights = _overlaps(old[axis], shape[axis]).astype(np.result_type(values, np.float32))
        values = np.moveaxis((weights @ layers.reshape(len(layers), -1)).reshape(-1, *layers.shape[1:]), 0, axis)
    return Volume(values, resized_affine(volume.affine, volume.values.shape, values.shape))


def _overlaps(old: int, new: int) -> sparse.csr_array:
    """Return the share of each new cell, by row, that each old cell covers."""
    borders = np.union1d(np.arange(old + 1) * new, np.arange(new + 1) * old)
    return sparse.csr_array((np.diff(borders) / old, (borders[:-1] // old, borders[:-1] // new)), shape=(new, old))
