"""A segmenter's default augmentation."""

from collections.abc import Sequence
from typing import Any

import numpy as np

_ANGLE = 0.35
_THICK = (
    3  # From this ratio of a patch's spacings, tilting it would blur it, and of its sides, take it out of the scan.
)


def planned_augmentation(
    spacing: np.ndarray, patch: Sequence[int], mirrored: Sequence[int], axes: Sequence[int]
) -> list[dict[str, Any]]:
    """``axes`` has the array's axis for each of the world's, of which ``mirrored`` are some.

    Some patches stay unturned, so that the network also sees sharp ones.
    """
    size, extent = np.array(patch)[axes], (spacing * patch)[axes]
    motion: dict[str, Any] = {"rotate_range": _ANGLE}
    if size.min() > 1 and spacing.max() >= _THICK * spacing.min():
        motion["in_plane"] = True
    elif size.min() == 1 or _THICK * extent.min() <= np.median(extent):
        across = size.argmin() if size.min() == 1 else extent.argmin()
        motion["rotate_range"] = [_ANGLE if axis == across else 0.0 for axis in range(3)]
    motion |= {"rotate_prob": 0.5, "scale_range": [[0.85, 1.15]] * 3, "scale_prob": 0.5}
    return [
        {
            "_target_": "RandWarpd",
            "keys": ["image", "label"],
            "label_keys": "label",
            "label_mode": "vote",
            "spatial_size": list(patch),
            "flip_prob": [0.5 * (axis in mirrored and patch[axes[axis]] > 1) for axis in range(3)],
            **motion,
        },
        {"_target_": "RandScaleIntensityd", "keys": "image", "prob": 0.5, "factors": 0.25},
        {"_target_": "RandAdjustContrastd", "keys": "image", "prob": 0.3, "gamma": [0.75, 1.35]},
    ]
