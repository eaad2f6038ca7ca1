"""A network's scores to probabilities, and a label to its class."""

import numpy as np
import torch

from monai_ext.errors import InputError


def probabilities_of(logits: torch.Tensor) -> torch.Tensor:
    """Softmax over the last axis, in float64 so that confident scans keep their order. One logit gives two classes."""
    return two_or_more_logits(logits).double().softmax(-1)


def two_or_more_logits(logits: torch.Tensor) -> torch.Tensor:
    return torch.cat([torch.zeros_like(logits), logits], -1) if logits.shape[-1] == 1 else logits


def class_probabilities(scores: np.ndarray, logits: bool) -> np.ndarray:
    """Return an array of shape (cases, classes). A lone output is the second class's of two."""
    if logits:
        return probabilities_of(torch.from_numpy(scores)).numpy()
    return np.hstack([1 - scores, scores]) if scores.shape[1] == 1 else scores


def look_like_logits(scores: np.ndarray) -> bool:
    """Tell scores of shape (cases, outputs) from probabilities, which lie in [0, 1] and, if several, add up to 1."""
    outside = np.any((scores < 0) | (scores > 1))
    return bool(outside or (scores.shape[1] > 1 and np.any(np.abs(scores.sum(axis=1) - 1) > 0.02)))


def class_of(label: np.ndarray) -> int:
    """Return the class that a number or a one-hot vector stands for."""
    label = label.ravel()
    if label.size > 1 and abs(label.sum() - 1) < 0.02:
        return int(label.argmax())
    if label.size != 1 or not float(label[0]).is_integer():
        raise InputError(f"the label {label.tolist()[:8]} is neither one class nor a one-hot vector")
    return int(label[0])
