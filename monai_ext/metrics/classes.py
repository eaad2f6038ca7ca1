"""A classifier's measures, from class numbers of shape (cases,) and probabilities of shape (cases, classes)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn import metrics

_BINS = 10


def measure(labels: np.ndarray, chances: np.ndarray, predicted: np.ndarray | None = None) -> dict[str, Any]:
    """The AUC is the mean over `positive_classes`, each against the rest. What the cases cannot define is None."""
    predicted = chances.argmax(axis=1) if predicted is None else predicted
    # `balanced_accuracy_score` is this mean too, but warns of a predicted class that no label has.
    balanced = (
        metrics.recall_score(labels, predicted, labels=np.unique(labels), average="macro") if len(labels) else None
    )
    areas = [auc(labels == number, chances[:, number]) for number in positive_classes(labels, chances)]
    return {
        "auc": float(np.mean(areas)) if areas else None,
        "accuracy": float(metrics.accuracy_score(labels, predicted)) if len(labels) else None,
        "balanced_accuracy": None if balanced is None else float(balanced),
        "count": len(labels),
        "confusion": confusion(labels, chances, predicted).tolist(),
    }


def named_measures(labels: np.ndarray, chances: np.ndarray, names: Sequence[str]) -> dict[str, float]:
    """Each measure, overall and as ``<measure>/<class>``. What the cases cannot define is left out."""
    found = measure(labels, chances) | {"calibration_error": calibration(labels, chances)[2]}
    del found["confusion"]
    predicted, numbers = chances.argmax(axis=1), range(len(names))
    per_class = metrics.precision_recall_fscore_support(labels, predicted, labels=numbers, zero_division=np.nan)
    for name, precision, recall, f1, _ in zip(names, *per_class, strict=True):
        scores = {"precision": precision, "recall": recall, "f1": f1}
        found |= {f"{kind}/{name}": score for kind, score in scores.items() if not np.isnan(score)}
    for number in _rankable(labels):
        found[f"auc/{names[number]}"] = auc(labels == number, chances[:, number])
        found[f"average_precision/{names[number]}"] = metrics.average_precision_score(
            labels == number, chances[:, number]
        )
    return {name: float(value) for name, value in found.items() if value is not None}


def confusion(labels: np.ndarray, chances: np.ndarray, predicted: np.ndarray | None = None) -> np.ndarray:
    """Counts, with a row for each true class and a column for each predicted one, by default the likeliest."""
    classes, predicted = chances.shape[1], chances.argmax(axis=1) if predicted is None else predicted
    if not len(labels):  # scikit-learn refuses empty arrays.
        return np.zeros((classes, classes), int)
    return metrics.confusion_matrix(labels, predicted, labels=range(classes))


def auc(actual: np.ndarray, scores: np.ndarray) -> float:
    return float(
        metrics.roc_auc_score(actual, ranks_of(scores))
    )  # It would refuse the NaN scores of a diverged network.


def weighted_auc(actual: np.ndarray, ranks: np.ndarray, weights: np.ndarray) -> float:
    """The AUC of one bootstrap resample. With no sort and no checks, it is 100 times as fast as scikit-learn's."""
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
    """Return each filled bin's mean probability and frequency, and their gap averaged over the cases.

    That average needs the bins' counts, which scikit-learn's ``calibration_curve`` does not return.
    """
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
