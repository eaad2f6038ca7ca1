"""How well probabilities match labels."""

from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score


def measure(labels: np.ndarray, probabilities: np.ndarray) -> dict[str, Any]:
    """Compare class numbers of shape (scans,) with probabilities of shape (scans, classes).

    The AUC is the mean, over the classes that occur, of each against the rest. What the scans cannot define is None.
    """
    classes = probabilities.shape[1]
    confusion = np.zeros((classes, classes), dtype=int)
    np.add.at(confusion, (labels, probabilities.argmax(1)), 1)
    present = np.unique(labels)
    recalls = confusion.diagonal()[present] / confusion.sum(1)[present]
    positives = present[1:] if classes == 2 else present
    areas = [roc_auc_score(labels == k, probabilities[:, k]) for k in positives] if len(present) > 1 else []
    return {
        "auc": float(np.mean(areas)) if areas else None,
        "accuracy": float(confusion.trace() / len(labels)) if len(labels) else None,
        "balanced_accuracy": float(recalls.mean()) if len(labels) else None,
        "count": len(labels),
        "confusion": confusion.tolist(),
    }
