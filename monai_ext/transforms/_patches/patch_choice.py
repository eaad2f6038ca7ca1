"""Where a patch lies. Positions are indices of the source, and ``half`` is the patch's middle in source voxels.

Along an axis whose spacing is kept, the patch's voxels are put on the source's, so an unmoved patch is a plain crop.
"""

import numpy as np

from monai_ext.transforms._patches.voxel_sets import foreground_and_background
from monai_ext.transforms.deferred.geometry import Shape, middle
from monai_ext.transforms.deferred.voxels import Voxels


def placed_middle(source: Shape, patch: Shape, half: np.ndarray, shares: np.ndarray | None) -> np.ndarray:
    """The middle of a patch that lies at these shares of the room that it has, or else in the centre."""
    room = np.round(np.array(source) - 1 - 2 * half, 6)  # Negative where the patch is the larger.
    if shares is None:
        return half + np.where(np.isclose(half, middle(patch)), np.floor(room / 2), room / 2)
    return half + np.where(
        np.isclose(half, middle(patch)), np.floor(shares * (abs(room) + 1)) * np.sign(room), shares * room
    )


def middle_near(position: np.ndarray, patch: Shape, half: np.ndarray) -> np.ndarray:
    return np.where(np.isclose(half, middle(patch)), np.round(position - half % 1 + 1e-6) + half % 1, position)


def foreground_voxel(labels: Voxels, choice: float) -> np.ndarray | None:
    """The index of the foreground voxel at the share ``choice`` of them all, or None if there is none."""
    foreground, _ = foreground_and_background(labels, None, 0.0)
    if not len(foreground):
        return None
    return np.array(np.unravel_index(foreground[int(choice * len(foreground))], labels.shape[1:]))
