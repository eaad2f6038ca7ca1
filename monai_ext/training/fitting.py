"""The training loop: it steps, validates after each epoch, and keeps the one that the task prefers."""

import copy
import functools
import logging
import math
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import islice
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
from monai_ext.tasks.validation import Batch
from monai_ext.training.averaging import add_to_mean, gathering_statistics
from monai_ext.training.batches import Batches, Draw, by_shape, epoch_order
from monai_ext.training.ddp import DataParallel
from monai_ext.training.prepared import PreparedScan, PreparedScans, targets_of
from monai_ext.training.seeds import seed_globals

_BATCHES_FOR_NORMS = 40
# With no handler anywhere, logging would print each exception that the engine then raises.
_LOGGER = logging.getLogger("monai_ext.training")
_LOGGER.addHandler(logging.NullHandler())


class Fit:
    """One run. Each step's randomness comes from the seed and its number alone, so a resumed run is the same run."""

    def __init__(self, training: Training, model: ScanModel, scans: PreparedScans, group: Any = None) -> None:
        self.training, self.model, self.scans = training, model, scans
        self.reschedule({})
        self.best_metrics: dict[str, Any] = {}
        self._best_weights: dict[str, torch.Tensor] = {}
        self._mean: dict[str, Any] | None = None
        self.epochs_done = 0
        augmentation = Pipeline("augmentation", model.config.augmentation or [], trust=True, keys=training.keys)
        self._augmented = Batches(scans, augmentation, training.examples())
        self._loss = training.loss(targets_of(scans.train))
        self._ddp = DataParallel(model.network, group)
        self._optimizer = training.optimizer(model.network.parameters())
        self.trainer = _quiet_engine(lambda engine, batch: self.step(batch, engine.state.iteration))
        self.evaluator = _quiet_engine(self._score)
        self._scored: list[Any] = []
        self.trainer.add_event_handler(Events.EPOCH_COMPLETED, self._validate)

    def reschedule(self, changes: Mapping[str, int]) -> None:
        """Change some training settings, in the task's config and the model's."""
        task, val = self.training.task, self.scans.val
        task.update(training=task.config.training.model_copy(update=changes))
        self.model.config, self._settings = task.config, task.config.training.model_dump()
        self.epochs: int = self._settings["epochs"]
        batches = math.ceil(len(self.scans.train) / self._settings["batch_size"])
        self.epoch_length: int = self._settings["steps_per_epoch"] or batches
        self.watched = val[: self.training.validation.count([scan.shape for scan in val])]

    @torch.no_grad()
    def dry_run(self) -> None:
        """Find a config's mistakes before anything is written."""
        *_, last = shapes = list({scan.shape: scan for scan in self.scans.train}.values())
        (batch,) = deque(self._augmented.load(Draw([scan, last], seed) for seed, scan in enumerate(shapes)), maxlen=1)
        outputs = self.training.outputs(self.model, batch)
        try:
            self._loss(outputs, batch["label"]).item()
        except Exception as error:
            raise InputError(f"training.loss must make one number of outputs and targets: {one_line(error)}") from error
        self.trial(self.scans.val[0])

    def trial(self, scan: PreparedScan) -> float:
        """The seconds that `held_out` will take for the scan."""
        return self._on_scan(self.training.validation.trial, scan)

    def held_out(self, scans: Sequence[PreparedScan]) -> list[Any]:
        """The task's result for each scan. The processes share the work."""
        return distributed.shared(functools.partial(self._on_scan, self.training.validation.held_out), scans)

    def run(self, workers: int) -> None:
        """Train through the remaining epochs, and leave the best one's weights in the network."""
        if self.epochs_done < self.epochs and not self._has_stalled():
            position = {"epoch": self.epochs_done, "epoch_length": self.epoch_length, "max_epochs": self.epochs}
            self.trainer.load_state_dict(position)
            batches = self.batches(range(self.epochs_done, self.epochs), workers)
            with self.model.hardware.repeatable(), closing(batches):
                self.trainer.run(batches)
        if not self._best_weights:
            raise InputError("a handler ended training before its first epoch was done")
        self.model.network.load_state_dict(self._best_weights)

    def state_dict(self) -> dict[str, Any]:
        return {
            "epoch": self.epochs_done,
            "network": self.model.network.state_dict(),
            "optimizer": self._optimizer.state_dict(),
            "best_weights": self._best_weights,
            "best_metrics": self.best_metrics,
            "mean": self._mean,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.model.network.load_state_dict(state["network"])
        self._optimizer.load_state_dict(state["optimizer"])
        self.epochs_done, self._mean = state["epoch"], state.get("mean")
        self._best_weights, self.best_metrics = state["best_weights"], state["best_metrics"]

    def batches(self, epochs: Iterable[int], workers: int) -> Generator[Batch, None, None]:
        return self._augmented.load(self._draws(epochs), workers)

    def step(self, batch: Batch, number: int) -> dict[str, Any]:
        share = self.training.rate_share(number, self.epochs * self.epoch_length)
        for group in self._optimizer.param_groups:
            group["lr"] = self._settings["learning_rate"] * share
        self.model.network.train()
        seed_globals(hash((self._settings["seed"], number, rank())) % 2**32)
        outputs = self.training.outputs(self.model, batch, self._ddp.network)
        self._optimizer.zero_grad()
        loss = self._ddp.backward(self._loss(outputs, batch["label"]), self._settings["batch_size"])
        self._optimizer.step()
        if not self.training.shows_outputs:
            return {"loss": loss.item()}
        is_last = number % self.epoch_length == 0
        return {"loss": loss.item(), "pred": self.training.shown(outputs.detach(), batch, is_last)}

    @torch.no_grad()
    def _on_scan(self, hook: Callable[..., Any], scan: PreparedScan) -> Any:
        self.model.network.eval()
        return hook(self.model, scan.sample, lambda: next(Batches(self.scans).load([Draw([scan])])))

    def _draws(self, epochs: Iterable[int]) -> Iterator[Draw]:
        size, balance = self._settings["batch_size"], self._settings["balance_classes"]
        for epoch in epochs:
            random = np.random.default_rng([self._settings["seed"], epoch])
            for scans in epoch_order(self.scans.train, size, self.epoch_length, balance, random):
                yield Draw(self._ddp.share_of(scans), int(random.integers(2**31)) ^ rank())

    @torch.no_grad()
    def _score(self, engine: Engine, batch: Batch) -> dict[str, Any]:
        shown, scored = self.training.validation.step(self.model, batch)
        self._scored.append(scored)
        return {"pred": shown}

    def _validate(self, trainer: Engine) -> None:
        validation = self.training.validation
        if self.training.averages_weights and not self._settings["patience"] and 2 * trainer.state.epoch > self.epochs:
            self._average(is_last=trainer.state.epoch == self.epochs)
        self._ddp.align_buffers()
        self.model.network.eval()
        self._scored = []
        if share := self.watched[rank() :: world_size()]:
            self.evaluator.run(Batches(self.scans).load(by_shape(share, validation.batch_size)))
        else:  # Ignite runs no empty shard, but its handlers must still join the other processes' all-gather.
            self.evaluator.fire_event(Events.EPOCH_COMPLETED)
        try:
            metrics = validation.scores([step for shard in distributed.gathered(self._scored) for step in shard])
        except FloatingPointError:
            raise self.divergence() from None
        metrics["epoch"] = trainer.state.epoch
        shown = [name for name in (*self.training.task.titles, "loss") if metrics.get(name) is not None]
        trainer.state.metrics.update({f"val_{name}": metrics[name] for name in shown})
        if not self.best_metrics or validation.merit(metrics) > validation.merit(self.best_metrics):
            self.best_metrics, self._best_weights = metrics, copy.deepcopy(self.model.network.state_dict())
        self.epochs_done = trainer.state.epoch
        if self._has_stalled():
            trainer.terminate()

    def _average(self, *, is_last: bool) -> None:
        self._mean = add_to_mean(self._mean, network := self.model.network)
        if is_last and self._mean["count"] > 1:
            network.load_state_dict(self._mean["weights"], strict=False)
            with gathering_statistics(network):
                for batch in islice(self.batches([self.epochs], 0), _BATCHES_FOR_NORMS):
                    self.training.outputs(self.model, batch)

    def _has_stalled(self) -> bool:
        patience = self._settings["patience"]
        return bool(patience) and self.epochs_done - self.best_metrics.get("epoch", 0) >= patience

    def divergence(self) -> InputError:
        return InputError(
            f"training diverged in epoch {self.trainer.state.epoch}: its numbers are no longer finite; "
            "lower training.learning_rate, or normalise intensities in preprocessing"
        )


def _quiet_engine(step: Callable[[Engine, Any], Any]) -> Engine:
    engine = Engine(step)
    engine.logger = _LOGGER
    return engine
