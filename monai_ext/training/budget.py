"""How long a run will take, and how many steps fit into ``--minutes``."""

import bisect
import copy
import time
import warnings
from collections.abc import Mapping
from contextlib import closing
from typing import NamedTuple

import numpy as np

from monai_ext import distributed
from monai_ext.training.fitting import Fit

_WARM_UP_STEPS = 3
_SECONDS_TIMED = 3
_SHARE_TIMED = 1 / 20  # Of a short run's steps.
_HANDLERS = 1.03  # What they add to a step.
_EPOCH_END_SECONDS = 0.1  # For saving the state, and every so often drawing.
_USED_SHARE = 0.96
_SECONDS_OUTSIDE = 6  # For starting Python, and for the first pictures.
_LEAST_SHARE = 1 / 4
_MOST_STEPS = 2**31


class Pace(NamedTuple):
    """In seconds, for the slowest process."""

    step: float
    scan: float
    """For one held-out scan of average size."""


class Budget(NamedTuple):
    minutes: float
    started: float
    """By ``time.monotonic``."""

    def seconds_left(self) -> float:
        whole = 60 * self.minutes
        left = _USED_SHARE * whole - _SECONDS_OUTSIDE - (spent := time.monotonic() - self.started)
        if spent > (1 - _LEAST_SHARE) * whole:
            warnings.warn(f"reading the scans took {duration(spent)}, so the run will exceed --minutes", stacklevel=2)
        return max(left, _LEAST_SHARE * whole)


def pace_of(fit: Fit, workers: int, most_steps: int = _MOST_STEPS) -> Pace:
    """Time a few steps and one held-out scan, and then undo those steps."""
    before, seconds = copy.deepcopy(fit.state_dict()), list[float]()
    with fit.model.hardware.repeatable(), closing(fit.batches(range(_MOST_STEPS), workers)) as batches:
        last = time.perf_counter()
        for batch in batches:
            fit.step(batch, 1)
            seconds.append((now := time.perf_counter()) - last)
            timed, last = seconds[_WARM_UP_STEPS:], now
            if timed and distributed.on_any_rank(sum(timed) > _SECONDS_TIMED or len(timed) > _SHARE_TIMED * most_steps):
                break
    fit.load_state_dict(before)
    sizes = [np.prod(scan.shape) for scan in fit.scans.val]
    middle, start = int(np.argsort(sizes)[len(sizes) // 2]), time.perf_counter()
    fit.held_out([fit.scans.val[middle]])
    scan = (time.perf_counter() - start) * np.mean(sizes) / sizes[middle]
    return Pace(*np.max(distributed.gathered((np.mean(timed), scan)), axis=0).tolist())


def seconds_for(fit: Fit, pace: Pace, held: int, epochs_done: int = 0) -> float:
    """For the fit's schedule, and then for scoring ``held`` scans."""
    share = pace.scan / distributed.world_size()
    epoch = fit.epoch_length * pace.step * _HANDLERS + len(fit.watched) * share + _EPOCH_END_SECONDS
    return (fit.epochs - epochs_done) * epoch + held * share


def fill(fit: Fit, pace: Pace, held: int, seconds: float) -> None:
    """Give the fit the longest schedule that ends within the time."""

    def schedule(steps: int) -> Mapping[str, int]:
        return fit.training.schedule(steps, len(fit.scans.train))

    def needed(steps: int) -> float:
        fit.reschedule(schedule(steps))
        return seconds_for(fit, pace, held)

    fit.reschedule(schedule(max(bisect.bisect(range(1, int(seconds / pace.step) + 1), seconds, key=needed), 1)))


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
