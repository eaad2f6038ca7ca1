"""How good one case's prediction is."""

import numpy as np
from scipy.special import softmax

from monai_ext.errors import InputError
from monai_ext.visualize import _classes


def mean_dice(truth: np.ndarray, predicted: np.ndarray, background: bool) -> float:
    """Average Dice over the foreground classes that are in either channel-first segmentation; 1 if there are none."""
    if truth.shape[1:] != predicted.shape[1:]:
        raise InputError(f"the prediction has shape {predicted.shape} and the label {truth.shape}")
    if not background and len(truth) == len(predicted) > 1:  # The masks may overlap.
        pairs = zip(_classes.masks_of(truth), _classes.masks_of(predicted), strict=True)
        both, sizes = np.array(
            [[np.count_nonzero(a & b), np.count_nonzero(a) + np.count_nonzero(b)] for a, b in pairs]
        ).T
    else:
        one = _classes.label_map(truth, background, predicted=False)
        other = _classes.label_map(predicted, background, predicted=True)
        marked = (one != 0) | (other != 0)
        one, other = one[marked], other[marked]
        numbers, sizes = np.unique(np.concatenate([one, other]), return_counts=True)
        shared, counts = np.unique(one[one == other], return_counts=True)
        both = np.zeros_like(sizes)
        both[np.searchsorted(numbers, shared)] = counts
        sizes[numbers == 0] = 0
    return float(np.mean(2 * both[sizes > 0] / sizes[sizes > 0])) if sizes.any() else 1.0


def class_of(label: np.ndarray) -> int:
    """Return the class that a number or a one-hot vector stands for."""
    label = label.ravel()
    if label.size > 1 and abs(label.sum() - 1) < 0.02:
        return int(label.argmax())
    if label.size != 1 or not float(label[0]).is_integer():
        raise InputError(f"the label {label.tolist()[:8]} is neither one class nor a one-hot vector")
    return int(label[0])


def look_like_logits(scores: np.ndarray) -> bool:
    """Tell scores of shape (cases, outputs) from probabilities, which lie in [0, 1] and, if several, add up to 1."""
    outside = np.any((scores < 0) | (scores > 1))
    return bool(outside or (scores.shape[1] > 1 and np.any(np.abs(scores.sum(axis=1) - 1) > 0.02)))


def class_probabilities(scores: np.ndarray, logits: bool) -> np.ndarray:
    """Return an array of shape (cases, classes). A lone output is the second class's of two."""
    if scores.shape[1] == 1:
        scores = np.hstack([np.zeros_like(scores) if logits else 1 - scores, scores])
    with np.errstate(invalid="ignore"):
        return softmax(scores, axis=1) if logits else scores
