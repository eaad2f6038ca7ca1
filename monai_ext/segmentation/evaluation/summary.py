"""The mean of each measure over the cases, with 95% intervals."""

import math
import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from monai_ext.metrics.bootstrap import interval, resampled_counts, unit_numbers
from monai_ext.segmentation.evaluation.scoring import MEASURES


def summary_of(cases: Sequence[Mapping[str, Any]], units: Sequence[Hashable], names: Sequence[str]) -> dict[str, Any]:
    """For each class, and as the mean over the classes. Scans of one unit, such as a patient, are drawn together.

    A class that is in neither mask of a case has no scores there. One that is in only one is missed or spurious.
    """
    scores = np.array([[case[name] for name in MEASURES] for case in cases], float)
    scores = scores.reshape(len(cases), len(MEASURES), len(names))
    labelled, predicted = (
        np.array([case[kind] for case in cases], bool).reshape(len(cases), len(names))
        for kind in ("labelled", "predicted")
    )
    # A spurious class adds a term to the mean. With a small scan's own diagonal, that could lower it.
    scores[:, 1][predicted & ~labelled] = max((case["diagonal"] for case in cases), default=0)
    known = np.isfinite(scores)
    unit_of, weights = unit_numbers(units), np.array([np.ones(len(cases)), *resampled_counts(units)])
    with warnings.catch_warnings(), np.errstate(invalid="ignore"):
        warnings.simplefilter("ignore", RuntimeWarning)  # Of means over nothing, which become None.
        means = np.tensordot(weights, np.where(known, scores, 0), 1) / np.tensordot(weights, known, 1)
        overall = np.nanmean(means, axis=2)

    def figures(values: np.ndarray, counted: np.ndarray) -> dict[str, Any]:
        """``values`` has the mean and then its resamples, and ``counted`` the cases behind them, for each measure."""
        found = {name: None if np.isnan(v) else float(v) for name, v in zip(MEASURES, values[0], strict=True)}
        ends = {}
        for name, draws, column in zip(MEASURES, values[1:].T, counted.T, strict=True):
            both = interval(found[name], draws, len(set(unit_of[column])))
            ends[name] = both and np.clip(both, 0, math.inf if name == "hd95" else 1).tolist()
        return found | {"intervals": ends}

    per_class = {
        name: {
            "count": int(labelled[:, n].sum()),
            "missed": int((labelled & ~predicted)[:, n].sum()),
            "spurious": int((predicted & ~labelled)[:, n].sum()),
            **figures(means[..., n], known[..., n]),
        }
        for n, name in enumerate(names)
    }
    totals = {kind: sum(scores[kind] for scores in per_class.values()) for kind in ("missed", "spurious")}
    return figures(overall, known.any(axis=2)) | totals | {"per_class": per_class}
