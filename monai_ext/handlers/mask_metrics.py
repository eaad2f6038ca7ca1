"""The metrics of segmentation, for an engine."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import monai.handlers

from monai_ext import metrics
from monai_ext.handlers._state.batches import unchanged
from monai_ext.metrics.masks import takes_label_maps
from monai_ext.registry import register
from monai_ext.transforms.deferred.deferring import recast


def _scoring_by(kind: type) -> Callable[[Any], Any]:
    """Recast the metric that MONAI's handler builds as ours, and add ``num_classes`` if the handler lacks it."""

    def decorate(cls: Any) -> Any:
        construct = cls.__init__

        @functools.wraps(construct)
        def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
            construct(self, *args, **kwargs)
            self.metric_fn = recast(self.metric_fn, kind)

        cls.__init__ = __init__
        return cls if "num_classes" in inspect.signature(construct).parameters else takes_label_maps(cls)

    return decorate


@register
@_scoring_by(metrics.DiceMetric)
class MeanDice(monai.handlers.MeanDice):
    """The mean Dice of an epoch, of one-hot masks or, with ``num_classes``, of label maps.

    >>> from monai_ext.handlers import from_engine
    >>> MeanDice(output_transform=from_engine(["pred", "label"])).attach(evaluator, "val_dice")
    """


@register
@_scoring_by(metrics.MeanIoU)
class MeanIoUHandler(monai.handlers.MeanIoUHandler):
    """The mean intersection over union of an epoch, of one-hot masks or, with ``num_classes``, of label maps.

    >>> from monai_ext.handlers import from_engine
    >>> MeanIoUHandler(output_transform=from_engine(["pred", "label"])).attach(evaluator, "val_iou")
    """


@register
@_scoring_by(metrics.HausdorffDistanceMetric)
class HausdorffDistance(monai.handlers.HausdorffDistance):
    """The mean Hausdorff distance of an epoch in voxels, of one-hot masks or, with ``num_classes``, of label maps.

    >>> from monai_ext.handlers import from_engine
    >>> HausdorffDistance(percentile=95, output_transform=from_engine(["pred", "label"])).attach(evaluator, "val_hd95")
    """


@register
@_scoring_by(metrics.SurfaceDistanceMetric)
class SurfaceDistance(monai.handlers.SurfaceDistance):
    """The mean surface distance of an epoch in voxels, of one-hot masks or, with ``num_classes``, of label maps.

    >>> from monai_ext.handlers import from_engine
    >>> SurfaceDistance(output_transform=from_engine(["pred", "label"])).attach(evaluator, "val_distance")
    """


@register
class SurfaceDice(monai.handlers.IgniteMetricHandler):
    """The mean surface Dice of an epoch, of one-hot masks or label maps.

    Args:
        class_thresholds: for each class that is scored, how many voxels its surface may be off.
        include_background: score class 0 too.
        reduction: how the cases and classes are summed up, as for MONAI's metrics.
        output_transform: takes the predictions and the labels from the engine's output.
        save_details: keep each case's scores in ``engine.state.metric_details``.

    Example:
        >>> from monai_ext.handlers import from_engine
        >>> SurfaceDice([1, 1], output_transform=from_engine(["pred", "label"])).attach(evaluator, "val_surface_dice")
    """

    def __init__(
        self,
        class_thresholds: Sequence[float],
        *,
        include_background: bool = False,
        reduction: str = "mean",
        output_transform: Callable[[Any], Any] = unchanged,
        save_details: bool = True,
    ) -> None:
        metric = metrics.SurfaceDiceMetric(list(class_thresholds), include_background, reduction=reduction)
        super().__init__(metric_fn=metric, output_transform=output_transform, save_details=save_details)
