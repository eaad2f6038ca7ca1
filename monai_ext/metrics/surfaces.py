"""Measures of the distance between two surfaces."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import monai.metrics
import numpy as np
import torch
from monai.metrics.utils import prepare_spacing

from monai_ext._monai.metrics import Scoring
from monai_ext.kernels.regions import surface_distances
from monai_ext.metrics.masks import ByMonai, Pair, call_like, is_special, signed_like, takes_label_maps

Options = Mapping[str, Any]


def hausdorff_of(distances: Sequence[np.ndarray], percentile: float | None) -> float:
    """The larger of each direction's percentile."""
    return max(float(one.max() if percentile is None else np.percentile(one, percentile)) for one in distances)


def share_within(distances: Sequence[np.ndarray], tolerance: float) -> float:
    return float(np.mean(np.concatenate(distances) <= np.float32(tolerance)))


def _measured(
    pair: Pair, by_monai: ByMonai, options: Options, measure: Callable[[list[np.ndarray], int], float], both_ways: bool
) -> Any:
    rank = pair.y.ndim - 2
    spacings = prepare_spacing(options.get("spacing"), len(pair.y), rank)
    axes = [np.eye(rank) * (1.0 if spacing is None else np.asarray(spacing, float)) for spacing in spacings]
    is_usual = options["distance_metric"] == "euclidean" and not options.get("use_subvoxels")
    if is_special(options) or not is_usual or not all(np.isfinite(one).all() and np.diag(one).all() for one in axes):
        return by_monai(*pair.one_hot())
    values, present = pair.empty(), torch.ones(2, len(pair.y), pair.classes, *[1] * rank)
    for (case, column), predicted, true in pair.regions():
        if predicted and true:
            values[case, column] = measure(surface_distances(predicted, true, axes[case], both_ways), column)
        else:
            present[0, case, column - len(pair.numbers)] = bool(predicted)
            present[1, case, column - len(pair.numbers)] = bool(true)
    if not present.all():  # The installed MONAI decides an empty class's score and warning.
        values = np.where(np.isnan(values), np.asarray(by_monai(*present)), values)
    return pair.result(values)


def _pair_of(y_pred: Any, y: Any, options: Options) -> Pair | None:
    return Pair.of(y_pred, y, options.get("num_classes"), options["include_background"])


def _hausdorff(y_pred: Any, y: Any, by_monai: ByMonai, options: Options) -> Any:
    if (pair := _pair_of(y_pred, y, options)) is None:
        return by_monai(y_pred, y)
    if (percentile := options["percentile"]) is not None and not 0 < percentile <= 100:
        return by_monai(*pair.one_hot())
    return _measured(pair, by_monai, options, lambda found, _: hausdorff_of(found, percentile), not options["directed"])


def _average(y_pred: Any, y: Any, by_monai: ByMonai, options: Options) -> Any:
    if (pair := _pair_of(y_pred, y, options)) is None:
        return by_monai(y_pred, y)
    return _measured(pair, by_monai, options, lambda found, _: np.concatenate(found).mean(), options["symmetric"])


def _surface_dice(y_pred: Any, y: Any, by_monai: ByMonai, options: Options) -> Any:
    tolerances = options["class_thresholds"]
    if len(tolerances) > 1 and not options.get("num_classes"):
        options = {**options, "num_classes": len(tolerances) + (not options["include_background"])}
    if (pair := _pair_of(y_pred, y, options)) is None:
        return by_monai(y_pred, y)
    if len(tolerances) != len(pair.numbers) or not all(0 <= tolerance < np.inf for tolerance in tolerances):
        return by_monai(*pair.one_hot())
    return _measured(pair, by_monai, options, lambda found, column: share_within(found, tolerances[column]), True)


@takes_label_maps
class HausdorffDistanceMetric(Scoring, monai.metrics.HausdorffDistanceMetric):
    """The Hausdorff distance of each case and class, of one-hot masks or, with ``num_classes``, of label maps.

    >>> labels = sample["label"][None]
    >>> HausdorffDistanceMetric(percentile=95, num_classes=3)(labels.roll(1, 2), labels, spacing=2.0)
    tensor([[2., 2.]])
    """

    def _score(self, y_pred: Any, y: Any, by_monai: ByMonai, **options: Any) -> Any:
        return _hausdorff(y_pred, y, by_monai, vars(self) | {"spacing": options.get("spacing")})


@takes_label_maps
class SurfaceDistanceMetric(Scoring, monai.metrics.SurfaceDistanceMetric):
    """The mean surface distance of each case and class, of one-hot masks or, with ``num_classes``, of label maps.

    >>> labels = sample["label"][None]
    >>> SurfaceDistanceMetric(symmetric=True, num_classes=3)(labels, labels, spacing=2.0)
    tensor([[0., 0.]])
    """

    def _score(self, y_pred: Any, y: Any, by_monai: ByMonai, **options: Any) -> Any:
        return _average(y_pred, y, by_monai, vars(self) | {"spacing": options.get("spacing")})


@takes_label_maps
class SurfaceDiceMetric(Scoring, monai.metrics.SurfaceDiceMetric):
    """The share of both surfaces that lies within a tolerance of the other, of one-hot masks or label maps.

    >>> labels = sample["label"][None]
    >>> SurfaceDiceMetric(class_thresholds=[2.0, 2.0])(labels.roll(1, 2), labels, spacing=2.0)
    tensor([[1., 1.]])
    """

    def _score(self, y_pred: Any, y: Any, by_monai: ByMonai, **options: Any) -> Any:
        return _surface_dice(y_pred, y, by_monai, vars(self) | {"spacing": options.get("spacing")})


@signed_like(monai.metrics.compute_hausdorff_distance)
def compute_hausdorff_distance(*args: Any, **kwargs: Any) -> torch.Tensor:
    """What `HausdorffDistanceMetric` gives for one batch.

    >>> compute_hausdorff_distance(sample["label"][None], sample["label"][None], num_classes=3)
    tensor([[0., 0.]])
    """
    return call_like(monai.metrics.compute_hausdorff_distance, _hausdorff, args, kwargs)


@signed_like(monai.metrics.compute_average_surface_distance)
def compute_average_surface_distance(*args: Any, **kwargs: Any) -> torch.Tensor:
    """What `SurfaceDistanceMetric` gives for one batch.

    >>> compute_average_surface_distance(sample["label"][None], sample["label"][None], num_classes=3)
    tensor([[0., 0.]])
    """
    return call_like(monai.metrics.compute_average_surface_distance, _average, args, kwargs)


@signed_like(monai.metrics.compute_surface_dice)
def compute_surface_dice(*args: Any, **kwargs: Any) -> torch.Tensor:
    """What `SurfaceDiceMetric` gives for one batch.

    >>> compute_surface_dice(sample["label"][None], sample["label"][None], [1.0, 1.0])
    tensor([[1., 1.]])
    """
    return call_like(monai.metrics.compute_surface_dice, _surface_dice, args, kwargs)
