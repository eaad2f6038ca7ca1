"""A segmenter's default augmentation."""

from collections.abc import Sequence
from typing import Any

import numpy as np

_THICK = 3  # From this ratio of the patch's spacings, tilting it would only blur it.


def planned_augmentation(
    spacing: np.ndarray, patch: Sequence[int], mirrored: Sequence[int], flat: int | None
) -> list[dict[str, Any]]:
    """``mirrored`` are axes of the world. Some patches stay unturned, so that the network also sees sharp ones."""
    motion = {"rotate_range": 0.35, "rotate_prob": 0.4, "scale_range": [0.85, 1.15], "scale_prob": 0.4}
    in_plane = flat is not None or spacing.max() >= _THICK * spacing.min()
    return [
        {
            "_target_": "RandWarpd",
            "keys": ["image", "label"],
            "label_keys": "label",
            "label_mode": "vote",
            "spatial_size": list(patch),
            "flip_prob": [0.5 * (axis in mirrored) for axis in range(3)],
            **motion,
            **({"in_plane": True} if in_plane else {}),
        },
        {"_target_": "RandScaleIntensityd", "keys": "image", "prob": 0.3, "factors": 0.2},
        {"_target_": "RandAdjustContrastd", "keys": "image", "prob": 0.2, "gamma": [0.75, 1.35]},
    ]
