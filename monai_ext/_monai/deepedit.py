"""The parts of DeepEdit's steps that draw random numbers."""

from typing import Any

import numpy as np

GUIDANCE_HOOKS = ("_apply", "_randomize", "_get_signal")  # A user's subclass may have replaced these.


def draw_slice(transform: Any, sample: Any, name: str) -> int | None:
    """One of the slices that the sample lists for this class, or None if it lists none."""
    transform._randomize(sample, name)
    return transform.sid[name]


def draw_points(transform: Any, mask: np.ndarray, index: int | None) -> np.ndarray:
    """Clicks within that slice of a channel-first mask, which is only read."""
    return transform._apply(mask, index)
