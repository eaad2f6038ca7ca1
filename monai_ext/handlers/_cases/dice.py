"""How well one case's segmentation overlaps its label, with the classes read as the pictures read them."""

import numpy as np

from monai_ext.errors import InputError
from monai_ext.visualize.inputs.classes import label_map, masks_of


def mean_dice(truth: np.ndarray, predicted: np.ndarray, background: bool) -> float:
    """Average Dice over the foreground classes that are in either channel-first segmentation; 1 if there are none."""
    if truth.shape[1:] != predicted.shape[1:]:
        raise InputError(f"the prediction has shape {predicted.shape} and the label {truth.shape}")
    if not background and len(truth) == len(predicted) > 1:  # The masks may overlap.
        pairs = zip(masks_of(truth), masks_of(predicted), strict=True)
        both, sizes = np.array(
            [[np.count_nonzero(a & b), np.count_nonzero(a) + np.count_nonzero(b)] for a, b in pairs]
        ).T
    else:
        one = label_map(truth, background, predicted=False)
        other = label_map(predicted, background, predicted=True)
        marked = (one != 0) | (other != 0)
        one, other = one[marked], other[marked]
        numbers, sizes = np.unique(np.concatenate([one, other]), return_counts=True)
        shared, counts = np.unique(one[one == other], return_counts=True)
        both = np.zeros_like(sizes)
        both[np.searchsorted(numbers, shared)] = counts
        sizes[numbers == 0] = 0
    return float(np.mean(2 * both[sizes > 0] / sizes[sizes > 0])) if sizes.any() else 1.0
