"""What a user sees of a training run: TensorBoard's logs, a progress bar and the config's own handlers."""

import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ignite.engine import Engine, Events
from rich.progress import Progress

from monai_ext import registry
from monai_ext.errors import InputError, one_line
from monai_ext.handlers import monitor
from monai_ext.models.config import ModelConfig
from monai_ext.training.fitting import Fit

_PICTURES_PER_RUN = 10  # TensorBoard keeps no more by default.
_OUR_WAYS = {
    "EarlyStopHandler": "set training.patience to stop early",
    "CheckpointLoader": "pass --weights to start from a checkpoint, or --resume to continue a run",
}


def check_handlers(config: ModelConfig) -> None:
    for handler in config.handlers or ():
        name = str(handler["_target_"]).rpartition(".")[2]
        if name in _OUR_WAYS and str(handler.get("_disabled_")).lower() != "true":
            raise InputError(f"{name} needs objects that a config cannot hold, so remove it and {_OUR_WAYS[name]}")


def configured_handlers(config: ModelConfig) -> list[Any]:
    handlers = registry.build(config.handlers or [])
    for handler in handlers:
        if not hasattr(handler, "attach"):
            raise InputError(f"{type(handler).__name__} in handlers is not a handler: it has no attach method")
    return handlers


@contextmanager
def attached(handlers: Sequence[Any], trainer: Engine) -> Iterator[None]:
    """Many of MONAI's handlers need objects that no config can hold, and find that out only as they run."""
    for handler in handlers:
        try:
            handler.attach(trainer)
        except Exception as error:
            raise _failure_of(handler, error) from error
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        callers = {id(frame.f_locals.get("self")) for frame, _ in traceback.walk_tb(error.__traceback__)}
        for handler in handlers:
            if id(handler) in callers:
                raise _failure_of(handler, error) from error
        raise


def _failure_of(handler: Any, error: Exception) -> InputError:
    return InputError(f"{type(handler).__name__} in handlers failed: {one_line(error)}")


def picture_interval(fit: Fit) -> int:
    """In epochs."""
    return max(fit.epochs // _PICTURES_PER_RUN, 1)


def log_to_tensorboard(fit: Fit, logs: Path) -> None:
    """The NaN guard that comes with it is what keeps a diverging step from the weights."""
    settings: dict[str, Any] = {"network": fit.model.network, "console": False, **fit.training.drawing()}
    handlers = monitor(
        fit.trainer,
        fit.evaluator if fit.training.shows_outputs else None,
        log_dir=logs,
        interval=picture_interval(fit),
        **settings,
    )

    @fit.trainer.on(Events.TERMINATE)
    def refuse_to_go_on() -> None:
        if handlers["nan_guard"].report:
            raise fit.divergence()


def show_progress(fit: Fit, bars: Progress) -> None:
    task = bars.add_task("Training", total=fit.epochs * fit.epoch_length)

    @fit.trainer.on(Events.ITERATION_COMPLETED)
    def advance(trainer: Engine) -> None:
        bars.update(task, completed=trainer.state.iteration)

    @fit.trainer.on(Events.EPOCH_COMPLETED)
    def report(trainer: Engine) -> None:
        scores = [f"{name} {value:.3f}" for name, value in trainer.state.metrics.items() if name.startswith("val_")]
        some = f" on {len(fit.watched)} of {len(fit.scans.val)} scans" * (len(fit.watched) < len(fit.scans.val))
        bars.console.print(f"Epoch {trainer.state.epoch}/{fit.epochs}: {', '.join(scores)}{some}")
