"""One network's training, from its first state to its model folder."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ignite.engine import Events
from rich.progress import Progress

from monai_ext import distributed
from monai_ext.errors import InputError
from monai_ext.io.atomic import write_files
from monai_ext.io.documents import as_yaml
from monai_ext.models.folder import save_model
from monai_ext.models.model import ScanModel
from monai_ext.models.run_folder import FULL_CONFIG, LOGS, RunFolder, fold_in, remove_logs
from monai_ext.tasks.training import Training
from monai_ext.training import monitoring, resuming
from monai_ext.training.budget import Budget, duration, fill, pace_of, seconds_for
from monai_ext.training.fine_tuning import Start
from monai_ext.training.fitting import Fit
from monai_ext.training.prepared import PreparedScans, targets_of
from monai_ext.wording import counted


@dataclass
class Session:
    """What all the networks of a run share."""

    folder: Path
    training: Training
    start: Start | None
    budget: Budget | None
    bars: Progress
    workers: int
    resumes: bool
    is_from_0_1: bool
    _is_timed: bool = False

    @cached_property
    def work(self) -> Path:
        """The folder for state, logs and tables. Nothing is written or moved before it is first asked for."""
        return distributed.on_first(lambda: RunFolder(self.folder).begin(resumes=self.resumes))

    def fit(self, scans: PreparedScans, state: dict[str, Any] | None, held: int, fold: int | None = None) -> Fit:
        """Return the run, with its model at the best epoch. ``held`` scans will be scored after it."""
        config, start, origin = self.training.task.config, self.start, self.start.digest if self.start else None
        if state is not None:
            resuming.check_same_run(state, config, scans, origin, self.folder)
        model = self.training.task.build(trust=True, pretrained=state is None and start is None)
        if not any(parameter.requires_grad for parameter in model.network.parameters()):
            raise InputError(f"network: {type(model.network).__name__} has no weights to train")
        self.training.initialise(model.network, targets_of(scans.train))
        if start and state is None:
            self.bars.console.print(start.load_into(model))
        model.move_to(self.training.hardware)
        with distributed.gradient_group(model.hardware.device) as group:
            fit = Fit(self.training, model, scans, group)
            fit.dry_run()
            baseline = scans.baseline(self.training)
            model.distribution = scans.distribution(start.learned if start else (), baseline)
            if baseline and baseline.linear:
                model.network.start_from(baseline.linear)
            handlers = monitoring.configured_handlers(config)
            if state is not None:
                resuming.restore(fit, state, self.folder)
            if fit.epochs_done < fit.epochs:
                self._time(fit, held, (self.training.task.config.training.folds - fold + 1) if fold else 1)
            work = self.work
            folder, logs = (fold_in(path, fold) if fold else path for path in (work, work / LOGS))

            def save_state() -> None:
                now = fit.state_dict() | {"format": 1 if self.is_from_0_1 else resuming.FORMAT}
                distributed.on_first(lambda: resuming.write_state(folder, model.config, scans, origin, now))

            if state is None:
                save_state()
            elif not state["epoch"]:  # It starts again from step 1, which the logs would take for a second run.
                distributed.on_first(lambda: remove_logs(logs, work))
            since = f"after epoch {state['epoch']}" if state else "from the start"
            self.bars.console.print(
                f"Training {since} on {counted(len(scans.train), 'scan')}, validating on {len(scans.val)}"
            )
            self.bars.console.print(f"Logging to {logs}")
            monitoring.log_to_tensorboard(fit, logs)
            monitoring.show_progress(fit, self.bars)
            fit.trainer.add_event_handler(Events.EPOCH_COMPLETED, save_state)
            with monitoring.attached(handlers, fit.trainer):
                fit.run(self.workers)
        return fit

    def _time(self, fit: Fit, held: int, networks: int) -> None:
        """Fit the schedule to any budget, and say how long these networks will take. A resumed run keeps its own."""
        budget = self.budget
        if self._is_timed or not (budget or distributed.on_any_rank(not self.bars.disable)):
            return
        self._is_timed = True
        pace = pace_of(fit, self.workers, budget)
        if budget:
            fill(fit, pace, held, networks, budget)
        seconds = seconds_for(fit, pace, held, fit.epochs_done) + (networks - 1) * seconds_for(fit, pace, held)
        each = f" for each of {networks} networks" * (networks > 1)
        self.bars.console.print(
            f"Steps: {counted(fit.epochs, 'epoch')} of {fit.epoch_length}{each}. Expect about {duration(seconds)} more."
        )

    def save(self, model: ScanModel, tables: Mapping[str, bytes] = {}) -> None:
        """For the first process alone. The earlier run's files go last."""
        run = RunFolder(self.folder)
        run.keep_edited_files()
        write_files(self.work, {**tables, FULL_CONFIG: as_yaml(model.config.as_data()).encode()})
        save_model(model, self.folder)
        run.finish(self.work)

    def train_once(self, scans: PreparedScans, state: dict[str, Any] | None) -> dict[str, Any]:
        fit = self.fit(scans, state, len(scans.val))
        model, results = fit.model, fit.held_out(scans.val)

        def finish() -> dict[str, Any]:
            fitted = self.training.validation.fit(results, targets_of(scans.val))
            model.config = self.training.task.config
            self.save(model)
            return fitted

        return fit.best_metrics | {"left_out": len(scans.left_out)} | distributed.on_first(finish)
