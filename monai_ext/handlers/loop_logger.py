"""Handlers for a training loop that is written by hand."""

from collections.abc import Iterable, Iterator, Sized
from contextlib import suppress
from types import TracebackType
from typing import Any, Self

from ignite.engine import Engine, Events

from monai_ext._monai.bundles import hide_from_bundles
from monai_ext.errors import InputError
from monai_ext.handlers._board.handler import Folder
from monai_ext.handlers.monitoring import monitor


@hide_from_bundles
class LoopLogger:
    """Tell handlers what a hand-written loop is doing, through two engines that run no step of their own.

    Args:
        log_dir: where `monitor`'s handlers write. With None, only those that you attach yourself do.
        options: for `monitor`, such as ``network`` and ``class_names``.

    Attributes:
        trainer: the engine of `train`, to which any ignite or MONAI handler can be attached.
        evaluator: the engine of `validate`.
        handlers: what `monitor` returned.

    Example:
        >>> import torch
        >>> from monai.data import DataLoader
        >>> from monai.losses import DiceLoss
        >>> loader, network = DataLoader([sample]), torch.nn.Conv3d(1, 3, 3, padding=1)
        >>> optimizer, dice_loss = torch.optim.Adam(network.parameters()), DiceLoss(to_onehot_y=True, softmax=True)
        >>> with LoopLogger("runs/first", network=network, console=False) as log:
        ...     for epoch in log.epochs(2):
        ...         for batch in log.train(loader):
        ...             logits = network(batch["image"])
        ...             loss = dice_loss(logits, batch["label"])
        ...             optimizer.zero_grad()
        ...             loss.backward()
        ...             optimizer.step()
        ...             log.record(loss=loss, pred=logits)
        ...         with torch.no_grad():
        ...             for batch in log.validate(loader):
        ...                 log.record(pred=network(batch["image"]))
    """

    def __init__(self, log_dir: Folder | None = None, **options: Any) -> None:
        if log_dir is None and options:
            raise InputError(f"{', '.join(options)} would go to monitor, which needs a log_dir")
        self.trainer, self.evaluator = Engine(_no_step), Engine(_no_step)
        self.handlers = {} if log_dir is None else monitor(self.trainer, self.evaluator, log_dir=log_dir, **options)
        self._started = False
        self._in_epoch: list[Engine] = []  # The trainer's epoch stays open around its validation.
        self._in_iteration: list[Engine] = []
        self._left: set[Engine] = set()

    def epochs(self, count: int, *, start: int = 0) -> Iterator[int]:
        """Like ``range(start, count)``, but end early if a handler stops the run.

        Args:
            count: how many epochs the whole run has.
            start: how many of them a resumed run has behind it. Its curves go on from there.
        """
        state = self.trainer.state
        state.max_epochs = count
        for epoch in range(start, count):
            self._close_epochs()
            if self.trainer.should_terminate:
                return
            state.epoch = epoch
            yield epoch
        self._close_epochs()

    def train(self, loader: Iterable[Any]) -> Iterator[Any]:
        """Yield the loader's batches as one epoch of training. It ends early if a handler stops the run."""
        self._close_epochs()
        state = self.trainer.state
        if not self._started:
            self._started = True
            state.iteration = state.epoch * (_length(loader) or 0)
            self.trainer.fire_event(Events.STARTED)
        yield from self._batches(self.trainer, loader)

    def validate(self, loader: Iterable[Any]) -> Iterator[Any]:
        """Yield the loader's batches as one validation, which is plotted against the current epoch of training."""
        self._close(self.evaluator)
        if self.trainer in self._left:
            self._close_iteration(self.trainer)
        state = self.evaluator.state
        state.max_epochs = max(self.trainer.state.epoch, 1)
        state.epoch, state.iteration, state.metrics = state.max_epochs - 1, 0, {}
        self.evaluator.should_terminate = False
        self.evaluator.fire_event(Events.STARTED)
        yield from self._batches(self.evaluator, loader)

    def record(self, **output: Any) -> None:
        """Note the current batch's results: ``loss``, ``pred``, and any other numbers to plot."""
        if not self._in_iteration:
            raise InputError(f"record({', '.join(output)}) belongs inside a loop over train() or validate()")
        state: Any = self._in_iteration[-1].state
        state.output = {**(state.output or {}), **output}

    def record_metrics(self, **metrics: Any) -> None:
        """Note metrics for the latest pass of `train` or `validate`, as in ``record_metrics(dice=0.8)``."""
        if not self._in_epoch:
            raise InputError(f"record_metrics({', '.join(metrics)}) belongs after a loop over train() or validate()")
        self._in_epoch[-1].state.metrics.update(metrics)

    def close(self) -> None:
        """End the run, and wait until all is on disk. Leaving a ``with`` block does this."""
        self._close_epochs()
        if self._started:
            self._started = False
            if self.trainer.should_terminate:
                self.trainer.fire_event(Events.TERMINATE)
            self.trainer.fire_event(Events.COMPLETED)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        if error is None:
            self.close()
            return
        for engine in (self.evaluator, self.trainer):
            if engine in self._in_epoch or (engine is self.trainer and self._started):
                with suppress(type(error)):  # Handlers re-raise it, and so does the `with` statement.
                    engine._fire_event(Events.EXCEPTION_RAISED, error)
        self._in_epoch, self._in_iteration, self._started = [], [], False

    def _batches(self, engine: Engine, loader: Iterable[Any]) -> Iterator[Any]:
        if engine.should_terminate:
            return
        state = engine.state
        state.dataloader, state.epoch_length = loader, _length(loader)
        state.epoch += 1
        self._in_epoch.append(engine)
        engine.fire_event(Events.EPOCH_STARTED)
        engine.fire_event(Events.GET_BATCH_STARTED)
        for batch in loader:
            state.batch, state.output = batch, None
            engine.fire_event(Events.GET_BATCH_COMPLETED)
            state.iteration += 1
            self._in_iteration.append(engine)
            engine.fire_event(Events.ITERATION_STARTED)
            try:
                yield batch
            except GeneratorExit:  # A `break` or an exception; only what comes next tells which.
                self._left.add(engine)
                raise
            if engine is self.trainer:
                self._close(self.evaluator)
            self._close_iteration(engine)
            if engine.should_terminate:
                return
            engine.fire_event(Events.GET_BATCH_STARTED)

    def _close_iteration(self, engine: Engine) -> None:
        self._left.discard(engine)
        if engine in self._in_iteration:
            self._in_iteration.remove(engine)
            engine.fire_event(Events.ITERATION_COMPLETED)

    def _close(self, engine: Engine) -> None:
        """An epoch ends only when the next thing begins, so that a ``break`` and later metrics both count."""
        if engine in self._in_epoch:
            self._close_iteration(engine)
            self._in_epoch.remove(engine)
            engine.fire_event(Events.EPOCH_COMPLETED)
            if engine is self.evaluator:
                engine.fire_event(Events.COMPLETED)

    def _close_epochs(self) -> None:
        self._close(self.evaluator)
        self._close(self.trainer)


def _no_step(_engine: Engine, _batch: Any) -> None:
    raise InputError("a LoopLogger's engines are not to be run: loop over its train() and validate()")


def _length(loader: Iterable[Any]) -> int | None:
    with suppress(TypeError):  # A DataLoader over a stream has a __len__ that raises.
        return len(loader) if isinstance(loader, Sized) else None
    return None
