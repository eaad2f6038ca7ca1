"""Surfaces in a scan that is only partly labelled. Where the labelling stops, a class has no surface."""

import numpy as np

from monai_ext.kernels.regions import Region


def labelled_surface(region: Region, ignored: Region) -> np.ndarray:
    """The indices of the region's voxels that have a face on a voxel outside both it and the ignored ones."""
    corner = np.array([span.start - 1 for span in region.box])
    covered = np.pad(region.inside, 1)
    shared = tuple(
        slice(max(a.start - 1, b.start), min(a.stop + 1, b.stop)) for a, b in zip(region.box, ignored.box, strict=True)
    )
    if all(span.start < span.stop for span in shared):
        here = tuple(slice(span.start - at, span.stop - at) for span, at in zip(shared, corner, strict=True))
        covered[here] |= ignored.within(shared)
    interior, middle = region.inside.copy(), [slice(1, -1)] * covered.ndim
    for axis in range(covered.ndim):
        for side in (slice(None, -2), slice(2, None)):
            interior &= covered[(*middle[:axis], side, *middle[axis + 1 :])]
    return np.argwhere(region.inside & ~interior) + corner + 1


def distances_between(first: np.ndarray, second: np.ndarray) -> list[np.ndarray]:
    """For each of the first points, the float32 distance to the nearest of the second; and the other way."""
    from scipy.spatial import KDTree

    return [KDTree(other).query(own)[0].astype(np.float32) for own, other in ((first, second), (second, first))]
