"""Comparing two methods on the same scans."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import stats

RESAMPLES = 10_000

VIEWS = 8  # The passes of --tta.


def dice_of(cases: Sequence[Mapping[str, str]]) -> np.ndarray:
    """Each scan's mean over its classes."""
    return np.array([np.mean([float(v) for k, v in case.items() if k.startswith("dice_") and v]) for case in cases])


def paired_difference(ours: np.ndarray, theirs: np.ndarray, groups: Sequence[object]) -> str:
    """The mean difference with its 95% percentile interval, from a bootstrap that draws whole groups."""
    _, group = np.unique(groups, return_inverse=True)
    sums, sizes = np.bincount(group, ours - theirs), np.bincount(group)
    drawn = np.random.default_rng(0).integers(len(sizes), size=(RESAMPLES, len(sizes)))
    low, high = np.percentile(sums[drawn].sum(1) / sizes[drawn].sum(1), [2.5, 97.5])
    return f"{np.mean(ours - theirs):+.4f} ({low:+.4f} to {high:+.4f})"


def ranking(agreement: np.ndarray, dice: np.ndarray) -> str:
    """How well the agreement finds the bad masks."""
    fifth = max(len(dice) // 5, 1)
    found = np.intersect1d(np.argsort(agreement)[:fifth], np.argsort(dice)[:fifth]).size
    return f"Spearman {stats.spearmanr(agreement, dice)[0]:.2f}; {found} of the worst {fifth}"
