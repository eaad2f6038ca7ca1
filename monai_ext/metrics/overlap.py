"""Dice and intersection over union, from counts of voxels."""

from collections.abc import Mapping
from typing import Any

import monai.metrics
import numpy as np
import torch

from monai_ext._monai.metrics import Scoring
from monai_ext.kernels.regions import Region, overlap
from monai_ext.metrics.device_counts import counts_on_gpu
from monai_ext.metrics.masks import ByMonai, NotMasks, Pair, call_like, is_special, signed_like, takes_label_maps


def dice_of(predicted: Region | None, true: Region | None) -> float:
    """NaN if both are empty."""
    if predicted and true:
        return 2 * overlap(predicted, true) / (predicted.size + true.size)
    return 0.0 if predicted or true else np.nan


def _dices(pair: Pair, ignore_empty: bool) -> np.ndarray:
    if (counts := counts_on_gpu(pair)) is not None:
        predicted_sizes, true_sizes, common = counts
        scores = 2 * common / np.maximum(predicted_sizes + true_sizes, 1)
        return np.where(true_sizes > 0, scores, np.nan if ignore_empty else predicted_sizes == 0)
    values = pair.empty()
    for place, predicted, true in pair.regions():
        values[place] = dice_of(predicted, true) if true else np.nan if ignore_empty else not predicted
    return values


def _dice(y_pred: Any, y: Any, by_monai: ByMonai, options: Mapping[str, Any]) -> Any:
    pair = Pair.of(y_pred, y, options["num_classes"], options["include_background"])
    if pair is None or is_special(options):
        return by_monai(y_pred, y)
    try:
        return pair.result(_dices(pair, options["ignore_empty"]))
    except NotMasks as error:
        if error.name != "y" or not _has_soft_labels(pair):
            raise
    _check_predictions(pair)  # Those of the later cases have not been read yet.
    return by_monai(y_pred, y)


def _check_predictions(pair: Pair) -> None:
    _dices(pair._replace(y=pair.y_pred), True)


def _has_soft_labels(pair: Pair) -> bool:
    """MONAI weighs the voxels of several channels. Of one channel, it counts those that equal a class."""
    return pair.y.shape[1] > 1 or bool(pair.y.min() >= 0 and pair.y.max() <= max(pair.classes - 1, 1))


def _iou(y_pred: Any, y: Any, by_monai: ByMonai, options: Mapping[str, Any]) -> Any:
    pair = Pair.of(y_pred, y, options["num_classes"], options["include_background"])
    if pair is None:
        return by_monai(y_pred, y)
    if is_special(options):
        return by_monai(*pair.one_hot())
    try:
        dice = _dices(pair, options["ignore_empty"])
    except NotMasks:
        if not (_has_soft_labels(pair) and all(x.min() >= 0 and x.max() <= 1 for x in pair.one_hot())):
            raise
        if pair.y_pred.shape[1] < pair.classes:  # Probabilities have a soft overlap, but a label map holds none.
            _check_predictions(pair)
        return by_monai(*pair.one_hot())
    return pair.result(dice / (2 - dice))


class DiceMetric(Scoring, monai.metrics.DiceMetric):
    """Dice's overlap of each case and class, of one-hot masks or, with ``num_classes``, of label maps.

    >>> labels = sample["label"][None]
    >>> DiceMetric(include_background=False, num_classes=3)(labels, labels)
    tensor([[1., 1.]])
    """

    def _score(self, y_pred: Any, y: Any, by_monai: ByMonai, **options: Any) -> Any:
        return by_monai(y_pred, y) if options else _dice(y_pred, y, by_monai, vars(self.dice_helper))


@takes_label_maps
class MeanIoU(Scoring, monai.metrics.MeanIoU):
    """Intersection over union of each case and class, of one-hot masks or, with ``num_classes``, of label maps.

    >>> labels = sample["label"][None]
    >>> MeanIoU(include_background=False, num_classes=3)(labels, labels)
    tensor([[1., 1.]])
    """

    def _score(self, y_pred: Any, y: Any, by_monai: ByMonai, **options: Any) -> Any:
        return by_monai(y_pred, y) if options else _iou(y_pred, y, by_monai, {"num_classes": None, **vars(self)})


@signed_like(monai.metrics.compute_dice)
def compute_dice(*args: Any, **kwargs: Any) -> torch.Tensor:
    """What `DiceMetric` gives for one batch.

    >>> compute_dice(sample["label"][None], sample["label"][None], num_classes=3)
    tensor([[1., 1., 1.]])
    """
    return call_like(monai.metrics.compute_dice, _dice, args, kwargs)


@signed_like(monai.metrics.compute_iou)
def compute_iou(*args: Any, **kwargs: Any) -> torch.Tensor:
    """What `MeanIoU` gives for one batch.

    >>> compute_iou(sample["label"][None], sample["label"][None], num_classes=3)
    tensor([[1., 1., 1.]])
    """
    return call_like(monai.metrics.compute_iou, _iou, args, kwargs)
