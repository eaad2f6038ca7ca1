"""One network's training, from its first state to its model folder."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ignite.engine import Events
from rich.progress import Progress

from monai_ext import distributed
from monai_ext.classification.training import operating, resuming, watching
from monai_ext.classification.training.fine_tuning import Start
from monai_ext.classification.training.fitting import Fit
from monai_ext.classification.training.prepared import PreparedScans
from monai_ext.errors import InputError
from monai_ext.models.config import ModelConfig
from monai_ext.models.folder import LOGS, forget_runs, save_model
from monai_ext.models.hardware import Hardware
from monai_ext.models.model import ScanModel
from monai_ext.models.pipeline import Pipeline


class Session(NamedTuple):
    """What all the networks of a run share."""

    folder: Path
    config: ModelConfig
    start: Start | None
    hardware: Hardware
    bars: Progress

    def fit(
        self, scans: PreparedScans, folder: Path, logs: Path, state: dict[str, Any] | None, *, is_first: bool = True
    ) -> tuple[ScanModel, dict[str, Any]]:
        """Return the model at its best epoch, and that epoch's figures. The first network clears away earlier runs."""
        config, start, origin = self.config, self.start, self.start.digest if self.start else None
        if state is not None:
            resuming.check_same_run(state, config, scans, origin, folder)
        model = ScanModel(config, trust=True, pretrained=state is None and start is None)
        if not any(parameter.requires_grad for parameter in model.network.parameters()):
            raise InputError(f"network: {type(model.network).__name__} has no weights to train")
        if start and state is None:
            self.bars.console.print(start.load_into(model))
        model.familiar = scans.familiar(start.learned if start else ())
        model.move_to(self.hardware)
        with distributed.gradient_group(self.hardware.device) as group:
            fit = Fit(model, scans, Pipeline("augmentation", config.augmentation or [], trust=True), group)
            fit.rehearse()
            handlers = watching.configured_handlers(config)

            def save_state() -> None:
                distributed.on_first(lambda: resuming.write_state(folder, config, scans, origin, fit.state_dict()))

            if state is None:
                distributed.on_first(lambda: forget_runs(self.folder) if is_first else None)
                save_state()
                distributed.on_first(lambda: watching.clear_logs(self.folder / LOGS) if is_first else None)
            else:
                resuming.restore(fit, state, folder)
            since = f"after epoch {state['epoch']}" if state else "from the start"
            self.bars.console.print(f"Training {since} on {len(scans.train)} scans, validating on {len(scans.val)}")
            watching.log_to_tensorboard(fit, model, logs)
            watching.show_progress(fit, self.bars)
            fit.trainer.add_event_handler(Events.EPOCH_COMPLETED, save_state)
            with watching.attached(handlers, fit.trainer):
                fit.run()
        return model, fit.best_metrics

    def train_once(self, scans: PreparedScans, state: dict[str, Any] | None) -> dict[str, Any]:
        operating.check_fittable(self.config, scans.val)
        model, metrics = self.fit(scans, self.folder, self.folder / LOGS, state)

        def finish() -> float | None:
            if operating.wants_fitting(self.config):
                labels = np.array([scan.label for scan in scans.val])
                model.config = operating.fitted(self.config, operating.logits_for(model, scans, scans.val), labels)
            save_model(model, self.folder)
            return model.config.threshold

        return metrics | {"threshold": distributed.on_first(finish), "positive_class": model.decision.positive_class}
