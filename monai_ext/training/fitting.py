"""The training loop: AdamW, keeping the epoch that does best on the validation scans."""

import copy
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events

from monai_ext import distributed
from monai_ext.distributed import rank, world_size
from monai_ext.errors import InputError, one_line
from monai_ext.models.model import ScanModel
from monai_ext.models.pipeline import Pipeline
from monai_ext.tasks.training import Training
from monai_ext.training.batches import Batch, Batches, Draw, by_shape, epoch_order
from monai_ext.training.ddp import DataParallel
from monai_ext.training.prepared import PreparedScan, PreparedScans, targets_of
from monai_ext.training.seeds import seed_globals

_WARM_UP_SHARE = 0.1
# With no handler anywhere, logging would print each exception that the engine then raises.
_LOGGER = logging.getLogger("monai_ext.training")
_LOGGER.addHandler(logging.NullHandler())


class Fit:
    """One run. Each step's randomness comes from the seed and its number alone, so a resumed run is the same run."""

    def __init__(self, training: Training, model: ScanModel, scans: PreparedScans, group: Any = None) -> None:
        assert model.config.training is not None
        settings = model.config.training.model_dump()
        self.epochs: int = settings["epochs"]
        self.epoch_length: int = math.ceil(len(scans.train) / settings["batch_size"])
        self.shows_outputs = training.shows_outputs
        self.best_metrics: dict[str, Any] = {}
        self._best_weights: dict[str, torch.Tensor] = {}
        self._epochs_done = 0
        self._settings = settings
        self._training, self._model, self._scans = training, model, scans
        self._augmented = Batches(scans, Pipeline("augmentation", model.config.augmentation or [], trust=True))
        self._loss = training.loss(targets_of(scans.train))
        self._ddp = DataParallel(model.network, group)
        self._optimizer = torch.optim.AdamW(model.network.parameters(), weight_decay=settings["weight_decay"])
        self.trainer = _quiet_engine(self._step)
        self.evaluator = _quiet_engine(self._score)
        self._scored: list[tuple[torch.Tensor, torch.Tensor]] = []
        self.trainer.add_event_handler(Events.EPOCH_COMPLETED, self._validate)

    @torch.no_grad()
    def dry_run(self) -> None:
        """Find a config's mistakes before anything is written."""
        *_, last = shapes = list({scan.shape: scan for scan in self._scans.train}.values())
        *_, batch = self._augmented.load(Draw([scan, last]) for scan in shapes)
        outputs = self._outputs(batch)
        try:
            self._loss(outputs, batch["label"]).item()
        except Exception as error:
            raise InputError(f"training.loss must make one number of outputs and targets: {one_line(error)}") from error
        self.outputs_for(self._scans.val[:1])

    @torch.no_grad()
    def outputs_for(self, scans: Sequence[PreparedScan]) -> torch.Tensor:
        """One by one, as `predict` computes them."""
        self._model.network.eval()
        return torch.cat([self._outputs(batch) for batch in Batches(self._scans).load(Draw([scan]) for scan in scans)])

    def run(self, workers: int) -> None:
        """Train through the remaining epochs, and leave the best one's weights in the network."""
        if self._epochs_done < self.epochs and not self._has_stalled():
            position = {"epoch": self._epochs_done, "epoch_length": self.epoch_length, "max_epochs": self.epochs}
            self.trainer.load_state_dict(position)
            with self._model.hardware.repeatable(), closing(self._augmented.load(self._draws(), workers)) as batches:
                self.trainer.run(batches)
        if not self._best_weights:
            raise InputError("a handler ended training before its first epoch was done")
        self._model.network.load_state_dict(self._best_weights)

    def state_dict(self) -> dict[str, Any]:
        return {
            "epoch": self._epochs_done,
            "network": self._model.network.state_dict(),
            "optimizer": self._optimizer.state_dict(),
            "best_weights": self._best_weights,
            "best_metrics": self.best_metrics,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._model.network.load_state_dict(state["network"])
        self._optimizer.load_state_dict(state["optimizer"])
        self._epochs_done = state["epoch"]
        self._best_weights, self.best_metrics = state["best_weights"], state["best_metrics"]

    def _draws(self) -> Iterator[Draw]:
        for epoch in range(self._epochs_done, self.epochs):
            random = np.random.default_rng([self._settings["seed"], epoch])
            for scans in epoch_order(
                self._scans.train, self._settings["batch_size"], self._settings["balance_classes"], random
            ):
                yield Draw(self._ddp.share_of(scans), int(random.integers(2**31)) ^ rank())

    def _outputs(self, batch: Batch, network: torch.nn.Module | None = None) -> torch.Tensor:
        images = batch["image"].as_tensor()
        output = self._model.output(images, f"the batch of {batch['name']}", network)
        return self._training.task.checked_output(output, images).cpu()

    def _step(self, engine: Engine, batch: Batch) -> dict[str, Any]:
        share = rate_share(engine.state.iteration, self.epochs * self.epoch_length)
        for group in self._optimizer.param_groups:
            group["lr"] = self._settings["learning_rate"] * share
        self._model.network.train()
        seed_globals(hash((self._settings["seed"], engine.state.iteration, rank())) % 2**32)
        outputs = self._outputs(batch, self._ddp.network)
        self._optimizer.zero_grad()
        loss = self._ddp.backward(self._loss(outputs, batch["label"]), self._settings["batch_size"])
        self._optimizer.step()
        return {"loss": loss.item()} | ({"pred": outputs.detach()} if self.shows_outputs else {})

    @torch.no_grad()
    def _score(self, engine: Engine, batch: Batch) -> dict[str, Any]:
        outputs = self._outputs(batch)
        self._scored.append((outputs, batch["label"]))
        return {"pred": outputs}

    def _validate(self, trainer: Engine) -> None:
        self._ddp.align_buffers()
        self._model.network.eval()
        self._scored = []
        if rank() < len(self._scans.val):
            self.evaluator.run(
                Batches(self._scans).load(
                    by_shape(self._scans.val[rank() :: world_size()], self._settings["batch_size"])
                )
            )
        else:  # Ignite runs no empty shard, but its handlers must still join the other processes' all-gather.
            self.evaluator.fire_event(Events.EPOCH_COMPLETED)
        results = [result for shard in distributed.gathered(self._scored) for result in shard]
        outputs, labels = (torch.cat(part) for part in zip(*results, strict=True))
        if not outputs.isfinite().all():
            raise self.divergence()
        task, merit = self._training.task, self._training.merit
        metrics = self._training.validate(outputs, labels)
        metrics |= {"loss": task.loss(outputs, labels).item(), "count": len(labels), "epoch": trainer.state.epoch}
        shown = [name for name in (*task.titles, "loss") if metrics[name] is not None]
        trainer.state.metrics.update({f"val_{name}": metrics[name] for name in shown})
        if not self.best_metrics or merit(metrics) > merit(self.best_metrics):
            self.best_metrics, self._best_weights = metrics, copy.deepcopy(self._model.network.state_dict())
        self._epochs_done = trainer.state.epoch
        if self._has_stalled():
            trainer.terminate()

    def _has_stalled(self) -> bool:
        patience = self._settings["patience"]
        return bool(patience) and self._epochs_done - self.best_metrics.get("epoch", 0) >= patience

    def divergence(self) -> InputError:
        return InputError(
            f"training diverged in epoch {self.trainer.state.epoch}: its numbers are no longer finite; "
            "lower training.learning_rate, or normalise intensities in preprocessing"
        )


def rate_share(step: int, steps: int) -> float:
    """The share of the peak learning rate at a step counted from 1: a straight rise, then half a cosine."""
    rising = math.ceil(_WARM_UP_SHARE * steps)
    return step / rising if step <= rising else (1 + math.cos(math.pi * (step - rising) / (steps - rising + 1))) / 2


def _quiet_engine(step: Callable[[Engine, Any], Any]) -> Engine:
    engine = Engine(step)
    engine.logger = _LOGGER
    return engine
