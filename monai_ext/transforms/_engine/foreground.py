"""Choose a foreground voxel without listing them all."""

import numpy as np
import torch


def foreground_voxel(labels: torch.Tensor, choice: float) -> np.ndarray | None:
    """The index of the non-zero voxel at the share ``choice`` of them all, or None if there is none.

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
