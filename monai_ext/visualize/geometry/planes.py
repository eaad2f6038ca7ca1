"""Volumes to upright slices with square pixels, in the radiological convention."""

import numpy as np
from nibabel.orientations import apply_orientation, inv_ornt_aff, io_orientation
from PIL import Image
from scipy import ndimage

from monai_ext.io.images.grids import is_usable

# For slices across each RAS axis, the axes that run down and across the picture. Both run against their RAS
# direction, which puts superior (or anterior) at the top and the patient's right (or anterior) on the left.
DOWN_AND_ACROSS = {0: (2, 1), 1: (2, 0), 2: (1, 0)}
_LONGEST_SIDE = 512  # Thick slices are stretched to no more pixels than this, or than the volume's longest axis.
_MOST_PIXELS = 2**22  # A stack that would exceed both this and the volume's own size gets fewer slices.
_OBLIQUE = 1e-3  # The sine of the smallest tilt that is resampled.


def slices(levels: np.ndarray, affine: np.ndarray | None, axis: int, *, smooth: bool) -> np.ndarray:
    """Cut a volume of bytes into an array of shape (slice, row, column).

    Args:
        levels: grey levels or palette indices, of shape (I, J, K).
        affine: takes the column (i, j, k, 1) to RAS millimetres. Without a usable one, the array is cut as stored.
        axis: 0 for sagittal slices from left to right, 1 for coronal ones from back to front, 2 for axial ones
            upwards. Without an affine it is the array's axis.
        smooth: interpolate linearly, as suits intensities but not classes.
    """
    if affine is None or not is_usable(affine):
        return np.moveaxis(levels, axis, 0)
    orientation = io_orientation(affine)
    matrix = (affine @ inv_ornt_aff(orientation, levels.shape))[:3, :3]
    levels = apply_orientation(levels, orientation)

    down, across = DOWN_AND_ACROSS[axis]
    spacing = np.linalg.norm(matrix, axis=0)
    extent = np.abs(matrix) @ levels.shape
    longest = max(_LONGEST_SIDE, *levels.shape)
    step = np.full(3, max(min(spacing[down], spacing[across]), max(extent[down], extent[across]) / longest))
    step[axis] = max(spacing[axis], extent[axis] / longest)
    shape = np.maximum(np.round(extent / step).astype(int), 1)
    affordable = max(1, max(_MOST_PIXELS, levels.size) // (shape[down] * shape[across]))
    if shape[axis] > affordable:
        shape[axis], step[axis] = affordable, extent[axis] / affordable

    if np.abs(matrix / spacing - np.eye(3)).max() > _OBLIQUE:
        levels = _on_world_grid(levels, matrix, step, shape, smooth)
    stack = levels.transpose(axis, down, across)[:, ::-1, ::-1]
    if len(stack) > shape[axis]:
        stack = stack[evenly_spaced(shape[axis], len(stack))]
    size = (int(shape[across]), int(shape[down]))
    if stack.shape[:0:-1] == size:
        return stack
    resample = Image.Resampling.BILINEAR if smooth else Image.Resampling.NEAREST
    return np.stack([np.asarray(Image.fromarray(frame).resize(size, resample)) for frame in stack])


def evenly_spaced(count: int, length: int) -> np.ndarray:
    """Return the index at the middle of each of ``count`` equal parts of ``range(length)``."""
    return (2 * np.arange(count) + 1) * length // (2 * count)


def _on_world_grid(
    levels: np.ndarray, matrix: np.ndarray, step: np.ndarray, shape: np.ndarray, smooth: bool
) -> np.ndarray:
    """Resample onto a grid that runs along the RAS axes and shares the volume's centre."""
    to_voxel = np.linalg.inv(matrix) * step
    offset = (np.array(levels.shape) - 1) / 2 - to_voxel @ ((shape - 1) / 2)
    return ndimage.affine_transform(levels, to_voxel, offset, tuple(shape), order=int(smooth), mode="grid-constant")
