"""MONAI's handlers, with the private methods that they call passed on to ours.

A user's subclass may replace those methods, so they keep MONAI's names, and ours call each other through them.
"""

import copy
import inspect
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import monai.handlers
from ignite.engine import Engine, Events
from monai.data import CSVSaver

STATS_LOGGER = inspect.signature(monai.handlers.StatsHandler).parameters["name"].default  # It changed in 1.5.


class StatsHooks(monai.handlers.StatsHandler):
    _log_losses: Callable[..., None]
    _log_metrics: Callable[..., None]

    def _default_iteration_print(self, engine: Engine) -> None:
        self._log_losses(engine)

    def _default_epoch_print(self, engine: Engine) -> None:
        self._log_metrics(engine)

    def _log_key_metric_and_attributes(self, engine: Engine) -> None:
        """These lines are all that MONAI writes of a state with no metrics."""
        state = copy.copy(engine.state)
        state.metrics = {}
        stand_in: Any = SimpleNamespace(state=state)
        super()._default_epoch_print(stand_in)


class CurveHooks(monai.handlers.TensorBoardStatsHandler):
    _write_losses: Callable[..., None]
    _write_metrics: Callable[..., None]
    _write_point: Callable[..., None]

    def _default_iteration_writer(self, engine: Engine, writer: Any) -> None:
        self._write_losses(engine, writer)

    def _default_epoch_writer(self, engine: Engine, writer: Any) -> None:
        self._write_metrics(engine, writer)

    def _write_scalar(self, _engine: Engine, writer: Any, tag: str, value: Any, step: int) -> None:
        self._write_point(writer, tag, value, step)

    def _add_point(self, engine: Engine, writer: Any, tag: str, value: Any, step: int) -> None:
        self._write_scalar(engine, writer, tag, value, step)

    def _write_events(self, engine: Engine, stand_in: Any, *, of_epoch: bool) -> None:
        """As MONAI's ``epoch_completed`` or ``iteration_completed``, but to another writer if one is given."""
        if of_epoch:
            write = self.epoch_event_writer or self._default_epoch_writer
        else:
            write = self.iteration_event_writer or self._default_iteration_writer
        write(engine, self._writer if stand_in is None else stand_in)


class SaverHooks(monai.handlers.ClassificationSaver):
    _begin_epoch: Callable[..., None]
    _end_epoch: Callable[..., None]

    def _started(self, _engine: Engine) -> None:
        self._begin_epoch(_engine)

    def _finalize(self, _engine: Engine) -> None:
        self._end_epoch(_engine)

    def _begin_unattached(self, engine: Engine) -> None:
        self._started(engine)

    def _end_on_termination(self, engine: Engine) -> None:
        engine.add_event_handler(Events.TERMINATE, self._finalize)


def file_of(saver: CSVSaver) -> Path:
    return saver._filepath
