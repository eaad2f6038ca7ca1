"""Dice and intersection over union, from counts of voxels."""

from collections.abc import Mapping
from typing import Any

import monai.metrics
import numpy as np
import torch

from monai_ext._monai.metrics import Scoring
from monai_ext.kernels.regions import Region, overlap
from monai_ext.metrics.masks import ByMonai, NotMasks, Pair, call_like, is_special, signed_like, takes_label_maps


def dice_of(predicted: Region | None, true: Region | None) -> float:
    """NaN if both are empty."""
    if predicted and true:
        return 2 * overlap(predicted, true) / (predicted.size + true.size)
    return 0.0 if predicted or true else np.nan


def _dices(pair: Pair, ignore_empty: bool) -> np.ndarray:
    values = pair.empty()
    for place, predicted, true in pair.regions():
        values[place] = dice_of(predicted, true) if true else np.nan if ignore_empty else not predicted
    return values


def _dice(y_pred: Any, y: Any, by_monai: ByMonai, options: Mapping[str, Any]) -> Any:
    pair = Pair.of(y_pred, y, options["num_classes"], options["include_background"])
    if pair is None or is_special(options) or (pair.y.is_cuda and pair.y_pred.shape[1] > 1):
        return by_monai(y_pred, y)
    try:
        return pair.result(_dices(pair, options["ignore_empty"]))
    except NotMasks as error:
        if error.name == "y" and pair.y.shape[1] > 1:  # Soft labels weigh each voxel.
            return by_monai(y_pred, y)
        raise


def _iou(y_pred: Any, y: Any, by_monai: ByMonai, options: Mapping[str, Any]) -> Any:
    pair = Pair.of(y_pred, y, options["num_classes"], options["include_background"])
    if pair is None:
        return by_monai(y_pred, y)
    if is_special(options) or (pair.y.is_cuda and pair.y_pred.shape[1] == pair.y.shape[1] > 1):
        return by_monai(*pair.one_hot())
    try:
        dice = _dices(pair, options["ignore_empty"])
    except NotMasks:
        if all(x.min() >= 0 and x.max() <= 1 for x in pair.one_hot()):  # Probabilities have a soft overlap.
            return by_monai(*pair.one_hot())
        raise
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
