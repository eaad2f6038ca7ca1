"""AUC, sensitivity and specificity, with 95% intervals that hold for few scans too.

A share gets Clopper and Pearson's exact interval. An AUC gets the percentile bootstrap's, widened to Newcombe's score
interval (Statistics in Medicine, 2006), which does not collapse when there are no mistakes.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from scipy import optimize, stats

from monai_ext.metrics.bootstrap import resampled_counts, unit_numbers, widened
from monai_ext.metrics.classes import ranks_of, weighted_auc

MEASURES = ("auc", "sensitivity", "specificity")
_Z = 1.959964

Interval = list[float] | None


def with_intervals(
    labels: np.ndarray,
    probabilities: np.ndarray,
    units: Sequence[Hashable],
    classes: Sequence[str],
    predicted: np.ndarray | None = None,
    positive: int | None = None,
) -> dict[str, Any]:
    """Return the three measures with their intervals, overall and for each class against the rest.

    Overall means the positive one of two classes, or else the mean over the classes that occur. Scans of one unit, such
    as a patient, count as fully dependent. What the scans cannot define is None.
    """
    unit_of = unit_numbers(units)
    ranks = [ranks_of(column) for column in probabilities.T]
    called = probabilities.argmax(1) if predicted is None else predicted
    chosen = [1 if positive is None else positive] if len(classes) == 2 else np.unique(labels).tolist() or [0]

    def measured(weights: np.ndarray) -> np.ndarray:
        return np.array([_against_rest(labels == k, called == k, ranks[k], weights) for k in range(len(classes))])

    with np.errstate(invalid="ignore"):
        found = measured(np.ones(len(labels)))
        draws = np.array([measured(counts.astype(float)) for counts in resampled_counts(units)])

    ends = np.full((*found.shape, 2), np.nan)
    for k, (auc, sensitivity, specificity) in enumerate(found):
        positives, negatives = _independent(unit_of[labels == k]), _independent(unit_of[labels != k])
        ends[k, 0] = widened(_auc_interval(auc, positives, negatives), draws[:, k, 0])
        ends[k, 1:] = _exact(sensitivity, positives), _exact(specificity, negatives)
    mean, mean_ends = found[chosen].mean(0), ends[chosen[0]]
    if len(chosen) > 1:
        parts = ((found[chosen, n], ends[chosen, n], draws[:, chosen, n].mean(1)) for n in range(len(mean)))
        mean_ends = np.array([mean_interval(*part) for part in parts])

    overall = _summary(mean, mean_ends)
    accuracy = float(np.mean(labels == called)) if len(labels) else np.nan
    overall["intervals"]["accuracy"] = _listed(_exact(accuracy, _independent(unit_of)))
    per_class = {
        name: {"count": int((labels == k).sum()), **_summary(found[k], ends[k])} for k, name in enumerate(classes)
    }
    return overall | {"per_class": per_class}


def mean_interval(scores: Any, intervals: Any, draws: np.ndarray) -> list[float]:
    """The scores' margins add up as errors do, and the resamples of their mean know how they move together."""
    margins = np.linalg.norm(intervals - np.array(scores)[:, None], axis=0) / len(scores) * [-1, 1]
    return widened(np.mean(scores) + margins, draws)


def _against_rest(actual: np.ndarray, called: np.ndarray, ranks: np.ndarray, weights: np.ndarray) -> list[float]:
    """The scores are ranked once, so that a resample of many scans costs no sort."""
    positive, negative = weights * actual, weights * ~actual
    return [
        weighted_auc(actual, ranks, weights),
        (positive * called).sum() / positive.sum(),
        (negative * ~called).sum() / negative.sum(),
    ]


def _independent(units: np.ndarray) -> float:
    """How many independent scans would tell as much, if those of one unit always agree (Kish's effective size)."""
    return len(units) ** 2 / float(np.square(np.bincount(units)).sum()) if len(units) else 0.0


def _exact(share: float, count: float) -> Any:
    hits = share * count
    low = 0.0 if share == 0 else stats.beta.ppf(0.025, hits, count - hits + 1)
    return low, 1.0 if share == 1 else stats.beta.ppf(0.975, hits + 1, count - hits)


def _auc_interval(auc: float, positives: float, negatives: float) -> Any:
    """Every true AUC from which this one is within chance, by Hanley and McNeil's variance."""
    if np.isnan(auc):
        return np.nan, np.nan

    def excess(true: float) -> float:
        shared = ((positives + negatives) / 2 - 1) * ((1 - true) / (2 - true) + true / (1 + true))
        return (auc - true) ** 2 - _Z**2 * true * (1 - true) * (1 + shared) / (positives * negatives)

    inside = float(np.clip(auc, 1e-9, 1 - 1e-9))
    return [end if excess(end) <= 0 else optimize.brentq(excess, end, inside) for end in (0.0, 1.0)]


def _summary(values: np.ndarray, ends: np.ndarray) -> dict[str, Any]:
    found: dict[str, Any] = {name: None if np.isnan(v) else float(v) for name, v in zip(MEASURES, values, strict=True)}
    return found | {"intervals": dict(zip(MEASURES, map(_listed, ends), strict=True))}


def _listed(ends: Any) -> Interval:
    return None if np.isnan(ends).any() else [float(end) for end in ends]
