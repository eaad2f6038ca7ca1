"""Sliding windows. Every other name is that of ``monai.inferers``."""

from monai_ext._monai.fall_through import fall_through as _fall_through
from monai_ext.inferers.nnunet import NnUNetInferer
from monai_ext.inferers.sliding import (
    SliceInferer,
    SlidingWindowInferer,
    SlidingWindowInfererAdapt,
    sliding_window_inference,
)

__all__ = [
    "NnUNetInferer",
    "SliceInferer",
    "SlidingWindowInferer",
    "SlidingWindowInfererAdapt",
    "sliding_window_inference",
]

__getattr__ = _fall_through(__name__)
