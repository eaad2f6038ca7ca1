"""The augmentation of a config that names none, for training and for averaging several passes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

_NEARLY_CUBIC = 1.1


def default_augmentation(size: Sequence[int], affine: np.ndarray) -> list[dict[str, Any]]:
    """Vary the pose a little. Never mirror, because the side may be the very thing to tell."""
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    if len(size) == 3 and spacing.max() > _NEARLY_CUBIC * spacing.min():  # Rotating in voxels would distort these.
        shifts = (0.06 * np.abs(affine[:3, :3]) @ size).round(1).tolist()
        motion = {"rotate_range": 0.35, "scale_range": [[0.9, 1.1]] * 3, "translate_range": shifts}
        return [{"_target_": "RandWarpd", "keys": "image", **motion, "padding_mode": "border"}]
    return [
        {
            "_target_": "RandAffined",
            "keys": "image",
            "prob": 1.0,
            "rotate_range": [0.35] * (3 if len(size) == 3 else 1),
            "scale_range": [0.1] * len(size),
            "translate_range": [round(0.06 * length, 1) for length in size],
            "padding_mode": "border",
        }
    ]
