"""The training loop: AdamW, keeping the epoch that does best on the validation scans."""

import copy
import logging
import math
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events
from torch.nn.functional import cross_entropy

from monai_ext import distributed
from monai_ext.classification.scoring import logits_of
from monai_ext.classification.training.ddp import DataParallel
from monai_ext.classification.training.losses import check_loss, loss_for
from monai_ext.classification.training.prepared import Batch, PreparedScans
from monai_ext.distributed import rank
from monai_ext.errors import InputError
from monai_ext.metrics.classes import measure
from monai_ext.models.model import ScanModel
from monai_ext.models.pipeline import Pipeline

_WARM_UP_SHARE = 0.1
# With no handler anywhere, logging would print each exception that the engine then raises.
_LOGGER = logging.getLogger("monai_ext.classification")
_LOGGER.addHandler(logging.NullHandler())


class Fit:
    """One run. Each epoch's randomness comes from the seed and its number alone, so a resumed run is the same run."""

    def __init__(self, model: ScanModel, scans: PreparedScans, augmentation: Pipeline, group: Any = None) -> None:
        assert model.config.training is not None
        settings = model.config.training.model_dump()
        self.epochs: int = settings["epochs"]
        self.epoch_length: int = math.ceil(len(scans.train) / settings["batch_size"])
        self.best_metrics: dict[str, Any] = {}
        self._best_weights: dict[str, torch.Tensor] = {}
        self._epochs_done = 0
        self._settings = settings
        self._model = model
        self._scans = scans
        self._augmentation = augmentation
        self._loss = loss_for(settings["loss"], [scan.label for scan in scans.train])
        self._ddp = DataParallel(model.network, group)
        self._optimizer = torch.optim.AdamW(model.network.parameters(), weight_decay=settings["weight_decay"])
        self.trainer = _quiet_engine(self._step)
        self.evaluator = _quiet_engine(self._score)
        self._scored: list[tuple[torch.Tensor, torch.Tensor]] = []
        self.trainer.add_event_handler(Events.EPOCH_COMPLETED, self._validate)

    @torch.no_grad()
    def rehearse(self) -> None:
        """Meet a config's mistakes before anything is written."""
        *_, last = shapes = list({scan.shape: scan for scan in self._scans.train}.values())
        for scan in shapes:
            batch = self._scans.batch([scan, last], self._augmentation)
        check_loss(self._loss, self._logits(batch), batch["label"])
        self._logits(self._scans.batch(self._scans.val[:1]))

    def run(self) -> None:
        """Train through the remaining epochs, and leave the best one's weights in the network."""
        if self._epochs_done < self.epochs and not self._has_stalled():
            position = {"epoch": self._epochs_done, "epoch_length": self.epoch_length, "max_epochs": self.epochs}
            self.trainer.load_state_dict(position)
            with self._model.hardware.repeatable():
                self.trainer.run(self._batches())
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

    def _batches(self) -> Iterator[Batch]:
        for epoch in range(self._epochs_done, self.epochs):
            generator = np.random.default_rng([self._settings["seed"], epoch])
            _seed_globals(int(generator.integers(2**32)) ^ rank())
            self._augmentation.seed(int(generator.integers(2**32)) ^ rank())
            order = self._scans.epoch_order(self._settings["batch_size"], self._settings["balance_classes"], generator)
            yield from (self._scans.batch(self._ddp.share_of(scans), self._augmentation) for scans in order)

    def _logits(self, batch: Batch, network: torch.nn.Module | None = None) -> torch.Tensor:
        name = f"the batch of {batch['image'].meta['filename_or_obj'][0]}"
        return logits_of(self._model, batch["image"].as_tensor(), name, network).cpu()

    def _step(self, engine: Engine, batch: Batch) -> dict[str, Any]:
        share = rate_share(engine.state.iteration, self.epochs * self.epoch_length)
        for group in self._optimizer.param_groups:
            group["lr"] = self._settings["learning_rate"] * share
        self._model.network.train()
        logits = self._logits(batch, self._ddp.network)
        self._optimizer.zero_grad()
        loss = self._ddp.backward(self._loss(logits, batch["label"]), self._settings["batch_size"])
        self._optimizer.step()
        return {"loss": loss.item(), "pred": logits.detach()}

    @torch.no_grad()
    def _score(self, engine: Engine, batch: Batch) -> dict[str, Any]:
        logits = self._logits(batch)
        self._scored.append((logits, batch["label"]))
        return {"pred": logits}

    def _validate(self, trainer: Engine) -> None:
        self._ddp.align_buffers()
        self._model.network.eval()
        self._scored = []
        if rank() < len(self._scans.val):
            self.evaluator.run(self._scans.validation_batches(self._settings["batch_size"]))
        else:  # Ignite runs no empty shard, but its handlers must still meet those of the other processes.
            self.evaluator.fire_event(Events.EPOCH_COMPLETED)
        results = [result for shard in distributed.gathered(self._scored) for result in shard]
        logits, labels = (torch.cat(part) for part in zip(*results, strict=True))
        if not logits.isfinite().all():
            raise self.divergence()
        decision = self._model.decision._replace(threshold=None)
        chances = decision.probabilities(logits).numpy()
        metrics = measure(labels.numpy(), chances, decision.decide(chances))
        metrics |= {"loss": cross_entropy(logits, labels).item(), "epoch": trainer.state.epoch}
        shown = [name for name in ("auc", "accuracy", "loss") if metrics[name] is not None]
        trainer.state.metrics.update({f"val_{name}": metrics[name] for name in shown})
        if not self.best_metrics or _merit(metrics) > _merit(self.best_metrics):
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


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the global generators that networks and users' transforms draw from, and put them back afterwards."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[torch.cuda.current_device()] if torch.cuda.is_initialized() else []):
            _seed_globals(seed)
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def _seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)


def _merit(metrics: dict[str, Any]) -> tuple[float, float]:
    return round(metrics["auc"] or 0.0, 9), -metrics["loss"]


def _quiet_engine(step: Callable[[Engine, Any], Any]) -> Engine:
    engine = Engine(step)
    engine.logger = _LOGGER
    return engine
