"""The bootstrap behind every 95% interval. The scans of one unit, such as a patient, are drawn together."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import stats

RESAMPLES = 2000

Scorer = Callable[[np.ndarray], Mapping[str, Any]]
"""From how often a resample has each scan to its scores, with None or NaN for those that it does not define."""


def unit_numbers(units: Sequence[Hashable]) -> np.ndarray:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(unit, len(numbers)) for unit in units], int)


def resampled_counts(units: Sequence[Hashable]) -> Iterator[np.ndarray]:
    """For each resample, how often it has each scan."""
    unit_of, count, random = unit_numbers(units), len(set(units)), np.random.default_rng(0)
    for _ in range(RESAMPLES):
        yield np.bincount(random.choice(count, count), minlength=count)[unit_of]


def resampled_scores(scorer: Scorer, units: Sequence[Hashable]) -> dict[str, np.ndarray]:
    """Each score in each resample. The same units give the same resamples, so two models' scores are paired."""
    with np.errstate(invalid="ignore", divide="ignore"):
        draws = list(map(scorer, resampled_counts(units)))
    return {name: np.array([draw[name] for draw in draws], float) for name in draws[0]}


def widened(ends: Any, draws: Any) -> list[float]:
    """These ends, moved out to the percentile interval of the draws that are defined."""
    draws = np.asarray(draws, float)
    low, high = ends if np.isnan(draws).all() else np.nanpercentile(draws, [2.5, 97.5])
    return [float(np.minimum(ends[0], low)), float(np.maximum(ends[1], high))]


def interval(value: float | None, draws: Any, units: int) -> list[float] | None:
    """The percentile interval, which is too narrow for few units, widened to Student's from the same draws."""
    if units < 2 or value is None or np.isnan(draws := np.asarray(draws, float)).all():
        return None
    margin = stats.t.ppf(0.975, units - 1) * np.nanstd(draws) * math.sqrt(units / (units - 1))
    return widened((value - margin, value + margin), draws)


def difference_interval(first: Sequence[float], second: Sequence[float], correlation: float = 0.0) -> list[float]:
    """For ``first - second``, each a score and the ends of its interval (Zou and Donner, Statistics in Medicine, 2008).

    It keeps the care that went into those two. The resamples of a model that makes no mistake would all agree.
    """
    (one, one_low, one_high), (other, other_low, other_high) = first, second
    down, up = (
        math.sqrt(max(a**2 + b**2 - 2 * correlation * a * b, 0))
        for a, b in ((one - one_low, other_high - other), (one_high - one, other - other_low))
    )
    return [one - other - down, one - other + up]
