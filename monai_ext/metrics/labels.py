"""Measures for several yes-or-no labels, from answers and probabilities of shape (cases, labels)."""

from collections.abc import Callable

import numpy as np

from monai_ext.metrics.classes import ranks_of, weighted_auc

UNKNOWN = -1
"""An answer that nobody gave. The others are 0 and 1."""


def answers_in(labels: np.ndarray) -> np.ndarray:
    """From a user's own labels, which may be smoothed, and in which NaN is unknown too."""
    return np.where(labels >= 0, labels >= 0.5, UNKNOWN)


def areas_of(answers: np.ndarray, chances: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """From how often each case is taken to each label's AUC on the cases that know it. It is NaN with one answer."""
    columns = [(own == 1, ranks_of(scores), own >= 0) for own, scores in zip(answers.T, chances.T, strict=True)]

    def areas(counts: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return np.array([weighted_auc(yes, ranks, 1.0 * counts * known) for yes, ranks, known in columns])

    return areas


def mean_area(areas: np.ndarray) -> float | None:
    """Over the labels that have one."""
    return float(np.nanmean(areas)) if np.isfinite(areas).any() else None
