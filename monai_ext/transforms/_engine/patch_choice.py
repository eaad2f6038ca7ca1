"""Where a patch lies. Positions are indices of the source, and ``half`` is the patch's middle in source voxels.

Along an axis whose spacing is kept, the patch's voxels are put on the source's, so an unmoved patch is a plain crop.
"""

import numpy as np
import torch

from monai_ext.transforms._engine.geometry import Shape, middle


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


def foreground_voxel(labels: torch.Tensor, choice: float) -> np.ndarray | None:
    """The index of the non-zero voxel at the share ``choice`` of them all, found without listing them; or None.

    With several channels the first is the background, as in a one-hot map.
    """
    channels = labels.detach()[1:] if len(labels) > 1 else labels.detach()
    mask = (channels[0] if len(channels) == 1 else channels.any(dim=0)).cpu()
    array = (mask.float() if mask.dtype == torch.bfloat16 else mask).numpy()
    # NumPy counts bytes and booleans many times faster than it counts anything else.
    counts = np.cumsum([np.count_nonzero(plane if plane.itemsize == 1 else plane != 0) for plane in array])
    if counts[-1] == 0:
        return None
    wanted = int(choice * counts[-1])
    plane = int(np.searchsorted(counts, wanted, side="right"))
    return np.array([plane, *np.argwhere(array[plane])[wanted - counts[plane]]])
