"""Training a classifier: its classes, their balance, its loss, and its operating point."""

import functools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from monai_ext.classification import operating_point
from monai_ext.classification.decision import check_two_classes
from monai_ext.cohort.labels import classes_of
from monai_ext.cohort.samples import Sample
from monai_ext.distributed import rank
from monai_ext.errors import InputError
from monai_ext.metrics.classes import measure
from monai_ext.tasks.training import Loss, Training
from monai_ext.tasks.validation import Validation

_IMBALANCE = 1.5


class ClassifierValidation(Validation):
    def measure(self, outputs: torch.Tensor, targets: torch.Tensor) -> dict[str, Any]:
        decision = self.task.decision._replace(threshold=None)
        chances = decision.probabilities(outputs).numpy()
        return measure(targets.numpy(), chances, decision.decide(chances))

    def quality(self, metrics: Mapping[str, Any]) -> tuple[float, float]:
        return round(metrics["auc"] or 0.0, 9), -metrics["loss"]

    def fit(self, results: Sequence[torch.Tensor], targets: Sequence[int]) -> dict[str, Any]:
        if self.task.config.training.calibrate or self.task.config.training.threshold:
            self.task.update(**dict(operating_point.fitted(self.task.config, torch.cat([*results]), np.array(targets))))
        return {"threshold": self.task.config.threshold, "positive_class": self.task.decision.positive_class}

    def remarks(self) -> list[str]:
        if (decision := self.task.decision).threshold is not None:
            return [f"The model calls a scan {decision.positive_class} from a probability of {decision.threshold:.4g}."]
        balanced = "Its probabilities follow how common each class is, but its decisions weigh the classes equally."
        return [balanced] if decision.balance else []


class ClassifierTraining(Training):
    validation_class = ClassifierValidation
    by_label = shows_outputs = True

    def read_labels(self, samples: Sequence[Sample], is_new: bool) -> None:
        self.task.update(classes=self.task.classes or classes_of(samples, are_classes=self.is_named))
        if is_new:
            operating_point.check_positive_class(self.task.config)

    def lacking(self, targets: Sequence[int]) -> list[str]:
        missing = (name for number, name in enumerate(self.task.classes) if number not in targets)
        return [f"training scan of the class {name!r}" for name in missing]

    def complete(self, shapes: Sequence[Sequence[int]], affine: np.ndarray, targets: Sequence[int]) -> None:
        super().complete(shapes, affine, targets)
        settings, counts = self.task.config.training, np.bincount(targets)
        if settings.balance_classes is None:
            balances = bool(counts.max() > _IMBALANCE * counts.min()) and settings.loss != "weighted_cross_entropy"
            settings = settings.model_copy(update={"balance_classes": balances})
        self.task.update(training=settings, balance=operating_point.balance_for(settings, targets))

    def check_held_out(self, targets: Sequence[int]) -> None:
        settings, decision = self.task.config.training, self.task.decision
        if settings.threshold:
            check_two_classes(self.task.classes)
        for number, name in enumerate(self.task.classes if settings.calibrate or settings.threshold else ()):
            if number not in targets:
                raise InputError(
                    f"a threshold or calibration needs validation scans of each class, and {name!r} has none"
                )
        if (
            decision.is_guessed
            and (settings.folds or settings.threshold or decision.threshold is not None)
            and not rank()
        ):
            warnings.warn(decision.guess(), stacklevel=4)

    def loss(self, targets: Sequence[int]) -> Loss:
        choice, counts = self.task.config.training.loss, torch.tensor(targets).bincount()
        weighted = functools.partial(_weighted, counts.sum() / (len(counts) * counts))
        named: dict[str, Loss] = {"cross_entropy": cross_entropy, "weighted_cross_entropy": weighted, "focal": _focal}
        return named[choice] if isinstance(choice, str) else super().loss(targets)


def _weighted(weights: torch.Tensor, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    return (weights[labels] * cross_entropy(logits, labels, reduction="none")).mean()


def _focal(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Lin et al., 2017, with an exponent of 2."""
    losses = cross_entropy(logits, labels, reduction="none")
    return ((1 - (-losses).exp()) ** 2 * losses).mean()
