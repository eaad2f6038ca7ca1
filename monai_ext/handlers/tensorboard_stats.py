"""Losses and metrics as TensorBoard curves."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ignite.engine import Engine

from monai_ext._monai.handlers import CurveHooks
from monai_ext.handlers._board.board import board_for
from monai_ext.handlers._board.event_file import SilentWriter
from monai_ext.handlers._board.handler import BoardMixin
from monai_ext.handlers._state.batches import unchanged
from monai_ext.handlers._state.keys import Picker, loss_picker
from monai_ext.handlers._state.scalars import MOST_ELEMENTS, find_losses, is_number, named_losses, named_metrics
from monai_ext.registry import register


@register
class TensorBoardStatsHandler(BoardMixin, CurveHooks):
    """Write the loss after each iteration and the metrics after each epoch to TensorBoard.

    Replaces `monai.handlers.TensorBoardStatsHandler`, and keeps its arguments and tags. Nested metrics and vectors get
    tags such as ``dice/liver`` and ``recall/0``. Steps keep rising when the engine runs again, and a resumed run
    continues its curves. A log folder that fails costs one warning, and the run goes on.

    Args:
        output_transform: a function, a key or a list of keys that gives the losses. By default they are found in a
            number, a dict or a list of either.
        all_ranks: write in every process of a distributed run, not only on rank 0. Give each its own folder.

    Example:
        >>> TensorBoardStatsHandler(log_dir="runs/first").attach(trainer)
        >>> TensorBoardStatsHandler(log_dir="runs/first", iteration_log=False).attach(evaluator)
    """

    def __init__(
        self,
        summary_writer: Any = None,
        log_dir: str = "./runs",
        iteration_log: bool | Callable[[Engine, int], bool] | int = True,
        epoch_log: bool | Callable[[Engine, int], bool] | int = True,
        epoch_event_writer: Callable[[Engine, Any], Any] | None = None,
        iteration_event_writer: Callable[[Engine, Any], Any] | None = None,
        output_transform: Picker = find_losses,
        global_epoch_transform: Callable = unchanged,
        state_attributes: Sequence[str] | None = None,
        tag_name: str = "Loss",
        *,
        all_ranks: bool = False,
    ) -> None:
        board = board_for(summary_writer, log_dir)
        super().__init__(
            board.writer,
            log_dir,
            iteration_log,
            epoch_log,
            epoch_event_writer,
            iteration_event_writer,
            loss_picker(output_transform),
            global_epoch_transform,
            state_attributes,
            tag_name,
        )
        self._join(board, summary_writer, all_ranks)

    def attach(self, engine: Engine) -> None:
        """Write after the engine's iterations and epochs, as ``iteration_log`` and ``epoch_log`` say."""
        self._steps(engine).is_renumbered |= self.global_epoch_transform is not unchanged
        super().attach(engine)

    def iteration_completed(self, engine: Engine) -> None:
        """Write the losses in the engine's output."""
        self._write(engine, "the iteration's output", of_epoch=False)

    def epoch_completed(self, engine: Engine) -> None:
        """Write the engine's metrics and the ``state_attributes``."""
        self._write(engine, "the epoch's metrics", of_epoch=True)

    def _write(self, engine: Engine, subject: str, *, of_epoch: bool) -> None:
        # The user's functions run on every rank, because they may reduce a value over the ranks.
        with self._guard.attempt(f"write {subject} in TensorBoardStatsHandler"):
            self._write_events(engine, None if self._writes() else SilentWriter(), of_epoch=of_epoch)

    def _write_losses(self, engine: Engine, writer: Any) -> None:
        losses = named_losses(self.output_transform(engine.state.output), self.tag_name)
        self._write_numbers(engine, writer, losses, self._steps(engine).iteration(engine), "one number")

    def _write_metrics(self, engine: Engine, writer: Any) -> None:
        state = engine.state
        step = self._steps(engine).epoch(engine)
        if self.global_epoch_transform is not unchanged:
            step = self.global_epoch_transform(state.epoch)
        attributes = {name: getattr(state, name, None) for name in self.state_attributes or ()}
        values = [*named_metrics(state.metrics), *named_metrics(attributes)]
        self._write_numbers(engine, writer, values, step, f"a number or up to {MOST_ELEMENTS} of them")

    def _write_numbers(
        self, engine: Engine, writer: Any, values: Iterable[tuple[str, Any]], step: int, expected: str
    ) -> None:
        for tag, value in values:
            if is_number(value):
                self._add_point(engine, writer, tag, value, step)
            else:
                kind = type(value).__name__
                self._guard.warn(tag, f"TensorBoardStatsHandler skips {tag!r}: a {kind} is not {expected}")
        with self._board.writing():
            (self._board if writer is self._board.writer else writer).flush()

    def _write_point(self, writer: Any, tag: str, value: Any, step: int) -> None:
        if writer is self._board.writer:
            self._summaries.scalar(tag, value, step)
        else:
            writer.add_scalar(tag, value, step)
