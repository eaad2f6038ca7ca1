"""How well one case's segmentation overlaps its label, with the classes read as the pictures read them."""

import numpy as np

from monai_ext.errors import InputError
from monai_ext.kernels.regions import Region, boxes_of, region_of
from monai_ext.metrics.overlap import dice_of
from monai_ext.visualize.inputs.classes import class_numbers, label_map, masks_of, renumbered
from monai_ext.visualize.inputs.overlaps import without_background


def mean_dice(truth: np.ndarray, predicted: np.ndarray, background: bool) -> float:
    """Average Dice over the foreground classes that are in either channel-first segmentation; 1 if there are none."""
    if truth.shape[1:] != predicted.shape[1:]:
        raise InputError(f"the prediction has shape {predicted.shape} and the label {truth.shape}")
    if len(truth) == len(predicted) > 1 and (apart := without_background([truth, predicted], background)):
        true, found = ([_foreground(mask, 2)[0] for mask in masks_of(each)] for each in apart)
    else:
        maps = [label_map(truth, background, predicted=False), label_map(predicted, background, predicted=True)]
        numbers = class_numbers(maps)  # Label values may be negative or huge, and `boxes_of` counts from 0.
        true, found = (_foreground(renumbered(each, numbers), len(numbers)) for each in maps)
    scores = [dice_of(*pair) for pair in zip(found, true, strict=True) if any(pair)]
    return float(np.mean(scores)) if scores else 1.0


def _foreground(labels: np.ndarray, classes: int) -> list[Region | None]:
    return [region_of(labels, number, box) for number, box in enumerate(boxes_of(labels, classes)[1:], 1)]
