"""The augmentation, network and training settings for a config that leaves them out."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from monai_ext.models.config import TrainingSettings

Component = dict[str, Any]

_NEARLY_CUBIC = 1.1
_LAYERS = ((16, 2), (16, 1), (32, 2), (32, 1), (64, 2))
_SMALLEST_TO_HALVE = 6
_SCANS_SEEN = 32_000
_LARGE_SCANS_SEEN = 14_000
_MOST_VOXELS_OF_SMALL_SCANS = 40**3


def default_augmentation(size: Sequence[int], affine: np.ndarray, keeps_size: bool = False) -> list[Component]:
    """Vary the pose a little. Never mirror, because the side may be the very thing to tell."""
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    if len(size) == 3 and spacing.max() > _NEARLY_CUBIC * spacing.min():  # Rotating in voxels would distort these.
        shifts = (0.06 * np.abs(affine[:3, :3]) @ size).round(1).tolist()
        motion = {"rotate_range": 0.35, "translate_range": shifts}
        motion |= {} if keeps_size else {"scale_range": [[0.9, 1.1]] * 3}
        return [{"_target_": "RandWarpd", "keys": "image", **motion, "padding_mode": "border"}]
    return [
        {
            "_target_": "RandAffined",
            "keys": "image",
            "prob": 1.0,
            "rotate_range": [0.35] * (3 if len(size) == 3 else 1),
            **({} if keeps_size else {"scale_range": [0.1] * len(size)}),
            "translate_range": [round(0.06 * length, 1) for length in size],
            "padding_mode": "border",
        }
    ]


def training_augmentation(size: Sequence[int], affine: np.ndarray, keeps_size: bool = False) -> list[Component]:
    """Leave some scans alone, or the network would only ever see them blurred by interpolation."""
    steps = default_augmentation(size, affine, keeps_size)
    return [step | {"prob": 0.8} if "prob" in step else step for step in steps]


def default_network(channels: int, size: Sequence[int], outputs: int) -> Component:
    """Add layers until the last one sees a few voxels along each axis."""
    widths: list[int] = []
    strides: list[int | list[int]] = []
    while len(widths) < len(_LAYERS) or max(size) >= _SMALLEST_TO_HALVE:
        width, stride = _LAYERS[min(len(widths), len(_LAYERS) - 1)]
        steps = [stride if length >= _SMALLEST_TO_HALVE else 1 for length in size]
        size = [math.ceil(length / step) for length, step in zip(size, steps, strict=True)]
        widths.append(width)
        strides.append(steps[0] if len(set(steps)) == 1 else steps)
    return {
        "_target_": "SmallConvNet",
        "spatial_dims": len(size),
        "in_channels": channels,
        "out_channels": outputs,
        "channels": widths,
        "strides": strides,
        "pool_every_layer": True,
    }


def is_ours(network: Component) -> bool:
    return network["_target_"] == "SmallConvNet"


def completed_training(
    given: TrainingSettings, count: int, network: Component, size: Sequence[int], most_epochs: int
) -> TrainingSettings:
    """Fill in the settings that were not given.

    On large scans our network gets fewer epochs, in small batches so that it takes about as many steps. That loses
    less than a cheaper network would, which misses the smallest findings.
    """
    is_brief = is_ours(network) and math.prod(size) > _MOST_VOXELS_OF_SMALL_SCANS
    chosen = TrainingSettings(
        epochs=int(np.clip(round((_LARGE_SCANS_SEEN if is_brief else _SCANS_SEEN) / count), 10, most_epochs)),
        batch_size=8 if is_brief else int(np.clip(count // 16, 8, 16)),
        learning_rate=3e-3 if is_ours(network) else 3e-4,
        weight_decay=0.05,
    )
    return chosen.model_copy(update=given.model_dump(exclude_none=True))
