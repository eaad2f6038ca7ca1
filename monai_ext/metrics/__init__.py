"""How well predictions match labels. Every name that is not defined here is that of ``monai.metrics``."""

from monai_ext._monai.fall_through import fall_through as _fall_through
from monai_ext.metrics.overlap import DiceMetric, MeanIoU, compute_dice, compute_iou
from monai_ext.metrics.surfaces import (
    HausdorffDistanceMetric,
    SurfaceDiceMetric,
    SurfaceDistanceMetric,
    compute_average_surface_distance,
    compute_hausdorff_distance,
    compute_surface_dice,
)

__all__ = [
    "DiceMetric",
    "HausdorffDistanceMetric",
    "MeanIoU",
    "SurfaceDiceMetric",
    "SurfaceDistanceMetric",
    "compute_average_surface_distance",
    "compute_dice",
    "compute_hausdorff_distance",
    "compute_iou",
    "compute_surface_dice",
]

__getattr__ = _fall_through(__name__)
