"""Steps that keep rising when an engine runs again, and go back when it resumes from a checkpoint."""

from dataclasses import dataclass

from ignite.engine import Engine, Events
from monai.engines import Evaluator, Trainer


@dataclass
class Resumes:
    """Tells a trainer's evaluators that it has resumed, since no checkpoint holds their counters."""

    count: int = 0
    epochs_done: int = 0


class Steps:
    """One engine's TensorBoard steps. They equal its own counters until it runs a second time."""

    def __init__(self, engine: Engine, resumes: Resumes) -> None:
        self._resumes = resumes
        self._resumes_seen = resumes.count
        self._epoch_offset = self._iteration_offset = 0
        self._last_epoch: int | None = None
        self._last_iteration = 0
        self._leader: Steps | None = None
        self.is_trainer, self.is_evaluator = isinstance(engine, Trainer), isinstance(engine, Evaluator)
        self.is_late = False  # Attached while its trainer was running.
        self.is_renumbered = False  # A handler has a function that gives the steps.
        self.is_resumed: bool | None = None  # Set at the first start. None if the counters do not tell.
        engine.add_event_handler(Events.EPOCH_STARTED, self._epoch_started)
        engine.add_event_handler(Events.ITERATION_STARTED, self.iteration)

    @property
    def stands_alone(self) -> bool:
        """Whether the engine is neither a known trainer nor the evaluator of one."""
        return not (self.is_trainer or self._leader)

    def follow(self, trainer: "Steps") -> None:
        """Count an evaluator's runs in its trainer's epochs, wherever the two write."""
        self._leader, self._resumes, self._resumes_seen = trainer, trainer._resumes, trainer._resumes_seen
        trainer.is_trainer = self.is_evaluator = True

    def epoch(self, engine: Engine) -> int:
        self._last_epoch = engine.state.epoch + self._epoch_offset
        return self._last_epoch

    def iteration(self, engine: Engine) -> int:
        self._last_iteration = engine.state.iteration + self._iteration_offset
        return self._last_iteration

    def _epoch_started(self, engine: Engine) -> None:
        # This is not done on STARTED, where a later handler may still load a checkpoint.
        state = engine.state
        counts_itself = self.is_trainer or not self.is_renumbered
        if self._last_epoch is None and (state.iteration or (state.epoch == 1 and counts_itself)):
            self.is_resumed = state.iteration > 0
        if state.iteration == 0:
            self._start_over(state.epoch, state.epoch_length or 0)
        elif state.iteration + self._iteration_offset != self._last_iteration:
            self._resumes.count += 1
            self._resumes.epochs_done = state.epoch - 1
            self._resumes_seen = self._resumes.count
        self.epoch(engine)

    def _start_over(self, epoch: int, epoch_length: int) -> None:
        if self._resumes_seen != self._resumes.count:
            self._resumes_seen = self._resumes.count
            self._last_epoch = self._resumes.epochs_done
            self._last_iteration = self._resumes.epochs_done * epoch_length
        elif (
            self._leader is None and self._last_epoch is not None and 1 < epoch < self._last_epoch - self._epoch_offset
        ):
            self._last_epoch = None  # A MONAI evaluator was given an earlier epoch, so its trainer went back.
        self._epoch_offset = 0 if self._last_epoch is None else max(0, self._last_epoch + 1 - epoch)
        if self._leader and self._leader._last_epoch is not None:
            earliest = 0 if self._last_epoch is None else self._last_epoch + 1
            self._epoch_offset = max(self._leader._last_epoch, earliest) - epoch
        self._iteration_offset = self._last_iteration
