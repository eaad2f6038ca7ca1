"""Handlers for a training loop that is written by hand."""

from collections.abc import Iterable, Iterator
from types import TracebackType
from typing import Any

from ignite.engine import Engine

from monai_ext._monai.bundles import hide_from_bundles
from monai_ext.errors import InputError
from monai_ext.handlers._board.handler import Folder
from monai_ext.handlers._hooks.loop_engines import LoopEngines, length_of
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
        self._engines = LoopEngines()
        self.trainer, self.evaluator = self._engines.trainer, self._engines.evaluator
        self.handlers = {} if log_dir is None else monitor(self.trainer, self.evaluator, log_dir=log_dir, **options)
        self._left: set[Engine] = set()  # The engines whose latest loop was left by a `break` or an exception.

    def epochs(self, count: int, *, start: int = 0) -> Iterator[int]:
        """Like ``range(start, count)``, but end early if a handler stops the run.

        Args:
            count: how many epochs the whole run has.
            start: how many of them a resumed run has behind it. Its curves go on from there.
        """
        state = self.trainer.state
        state.max_epochs = count
        for epoch in range(start, count):
            self._engines.end_epochs()
            if self.trainer.should_terminate:
                return
            state.epoch = epoch
            yield epoch
        self._engines.end_epochs()

    def train(self, loader: Iterable[Any]) -> Iterator[Any]:
        """Yield the loader's batches as one epoch of training. It ends early if a handler stops the run."""
        self._engines.end_epochs()
        self._engines.start_training(self.trainer.state.epoch * (length_of(loader) or 0))
        yield from self._batches(self.trainer, loader)

    def validate(self, loader: Iterable[Any]) -> Iterator[Any]:
        """Yield the loader's batches as one validation, which is plotted against the current epoch of training."""
        self._engines.end_epoch(self.evaluator)
        if self.trainer in self._left:
            self._engines.end_iteration(self.trainer)
        self._engines.start_validation()
        yield from self._batches(self.evaluator, loader)

    def record(self, **output: Any) -> None:
        """Note the current batch's results: ``loss``, ``pred``, and any other numbers to plot."""
        if not self._engines.in_iteration:
            raise InputError(f"record({', '.join(output)}) belongs inside a loop over train() or validate()")
        state: Any = self._engines.in_iteration[-1].state
        state.output = {**(state.output or {}), **output}

    def record_metrics(self, **metrics: Any) -> None:
        """Note metrics for the latest pass of `train` or `validate`, as in ``record_metrics(dice=0.8)``."""
        if not self._engines.in_epoch:
            raise InputError(f"record_metrics({', '.join(metrics)}) belongs after a loop over train() or validate()")
        self._engines.in_epoch[-1].state.metrics.update(metrics)

    def close(self) -> None:
        """End the run, and wait until all is on disk. Leaving a ``with`` block does this."""
        self._engines.end_run()

    def __enter__(self) -> "LoopLogger":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        if error is None:
            self.close()
        else:
            self._engines.fail(error)

    def _batches(self, engine: Engine, loader: Iterable[Any]) -> Iterator[Any]:
        if engine.should_terminate:
            return
        engines = self._engines
        self._left.discard(engine)
        engines.start_epoch(engine, loader, length_of(loader))
        for batch in loader:
            engines.start_iteration(engine, batch)
            try:
                yield batch
            except GeneratorExit:  # A `break` or an exception; only what comes next tells which.
                self._left.add(engine)
                raise
            if engine is self.trainer:
                engines.end_epoch(self.evaluator)
            engines.end_iteration(engine)
            if engine.should_terminate:
                return
            engines.await_batch(engine)
