"""A segmenter's default augmentation."""

from collections.abc import Sequence
from typing import Any

import numpy as np

_ANGLE = 0.35
_THICK = 3  # From this ratio of the patch's spacings, tilting it would only blur it.


def planned_augmentation(
    spacing: np.ndarray, patch: Sequence[int], mirrored: Sequence[int], flat: int | None
) -> list[dict[str, Any]]:
    """The axes are the world's. Some patches stay unturned, so that the network also sees sharp ones."""
    angles = _ANGLE if flat is None else [_ANGLE * (axis == flat) for axis in range(3)]
    motion = {"rotate_range": angles, "rotate_prob": 0.5, "scale_range": [[0.85, 1.15]] * 3, "scale_prob": 0.5}
    in_plane = flat is None and spacing.max() >= _THICK * spacing.min()
    return [
        {
            "_target_": "RandWarpd",
            "keys": ["image", "label"],
            "label_keys": "label",
            "label_mode": "vote",
            "spatial_size": list(patch),
            "flip_prob": [0.5 * (axis in mirrored and axis != flat) for axis in range(3)],
            **motion,
            **({"in_plane": True} if in_plane else {}),
        },
        {"_target_": "RandScaleIntensityd", "keys": "image", "prob": 0.5, "factors": 0.25},
        {"_target_": "RandAdjustContrastd", "keys": "image", "prob": 0.3, "gamma": [0.75, 1.35]},
    ]
