"""The usual set of handlers in one call."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import monai.handlers
from ignite.engine import Engine, Events
from torch.nn import Module

from monai_ext._monai.bundles import hide_from_bundles
from monai_ext.checks import at_least, one_of
from monai_ext.errors import InputError
from monai_ext.handlers._board.handler import Folder
from monai_ext.handlers._board.reports import ReportHandler
from monai_ext.handlers.classification_report import ClassificationReportHandler
from monai_ext.handlers.gradient_stats import GradientStatsHandler
from monai_ext.handlers.multilabel_report import MultiLabelReportHandler
from monai_ext.handlers.nan_guard import NanGuardHandler
from monai_ext.handlers.regression_report import RegressionReportHandler
from monai_ext.handlers.stats import StatsHandler
from monai_ext.handlers.tensorboard_image import TensorBoardImageHandler
from monai_ext.handlers.tensorboard_stats import TensorBoardStatsHandler
from monai_ext.handlers.tensorboard_volume import TensorBoardVolumeHandler
from monai_ext.handlers.throughput import ThroughputHandler
from monai_ext.handlers.worst_cases import TASKS, WorstCasesHandler
from monai_ext.visualize.inputs.classes import ClassNames

_ITERATIONS_PER_LINE = 50


@hide_from_bundles
def monitor(
    trainer: Engine | None,
    evaluator: Engine | None = None,
    *,
    log_dir: Folder = "./runs",
    network: Module | None = None,
    class_names: ClassNames = None,
    task: str | None = None,
    drawing: Mapping[str, Any] | None = None,
    interval: int = 1,
    on_nan: str | None = "stop",
    console: bool = True,
    volumes: bool = True,
) -> dict[str, Any]:
    """Attach curves, pictures, worst cases, throughput, gradients, a NaN guard and, unless it segments, a report.

    The trainer's go to ``<log_dir>/train`` and the evaluator's, counted in the trainer's epochs, to ``<log_dir>/val``.
    It does not make the trainer run the evaluator. In a distributed run, call it on every rank.

    Args:
        trainer: a MONAI or ignite engine, or None.
        evaluator: likewise.
        log_dir: the experiment's own folder.
        network: needed on a plain ignite engine for gradient statistics and to name a layer that turns NaN.
        class_names: by class number.
        task: ``regression`` if a label is a measurement, or ``multilabel`` if it has several yes-or-no answers. Classes
            and masks need no name.
        drawing: options for `monai_ext.visualize.Overlay`, such as ``{"window": "lung"}``.
        interval: draw after every so many of an engine's epochs.
        on_nan: ``stop``, ``skip``, or None for no guard.
        console: whether to log losses and metrics as lines too, unless the engine's own ``StatsHandler`` does.
        volumes: whether to log the first validation case and the worst ones to the Volumes tab, if they are 3D.

    Returns:
        The handlers, by the names ``train_curves``, ``train_images``, ``train_lines``, ``throughput``, ``gradients``,
        ``nan_guard``, ``val_curves``, ``val_images``, ``val_volume``, ``val_lines``, ``worst_cases`` and ``report``.

    Example:
        >>> handlers = monitor(trainer, evaluator, log_dir="runs/first", class_names=["background", "brain", "lesion"])
    """
    for name, engine in (("trainer", trainer), ("evaluator", evaluator)):
        if engine is not None and not isinstance(engine, Engine):
            raise InputError(f"{name} must be an ignite or MONAI engine, not a {type(engine).__name__}")
    if trainer is evaluator:
        raise InputError(f"monitor needs a trainer, an evaluator or one of each, but both are {trainer!r}")
    one_of("on_nan", on_nan, ("stop", "skip", None))
    one_of("task", task, TASKS)
    pictures: dict[str, Any] = {"class_names": class_names, "interval": at_least("interval", interval, 1)}
    train: dict[str, Any] = {}
    val: dict[str, Any] = {}
    if trainer is not None:
        folder = os.path.join(log_dir, "train")
        train["train_curves"] = TensorBoardStatsHandler(log_dir=folder)
        train["train_images"] = TensorBoardImageHandler(log_dir=folder, views="overlay", drawing=drawing, **pictures)
        train["throughput"] = ThroughputHandler(log_dir=folder)
        train["gradients"] = GradientStatsHandler(network, log_dir=folder)
        train["gradients"]._expects_network = False
        if on_nan:
            train["nan_guard"] = NanGuardHandler(network, action=on_nan, log_dir=folder)
        if console:
            train["train_lines"] = _missing_lines(trainer, _is_line_due)
    if evaluator is not None:
        folder = os.path.join(log_dir, "val")
        val["val_curves"] = TensorBoardStatsHandler(log_dir=folder, iteration_log=False)
        val["val_images"] = TensorBoardImageHandler(log_dir=folder, views="overlay", drawing=drawing, **pictures)
        val["val_images"]._counts_own_epochs = True
        if volumes:
            val["val_volume"] = TensorBoardVolumeHandler(log_dir=folder, drawing=drawing, **pictures)
            val["val_volume"]._expects_volumes = False
        val["worst_cases"] = WorstCasesHandler(log_dir=folder, drawing=drawing, volumes=volumes, task=task, **pictures)
        val["report"] = _report(task, folder, **pictures)
        if console:
            val["val_lines"] = _missing_lines(evaluator, False)
    for engine, handlers in ((trainer, train), (evaluator, val)):
        for handler in handlers.values():
            handler.attach(engine)
    if train and val:
        val["val_curves"]._steps(evaluator).follow(train["train_curves"]._steps(trainer))
    return train | val


def _report(task: str | None, folder: str, class_names: ClassNames, interval: int) -> ReportHandler:
    if task == "regression":
        return RegressionReportHandler(log_dir=folder, interval=interval)
    if task == "multilabel":
        return MultiLabelReportHandler(class_names, log_dir=folder, interval=interval)
    report = ClassificationReportHandler(class_names, log_dir=folder, interval=interval)
    report._expects_classes = False
    return report


def _missing_lines(engine: Engine, iteration_log: bool | Callable[[Engine, int], bool]) -> StatsHandler:
    """Return a handler for the kinds of line that no `StatsHandler` on the engine logs yet."""
    # Every StatsHandler listens for exceptions, whichever lines it logs.
    listeners = engine._event_handlers.get(Events.EXCEPTION_RAISED, ())
    owners = [getattr(listener, "__self__", None) for listener, _, _ in listeners]
    present = [owner for owner in owners if isinstance(owner, monai.handlers.StatsHandler)]
    return StatsHandler(
        iteration_log=False if any(handler.iteration_log for handler in present) else iteration_log,
        epoch_log=not any(handler.epoch_log for handler in present),
    )


def _is_line_due(engine: Engine, iteration: int) -> bool:
    length = engine.state.epoch_length
    position = (iteration - 1) % length + 1 if length else iteration
    return position == length or position % _ITERATIONS_PER_LINE == 0
