"""The bootstrap behind every 95% interval. The scans of one unit, such as a patient, are drawn together."""

import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy import stats

RESAMPLES = 2000


def unit_numbers(units: Sequence[Hashable]) -> np.ndarray:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(unit, len(numbers)) for unit in units], int)


def resampled_counts(units: Sequence[Hashable]) -> Iterator[np.ndarray]:
    """For each resample, how often it has each scan."""
    unit_of, count, random = unit_numbers(units), len(set(units)), np.random.default_rng(0)
    for _ in range(RESAMPLES):
        yield np.bincount(random.choice(count, count), minlength=count)[unit_of]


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
