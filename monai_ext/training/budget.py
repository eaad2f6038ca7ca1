"""How long a run will take, and how many steps fit into ``--minutes``."""

import bisect
import copy
import time
import warnings
from contextlib import closing
from typing import NamedTuple

import numpy as np

from monai_ext import distributed
from monai_ext.training.fitting import Fit
from monai_ext.training.monitoring import picture_interval

_WARM_UP_STEPS = 3
_SECONDS_TIMED = (1, 10)  # At least, and at most.
_SHARE_TIMED = 1 / 50  # Of the run.
_HANDLERS = 1.05  # What they add to a step.
_EPOCH_END_SECONDS = 0.1  # For saving the state.
_DRAWING_SECONDS = 2
_USED_SHARE = 0.96
_SECONDS_OUTSIDE = 7  # For starting and ending Python.
_SECONDS_UNNOTICED = 30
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


def pace_of(fit: Fit, workers: int, budget: Budget | None) -> Pace:
    """Time a few steps and one held-out scan, and then undo those steps."""
    before, seconds = copy.deepcopy(fit.state_dict()), list[float]()
    most_steps = _MOST_STEPS if budget else _SHARE_TIMED * fit.epochs * fit.epoch_length
    most_seconds = np.clip(_SHARE_TIMED * 60 * (budget.minutes if budget else 0), *_SECONDS_TIMED)
    with fit.model.hardware.repeatable(), closing(fit.batches(range(_MOST_STEPS), workers)) as batches:
        last = time.perf_counter()
        for batch in batches:
            fit.step(batch, 1)
            seconds.append((now := time.perf_counter()) - last)
            timed, last = seconds[_WARM_UP_STEPS:], now
            if timed and distributed.on_any_rank(bool(sum(timed) > most_seconds or len(timed) > most_steps)):
                break
    fit.load_state_dict(before)
    sizes = [np.prod(scan.shape) for scan in fit.scans.val]
    middle = int(np.argsort(sizes)[len(sizes) // 2])
    scan = fit.trial(fit.scans.val[middle]) * np.mean(sizes) / sizes[middle]
    return Pace(*np.max(distributed.gathered((np.mean(timed), scan)), axis=0).tolist())


def seconds_for(fit: Fit, pace: Pace, held: int, epochs_done: int = 0) -> float:
    """For the fit's schedule, and then for scoring ``held`` scans."""
    share = pace.scan / distributed.world_size()
    epoch = fit.epoch_length * pace.step * _HANDLERS + len(fit.watched) * share + _EPOCH_END_SECONDS
    epoch += _DRAWING_SECONDS / picture_interval(fit)
    return (fit.epochs - epochs_done) * epoch + held * share


def fill(fit: Fit, pace: Pace, held: int, networks: int, budget: Budget) -> None:
    """Give the fit the longest schedule with which so many networks end in time, but never next to no steps."""
    whole, spent = 60 * budget.minutes, distributed.on_first(lambda: time.monotonic() - budget.started)
    seconds = (_USED_SHARE * whole - _SECONDS_OUTSIDE - spent) / networks

    def needed(steps: int) -> float:
        fit.reschedule(fit.training.schedule(steps, len(fit.scans.train)))
        return seconds_for(fit, pace, held)

    fitting = bisect.bisect(range(1, int(seconds / pace.step) + 1), seconds, key=needed)
    total = spent + networks * needed(max(fitting, int(_LEAST_SHARE * whole / networks / pace.step), 1))
    if total > whole + _SECONDS_UNNOTICED and not distributed.rank():
        warnings.warn(f"--minutes is too short for these scans; the run will take {duration(total)}", stacklevel=2)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
