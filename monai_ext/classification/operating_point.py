"""The correction for balanced training, and calibration and the threshold from scans that were held out."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import optimize, special
from sklearn.metrics import roc_curve

from monai_ext.classification.decision import Decision
from monai_ext.errors import InputError
from monai_ext.models.config import THRESHOLD_RULE, Balance, Calibration, ModelConfig, TrainingSettings


def balance_for(settings: TrainingSettings, labels: Sequence[int]) -> Balance | None:
    """Balanced draws and a weighted loss each divide a class's odds by its frequency, which Bayes' rule undoes."""
    times = bool(settings.balance_classes) + (settings.loss == "weighted_cross_entropy")
    frequencies = np.bincount(labels) / len(labels)
    shifts = times * np.log(frequencies * len(frequencies))
    return Balance(shifts=shifts.tolist(), frequencies=frequencies.tolist()) if times else None


def check_positive_class(config: ModelConfig) -> None:
    """Refuse to guess which class a threshold is for. Youden's is the same border whichever class is positive."""
    rule, decision = config.training and config.training.threshold, Decision.of(config)
    has_side = config.threshold is not None or str(rule).lower().startswith("sensitivity")
    if has_side and decision.is_guessed and decision.classes[1].casefold() not in ("1", "yes", "true", "positive"):
        first, second = decision.classes
        raise InputError(f"a threshold is for one class; pass --positive-class {first!r} or {second!r}")


def fitted(config: ModelConfig, logits: torch.Tensor, labels: np.ndarray) -> ModelConfig:
    """The config with the calibration and threshold that its training section asks for."""
    assert config.training is not None
    rule = config.training.threshold
    if config.training.calibrate:
        calibration = calibration_for(Decision.of(config).corrected(logits).double().numpy(), labels)
        frequencies = (np.bincount(labels) / len(labels)).tolist()  # The probabilities now follow these scans.
        balance = config.balance and config.balance.model_copy(update={"frequencies": frequencies})
        config = config.model_copy(update={"calibration": calibration, "balance": balance})
    if rule:
        decision = Decision.of(config)
        chances = decision.probabilities(logits)[:, decision.positive].numpy()
        threshold = threshold_for(labels == decision.positive, chances, rule)
        config = config.model_copy(update={"threshold": threshold})
    return config


def calibration_for(logits: np.ndarray, labels: np.ndarray) -> Calibration:
    """Platt's scaling, for any number of classes. His softened targets keep it finite when there are no mistakes."""
    classes = logits.shape[1]
    doubt = 1 / (np.bincount(labels)[labels, None] + 2)
    targets = np.where(np.eye(classes, dtype=bool)[labels], 1 - doubt, doubt / (classes - 1))

    def loss(values: np.ndarray) -> float:
        return -np.sum(targets * special.log_softmax(np.exp(values[0]) * logits + [0, *values[1:]], axis=1)) / len(
            labels
        )

    values = optimize.minimize(loss, np.zeros(classes), bounds=[(-7, 7), *[(None, None)] * (classes - 1)], tol=1e-12).x
    return Calibration(scale=float(np.exp(values[0])), shifts=[0.0, *values[1:].tolist()])


def threshold_for(actual: np.ndarray, chances: np.ndarray, rule: str) -> float:
    """Midway between the last scan that is called positive and the next, so that rounding moves neither."""
    false, true, cuts = (part[1:] for part in roc_curve(actual, chances, drop_intermediate=False))
    wanted = match[1] if (match := THRESHOLD_RULE.fullmatch(rule)) else None
    place = int(np.argmax(true >= float(wanted) if wanted else true - false))
    return float(cuts[place] + np.append(cuts, 0)[place + 1]) / 2
