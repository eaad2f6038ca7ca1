"""Losses and metrics as log lines."""

from collections.abc import Callable, Sequence
from typing import Any

from ignite.engine import Engine

from monai_ext._monai.handlers import STATS_LOGGER, StatsHooks
from monai_ext.distributed import rank
from monai_ext.handlers._hooks.guard import Guard
from monai_ext.handlers._state.batches import unchanged
from monai_ext.handlers._state.keys import Picker, loss_picker
from monai_ext.handlers._state.scalars import find_losses, is_number, named_losses, named_metrics
from monai_ext.registry import register


@register
class StatsHandler(StatsHooks):
    """Log the loss after each iteration and the metrics after each epoch.

    Replaces `monai.handlers.StatsHandler`, and keeps its arguments and its lines. Nested metrics and vectors are logged
    as ``dice/liver`` and ``recall/0``. A transform that raises costs one warning, and the run goes on.

    Args:
        output_transform: a function, a key or a list of keys that gives the losses. By default they are found in a
            number, a dict or a list of either.
        all_ranks: log in every process of a distributed run, not only on rank 0.

    Example:
        >>> StatsHandler(output_transform="loss").attach(trainer)
        >>> StatsHandler(iteration_log=False).attach(evaluator)
    """

    def __init__(
        self,
        iteration_log: bool | Callable[[Engine, int], bool] = True,
        epoch_log: bool | Callable[[Engine, int], bool] = True,
        epoch_print_logger: Callable[[Engine], Any] | None = None,
        iteration_print_logger: Callable[[Engine], Any] | None = None,
        output_transform: Picker = find_losses,
        global_epoch_transform: Callable = unchanged,
        state_attributes: Sequence[str] | None = None,
        name: str | None = STATS_LOGGER,
        tag_name: str = "Loss",
        key_var_format: str = "{}: {:.4f} ",
        *,
        all_ranks: bool = False,
    ) -> None:
        super().__init__(
            iteration_log,
            epoch_log,
            epoch_print_logger,
            iteration_print_logger,
            loss_picker(output_transform),
            global_epoch_transform,
            state_attributes,
            name,
            tag_name,
            key_var_format,
        )
        self.all_ranks = all_ranks
        self._guard = Guard()

    def iteration_completed(self, engine: Engine) -> None:
        """Log the losses in the engine's output."""
        with self._guard.attempt("log the iteration's output in StatsHandler"):
            super().iteration_completed(engine)

    def epoch_completed(self, engine: Engine) -> None:
        """Log the engine's metrics, its key metric and the ``state_attributes``."""
        with self._guard.attempt("log the epoch's metrics in StatsHandler"):
            super().epoch_completed(engine)

    def _log_losses(self, engine: Engine) -> None:
        state = engine.state
        entries = ""
        # The transform runs on every rank, because it may reduce the loss over them.
        for name, value in named_losses(self.output_transform(state.output), self.tag_name):
            if is_number(value) or isinstance(value, str):
                entries += self._entry(name, value)
            else:
                self._guard.warn(name, f"StatsHandler skips {name!r}: a {type(value).__name__} is not one number")
        if entries and self._logs():
            position = (state.iteration - 1) % state.epoch_length + 1 if state.epoch_length else state.iteration
            self.logger.info(
                f"Epoch: {state.epoch}/{state.max_epochs}, Iter: {position}/{state.epoch_length} -- {entries}"
            )

    def _log_metrics(self, engine: Engine) -> None:
        if not self._logs():
            return
        if entries := "".join(self._entry(name, value) for name, value in named_metrics(engine.state.metrics)):
            self.logger.info(f"Epoch[{self.global_epoch_transform(engine.state.epoch)}] Metrics -- {entries}")
        self._log_key_metric_and_attributes(engine)

    def _entry(self, name: str, value: Any) -> str:
        try:
            return self.key_var_format.format(name, value)
        except (TypeError, ValueError):
            if is_number(value):
                raise
            return f"{name}: {value} "

    def _logs(self) -> bool:
        return self.all_ranks or rank() == 0
