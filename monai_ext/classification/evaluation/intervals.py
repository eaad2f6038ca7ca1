"""AUC, sensitivity and specificity, with percentile bootstrap intervals."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from monai_ext.metrics.classes import ranks_of, weighted_auc

RESAMPLES = 2000
_MEASURES = ("auc", "sensitivity", "specificity")


def with_intervals(
    labels: np.ndarray, probabilities: np.ndarray, units: Sequence[Hashable], classes: Sequence[str]
) -> dict[str, Any]:
    """Return the three measures with their 95% intervals, overall and for each class against the rest.

    Overall means the second of two classes, or else the mean over the classes that occur. Scans of one unit, such as a
    patient, are drawn together. What the scans cannot define is None.
    """
    numbers: dict[Hashable, int] = {}
    unit_of = np.array([numbers.setdefault(unit, len(numbers)) for unit in units], dtype=int)
    ranks = [ranks_of(column) for column in probabilities.T]
    predicted = probabilities.argmax(1)
    positives = [1] if len(classes) == 2 else np.unique(labels).tolist() or [0]
    random = np.random.default_rng(0)

    def measured(weights: np.ndarray) -> np.ndarray:
        rows = np.array([_against_rest(labels == k, predicted == k, ranks[k], weights) for k in range(len(classes))])
        return np.vstack([rows[positives].mean(0), rows, [weights @ (labels == predicted) / weights.sum()] * 3])

    def drawn() -> np.ndarray:
        return np.bincount(random.choice(len(numbers), len(numbers)), minlength=len(numbers))[unit_of].astype(float)

    with np.errstate(invalid="ignore"):
        found = measured(np.ones(len(labels)))
        draws = np.array([measured(drawn()) for _ in range(RESAMPLES)])

    def summary(row: int) -> dict[str, Any]:
        values = {name: None if np.isnan(v) else float(v) for name, v in zip(_MEASURES, found[row], strict=True)}
        return values | {"intervals": {name: _interval(draws[:, row, n]) for n, name in enumerate(_MEASURES)}}

    overall = summary(0)
    overall["intervals"]["accuracy"] = _interval(draws[:, -1, 0])
    per_class = {name: {"count": int((labels == k).sum()), **summary(k + 1)} for k, name in enumerate(classes)}
    return overall | {"per_class": per_class}


def _against_rest(actual: np.ndarray, called: np.ndarray, ranks: np.ndarray, weights: np.ndarray) -> list[float]:
    """The scores are ranked once, so that a resample of many scans costs no sort."""
    positive, negative = weights * actual, weights * ~actual
    return [
        weighted_auc(actual, ranks, weights),
        (positive * called).sum() / positive.sum(),
        (negative * ~called).sum() / negative.sum(),
    ]


def _interval(draws: np.ndarray) -> list[float] | None:
    defined = draws[~np.isnan(draws)]
    return np.percentile(defined, [2.5, 97.5]).tolist() if defined.size else None
