"""A classifier's measures, from class numbers of shape (cases,) and probabilities of shape (cases, classes)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

_BINS = 10


def measure(labels: np.ndarray, chances: np.ndarray, predicted: np.ndarray | None = None) -> dict[str, Any]:
    """The AUC is the mean over `positive_classes`, each against the rest. What the cases cannot define is None."""
    matrix, present = confusion(labels, chances, predicted), np.unique(labels)
    recalls = matrix.diagonal()[present] / matrix.sum(1)[present]
    areas = [auc(labels == number, chances[:, number]) for number in positive_classes(labels, chances)]
    return {
        "auc": float(np.mean(areas)) if areas else None,
        "accuracy": float(matrix.trace() / len(labels)) if len(labels) else None,
        "balanced_accuracy": float(recalls.mean()) if len(labels) else None,
        "count": len(labels),
        "confusion": matrix.tolist(),
    }


def named_measures(labels: np.ndarray, chances: np.ndarray, names: Sequence[str]) -> dict[str, float]:
    """Each measure, overall and as ``<measure>/<class>``. What the cases cannot define is left out."""
    from sklearn.metrics import average_precision_score  # It takes a second to import.

    found = measure(labels, chances) | {"calibration_error": calibration(labels, chances)[2]}
    matrix = np.array(found.pop("confusion"))
    for name, right, true, chosen in zip(names, matrix.diagonal(), matrix.sum(1), matrix.sum(0), strict=True):
        shares = {"precision": chosen, "recall": true, "f1": (chosen + true) / 2}
        found |= {f"{kind}/{name}": right / total for kind, total in shares.items() if total}
    for number in _rankable(labels):
        found[f"auc/{names[number]}"] = auc(labels == number, chances[:, number])
        found[f"average_precision/{names[number]}"] = average_precision_score(labels == number, chances[:, number])
    return {name: float(value) for name, value in found.items() if value is not None}


def confusion(labels: np.ndarray, chances: np.ndarray, predicted: np.ndarray | None = None) -> np.ndarray:
    """Counts, with a row for each true class and a column for each predicted one, by default the likeliest."""
    classes, predicted = chances.shape[1], chances.argmax(axis=1) if predicted is None else predicted
    return np.bincount(labels * classes + predicted, minlength=classes**2).reshape(classes, classes)


def auc(actual: np.ndarray, scores: np.ndarray) -> float:
    return weighted_auc(actual, ranks_of(scores), np.ones(len(actual)))


def weighted_auc(actual: np.ndarray, ranks: np.ndarray, weights: np.ndarray) -> float:
    """The chance that a positive case outranks a negative one, a tie counting half. New weights cost no sort."""
    positive, negative = weights * actual, weights * ~actual
    negatives_at = np.bincount(ranks, negative)
    beaten = (negatives_at.cumsum() - negatives_at / 2)[ranks]
    return (positive * beaten).sum() / (positive.sum() * negative.sum())


def ranks_of(scores: np.ndarray) -> np.ndarray:
    return np.unique(scores, return_inverse=True)[1]


def positive_classes(labels: np.ndarray, chances: np.ndarray) -> list[int]:
    """The second of two classes, or else all that occur; none if only one does."""
    return _rankable(labels)[chances.shape[1] == 2 :]


def calibration(labels: np.ndarray, chances: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Return each filled bin's mean probability and frequency, and their gap averaged over the cases."""
    if chances.shape[1] == 2:
        claimed, happened = chances[:, 1], labels == 1
    else:
        claimed, happened = chances.max(axis=1), chances.argmax(axis=1) == labels
    bins = np.searchsorted(np.linspace(0, 1, _BINS + 1)[1:-1], claimed)
    counts = np.bincount(bins)
    claims, hits = (np.bincount(bins, values)[counts > 0] for values in (claimed, happened))
    counts = counts[counts > 0]
    return claims / counts, hits / counts, float(np.abs(claims - hits).sum() / len(labels))


def _rankable(labels: np.ndarray) -> list[int]:
    present = np.unique(labels).tolist()
    return present if len(present) > 1 else []
