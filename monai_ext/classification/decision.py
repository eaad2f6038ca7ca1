"""From a classifier's logits to probabilities, and from those to a class."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from monai_ext.errors import InputError
from monai_ext.metrics.probabilities import probabilities_of
from monai_ext.models.config import Balance, Calibration, ModelConfig, read_config
from monai_ext.wording import counted


class Scores(NamedTuple):
    """For each class, its mean probability over the passes and, if there are several, its standard deviation."""

    probabilities: Sequence[float] = ()
    spread: Sequence[float] = ()
    chosen: int | None = None
    """By a threshold or a balanced decision, where that may not be the most probable class."""
    fingerprint: str = ""
    """Of the scan, where it is to be compared with those that the model learned from."""

    @property
    def predicted(self) -> int:
        return int(np.argmax(self.probabilities)) if self.chosen is None else self.chosen


class Decision(NamedTuple):
    classes: list[str]
    positive: int | None
    """Of two classes, the one that sensitivity and the threshold are about."""
    is_guessed: bool
    threshold: float | None
    calibration: Calibration | None
    balance: Balance | None = None

    @classmethod
    def of(cls, config: ModelConfig) -> "Decision":
        classes, name = config.classes or [], config.positive_class
        if name is not None or config.threshold is not None:
            check_two_classes(classes)
        found = [n for n, own in enumerate(classes) if own == name] or [
            n for n, own in enumerate(classes) if own.casefold() == str(name).casefold()
        ]
        if name is not None and not found:
            raise InputError(f"the positive class {name!r} is none of the classes {classes}")
        if config.calibration and len(config.calibration.shifts) != len(classes):
            raise InputError(
                f"calibration has {counted(len(config.calibration.shifts), 'shift')} for {len(classes)} classes"
            )
        if config.balance and {len(config.balance.shifts), len(config.balance.frequencies)} != {len(classes)}:
            raise InputError(f"balance needs one shift and one frequency for each of the {len(classes)} classes")
        positive = None if len(classes) != 2 else 1 if name is None else found[0]
        is_guessed = positive is not None and name is None
        return cls(classes, positive, is_guessed, config.threshold, config.calibration, config.balance)

    @classmethod
    def overridden(cls, config: ModelConfig, positive_class: str | None, threshold: float | None) -> "Decision":
        """A model's decision with what `evaluate` was given in place of its own."""
        own = cls.of(config)
        if positive_class is None and threshold is None:
            return own
        given = {"classes": config.classes, "positive_class": positive_class or config.positive_class}
        decision = cls.of(read_config(given | {"threshold": threshold}))
        decision = decision._replace(calibration=own.calibration, balance=own.balance)
        if threshold is None and own.threshold is not None:  # The same border, whichever side of it is positive.
            same = own.threshold if decision.positive == own.positive else 1 - own.threshold
            return decision._replace(threshold=same)
        return decision

    @property
    def positive_class(self) -> str | None:
        return None if self.positive is None else self.classes[self.positive]

    def corrected(self, logits: torch.Tensor) -> torch.Tensor:
        """The logits as if training had met each class as often as the data has it."""
        return logits.double() + torch.tensor(self.balance.shifts, dtype=torch.double) if self.balance else logits

    def probabilities(self, logits: torch.Tensor) -> torch.Tensor:
        logits = self.corrected(logits)
        if self.calibration:
            logits = logits.double() * self.calibration.scale + torch.tensor(
                self.calibration.shifts, dtype=torch.double
            )
        return probabilities_of(logits)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """The class of each row."""
        if self.threshold is None or self.positive is None:
            return (probabilities / self.balance.frequencies if self.balance else probabilities).argmax(1)
        return np.where(probabilities[:, self.positive] >= self.threshold, self.positive, 1 - self.positive)

    def bars(self) -> np.ndarray:
        """For each class, the probability at which it would be tied with all others."""
        if self.threshold is None or self.positive is None:
            weights = np.array(self.balance.frequencies if self.balance else [1] * len(self.classes))
            return weights / weights.sum()
        return np.where(np.arange(2) == self.positive, self.threshold, 1 - self.threshold)

    def guess(self) -> str:
        """The warning for a positive class that nobody chose."""
        return (
            f"{self.positive_class!r} counts as positive only because it is the second class; "
            f"pass --positive-class {self.classes[0]!r} or {self.classes[1]!r}"
        )


def check_two_classes(classes: Sequence[str]) -> None:
    if len(classes) != 2:
        raise InputError(f"a positive class and a threshold are for two classes, and there are {len(classes)}")
