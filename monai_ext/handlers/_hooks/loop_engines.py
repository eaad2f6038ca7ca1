"""A trainer and an evaluator that run no step, and fire their events for a hand-written or Lightning loop."""

from contextlib import suppress
from typing import Any

from ignite.engine import Engine, Events

from monai_ext.errors import InputError


class LoopEngines:
    """An epoch ends only when the next one begins or the run ends, so a ``break`` and late metrics both count."""

    def __init__(self) -> None:
        self.trainer, self.evaluator = Engine(_no_step), Engine(_no_step)
        self.in_epoch: list[Engine] = []  # The trainer's epoch stays open around its validation.
        self.in_iteration: list[Engine] = []
        self._started = False

    def start_training(self, iteration: int) -> None:
        """Fire STARTED once per run. ``iteration`` is the number of iterations that a resumed run has done."""
        if not self._started:
            self._started = True
            self.trainer.state.iteration = iteration
            self.trainer.fire_event(Events.STARTED)

    def start_validation(self) -> None:
        """Start the evaluator, numbered as the trainer's current epoch."""
        state = self.evaluator.state
        state.max_epochs = max(self.trainer.state.epoch, 1)
        state.epoch, state.iteration, state.metrics = state.max_epochs - 1, 0, {}
        self.evaluator.should_terminate = False
        self.evaluator.fire_event(Events.STARTED)

    def start_epoch(self, engine: Engine, loader: Any, length: int | None) -> None:
        engine.state.dataloader, engine.state.epoch_length = loader, length
        engine.state.epoch += 1
        self.in_epoch.append(engine)
        engine.fire_event(Events.EPOCH_STARTED)
        self.await_batch(engine)

    def await_batch(self, engine: Engine) -> None:
        engine.fire_event(Events.GET_BATCH_STARTED)

    def start_iteration(self, engine: Engine, batch: Any) -> None:
        engine.state.batch, engine.state.output = batch, None
        engine.fire_event(Events.GET_BATCH_COMPLETED)
        engine.state.iteration += 1
        self.in_iteration.append(engine)
        engine.fire_event(Events.ITERATION_STARTED)

    def end_iteration(self, engine: Engine) -> None:
        if engine in self.in_iteration:
            self.in_iteration.remove(engine)
            engine.fire_event(Events.ITERATION_COMPLETED)

    def end_epoch(self, engine: Engine) -> None:
        if engine in self.in_epoch:
            self.end_iteration(engine)
            self.in_epoch.remove(engine)
            engine.fire_event(Events.EPOCH_COMPLETED)
            if engine is self.evaluator:
                engine.fire_event(Events.COMPLETED)

    def end_epochs(self) -> None:
        self.end_epoch(self.evaluator)
        self.end_epoch(self.trainer)

    def end_run(self) -> None:
        self.end_epochs()
        if self._started:
            self._started = False
            if self.trainer.should_terminate:
                self.trainer.fire_event(Events.TERMINATE)
            self.trainer.fire_event(Events.COMPLETED)

    def fail(self, error: BaseException) -> None:
        """Let the handlers save what they have. Raising the error is left to the loop."""
        for engine in (self.evaluator, self.trainer):
            if engine in self.in_epoch or (engine is self.trainer and self._started):
                with suppress(type(error)):
                    engine._fire_event(Events.EXCEPTION_RAISED, error)
        self.in_epoch, self.in_iteration, self._started = [], [], False


def length_of(loader: Any) -> int | None:
    with suppress(TypeError):  # A generator has no length, and neither has a DataLoader over a stream.
        return len(loader)
    return None


def _no_step(_engine: Engine, _batch: Any) -> None:
    raise InputError("a LoopLogger's engines are not to be run: loop over its train() and validate()")
