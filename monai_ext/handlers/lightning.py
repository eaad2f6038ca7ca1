"""What `monitor` shows, for a Lightning ``Trainer``."""

import math
from collections.abc import Mapping
from importlib import import_module
from importlib.util import find_spec
from inspect import signature
from typing import Any

from monai_ext._monai.bundles import hide_from_bundles
from monai_ext.handlers._board.handler import Folder
from monai_ext.handlers._hooks.loop_engines import LoopEngines
from monai_ext.handlers._state.scalars import is_number
from monai_ext.handlers.monitoring import monitor

__all__ = ["MonitorCallback"]

# Lightning comes under two names, and the Trainer of each takes only its own callbacks.
_PACKAGES = [name for name in ("lightning.pytorch", "pytorch_lightning") if find_spec(name.partition(".")[0])]
if not _PACKAGES:
    raise ModuleNotFoundError("MonitorCallback needs Lightning; run: pip install lightning", name="lightning")
_Callback: Any = type("_Callback", tuple(import_module(name).Callback for name in _PACKAGES), {})


@hide_from_bundles
class MonitorCallback(_Callback):
    """Send a Lightning run's curves, pictures, volumes, worst cases and throughput to TensorBoard, as `monitor` does.

    Have ``validation_step`` return the predictions, alone or as ``{"pred": ..., "label": ...}``. To see those of
    training too, return ``{"loss": ..., "pred": ...}`` from ``training_step``. What you pass to ``self.log`` is
    plotted. Of several validation loaders, the first is drawn. The sanity check and ``Trainer.test`` are left out.

    Args:
        log_dir: the experiment's own folder.
        options: for `monitor`. Here ``network`` is the Lightning module and ``console`` is off, unless you pass them.

    Attributes:
        handlers: what `monitor` returned, once the run has begun.

    Example:
        >>> import lightning
        >>> watch = MonitorCallback("runs/first", class_names=["background", "lesion"])
        >>> fitter = lightning.Trainer(callbacks=[watch], logger=False, accelerator="cpu")
    """

    def __init__(self, log_dir: Folder = "./runs", **options: Any) -> None:
        signature(monitor).bind(None, log_dir=log_dir, **options)  # A misspelt option fails here, not in the run.
        self.handlers: dict[str, Any] = {}
        self._options: dict[str, Any] = {"log_dir": log_dir, "console": False} | options
        self._module: Any = None
        self._logged: dict[str, Any] = {}
        self._stepwise: set[str] = set()

    def __getstate__(self) -> dict[str, Any]:
        """Pickle only the options: a spawned process opens its own log files."""
        return {"handlers": {}, "_options": self._options, "_module": None, "_logged": {}, "_stepwise": set()}

    def setup(self, trainer: Any, module: Any, stage: str) -> None:
        if module is not self._module and stage in ("fit", "validate"):
            self._module, self._engines = module, LoopEngines()
            self.handlers = monitor(
                self._engines.trainer, self._engines.evaluator, **{"network": module} | self._options
            )

    def on_train_start(self, trainer: Any, module: Any) -> None:
        self._engines.trainer.should_terminate = False
        self._newly_logged(trainer)

    def on_train_epoch_start(self, trainer: Any, module: Any) -> None:
        self._end_training_epoch(trainer)
        self._start_training_epoch(trainer, 0)

    def on_train_batch_start(self, trainer: Any, module: Any, batch: Any, batch_idx: int) -> None:
        if (
            self._engines.trainer not in self._engines.in_epoch
        ):  # A run that resumes within an epoch does not announce it.
            self._start_training_epoch(trainer, batch_idx)
        self._engines.start_iteration(self._engines.trainer, batch)

    def on_train_batch_end(self, trainer: Any, module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        engine, logged = self._engines.trainer, self._newly_logged(trainer)
        self._stepwise |= logged.keys()
        output = dict(outputs) if isinstance(outputs, Mapping) else {"loss": outputs} if is_number(outputs) else {}
        if module.automatic_optimization and output.get("loss") is not None:
            output["loss"] = output["loss"] * trainer.accumulate_grad_batches  # Lightning has divided it by that.
        state: Any = engine.state
        state.output = logged | output
        self._engines.end_iteration(engine)
        trainer.should_stop = trainer.should_stop or engine.should_terminate
        self._engines.await_batch(engine)

    def on_train_end(self, trainer: Any, module: Any) -> None:
        self._end_training_epoch(trainer)
        self._engines.end_run()

    def on_validation_start(self, trainer: Any, module: Any) -> None:
        if trainer.sanity_checking:
            return
        engines, loader = self._engines, trainer.val_dataloaders
        self._newly_logged(trainer)
        if isinstance(loader, Mapping | list | tuple):
            loader = next(iter(loader.values() if isinstance(loader, Mapping) else loader))
        engines.start_validation()
        engines.start_epoch(engines.evaluator, loader, _known(trainer.num_val_batches[0]))

    def on_validation_batch_end(
        self, trainer: Any, module: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if trainer.sanity_checking:
            return
        self._stepwise |= self._newly_logged(trainer).keys()
        if dataloader_idx == 0:
            engine = self._engines.evaluator
            self._engines.start_iteration(engine, batch)
            engine.state.output = outputs
            self._engines.end_iteration(engine)

    def on_validation_end(self, trainer: Any, module: Any) -> None:
        engines = self._engines
        if not trainer.sanity_checking:
            engines.evaluator.state.metrics = self._epoch_metrics(trainer)
            engines.end_epoch(engines.evaluator)
            if engines.trainer in engines.in_epoch:
                engines.await_batch(engines.trainer)  # Validation must not count as time spent waiting for data.

    def on_exception(self, trainer: Any, module: Any, exception: BaseException) -> None:
        if self._module is not None:
            self._engines.fail(exception)

    def _start_training_epoch(self, trainer: Any, batches_done: int) -> None:
        engines, length = self._engines, _known(trainer.num_training_batches)
        state = engines.trainer.state
        state.epoch, state.metrics = trainer.current_epoch, {}
        state.max_epochs = trainer.max_epochs if (trainer.max_epochs or 0) > 0 else None
        state.max_iters = trainer.max_steps * trainer.accumulate_grad_batches if trainer.max_steps > 0 else None
        stepped = trainer.global_step * trainer.accumulate_grad_batches
        engines.start_training(stepped if length is None else state.epoch * length + batches_done)
        engines.start_epoch(engines.trainer, trainer.train_dataloader, length)

    def _end_training_epoch(self, trainer: Any) -> None:
        """End the epoch later than ``on_train_epoch_end``, since the module's hook may log after a callback's."""
        self._engines.trainer.state.metrics = self._epoch_metrics(trainer)
        self._engines.end_epochs()

    def _epoch_metrics(self, trainer: Any) -> dict[str, Any]:
        return {name: value for name, value in self._newly_logged(trainer).items() if name not in self._stepwise}

    def _newly_logged(self, trainer: Any) -> dict[str, Any]:
        """Return what was logged since the last call. Lightning keeps every name's last value, from any stage."""
        before, self._logged = self._logged, dict(trainer.logged_metrics)
        return {name: value for name, value in self._logged.items() if value is not before.get(name)}


def _known(batches: float) -> int | None:
    return int(batches) if math.isfinite(batches) else None
