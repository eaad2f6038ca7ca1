"""Regression, as a task."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from monai_ext.classification.explain.maps import Evidence
from monai_ext.classification.explain.task import ExplainedTask
from monai_ext.classification.regression.report import RegressorEvaluation
from monai_ext.classification.regression.training import RegressorTraining
from monai_ext.cohort.numbers import number_in
from monai_ext.cohort.samples import Sample
from monai_ext.metrics.bootstrap import Scorer
from monai_ext.metrics.measurements import agreement_of, errors_of
from monai_ext.models.config import LabelScale
from monai_ext.models.model import ScanModel
from monai_ext.registry import register
from monai_ext.tasks.scan_task import Values

_LARGEST_LOG = 100  # Two scans can give any interval, and JSON has no infinity.


@register(kind="task", name="regression")
class Regression(ExplainedTask):
    """A number for each scan."""

    titles = {"mae": "MAE", "rmse": "RMSE", "r2": "R²"}  # noqa: RUF012
    better = {"mae": -1}  # noqa: RUF012
    uses = (*ExplainedTask.uses, "label_column", "label_scale")
    constant, keeps_size, verbs = "the training mean", True, ("Predicting", "Predicted")
    columns, spread_columns = ("prediction",), ("sd",)
    evaluation, training = RegressorEvaluation, RegressorTraining

    @property
    def scale(self) -> LabelScale:
        """A network from elsewhere gives the label's own units."""
        return self.config.label_scale or LabelScale(mean=0, sd=1)

    @property
    def name(self) -> str:
        return self.config.label_column or "label"

    def targets(self, samples: Sequence[Sample], model: ScanModel | None = None) -> list[float]:
        return [sample.parsed(sample.label_cell(), number_in) for sample in samples]

    def label_of(self, sample: Sample, target: float) -> Any:
        return target

    def standardised(self, targets: torch.Tensor) -> torch.Tensor:
        """As the network is to give them, of shape (batch, 1)."""
        return (targets[:, None].double() - self.scale.mean) / self.scale.sd

    def loss(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return (outputs - self.standardised(targets)).square().mean() / 2

    def for_handlers(self, outputs: torch.Tensor) -> torch.Tensor:
        return self.scale.mean + self.scale.sd * outputs

    def values(self, outputs: torch.Tensor) -> dict[str, Any]:
        passes = self.for_handlers(outputs.double()).numpy()
        return {"prediction": float(passes.mean()), "spread": [float(passes.std())] * (len(passes) > 1)}

    def evidence(self, values: Values, number: int) -> Evidence:
        sign = 1 if values["prediction"] >= self.scale.mean else -1
        side = f"{self.name} {'above' if sign > 0 else 'below'} {self.shown(self.scale.mean)}"
        return Evidence(f"{side} ({self.shown(values['prediction'])})", side, lambda output: sign * output[0])

    def arrays(self, results: Sequence[Values], targets: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
        """The predictions and the labels."""
        return np.array([result["prediction"] for result in results], float), np.array(targets, float)

    def scores(self, results: Sequence[Values], targets: Sequence[float]) -> dict[str, float]:
        return errors_of(*self.arrays(results, targets))

    def scorer(self, results: Sequence[Values], targets: Sequence[float]) -> Scorer:
        return functools.partial(errors_of, *self.arrays(results, targets))

    def figures(self, samples: Sequence[Sample], results: Sequence[Values], targets: Sequence[float]) -> dict[str, Any]:
        found, (predicted, true) = super().figures(samples, results, targets), self.arrays(results, targets)
        if (ends := found["intervals"]["r2"]) and not np.ptp(predicted):
            ends[1] = min(ends[1], 0.0)  # No constant does better than the labels' own mean.
        bias, limits = agreement_of(predicted, true) or (None, None)
        return found | {"bias": bias, "limits_of_agreement": limits}

    def interval(self, score: str, value: float | None, draws: np.ndarray, units: int) -> list[float] | None:
        """Of the logarithm of the error or of 1 - R², which are skewed and never negative."""

        def turned(values: Any) -> Any:
            return 1 - values if score == "r2" else values

        if value is None or turned(value) <= 0:
            return None
        ends = super().interval(score, math.log(turned(value)), np.ma.log(turned(draws)).filled(np.nan), units)
        return ends and sorted(turned(np.exp(np.minimum(ends, _LARGEST_LOG))).tolist())

    def digits(self, score: str) -> int:
        """Four figures of the training labels' spread."""
        return 3 if score == "r2" else max(3 - math.floor(math.log10(self.scale.sd)), 0)

    def shown(self, value: float) -> str:
        return f"{value:.{self.digits('mae')}f}"
