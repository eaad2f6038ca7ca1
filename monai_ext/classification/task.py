"""Classification, as a task."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from monai_ext.classification.decision import Decision, Scores
from monai_ext.classification.evaluation.intervals import with_intervals
from monai_ext.classification.evaluation.report import ClassifierEvaluation
from monai_ext.classification.explain.gradcam import log_odds
from monai_ext.classification.explain.maps import Evidence
from monai_ext.classification.explain.task import ExplainedTask
from monai_ext.classification.training import ClassifierTraining
from monai_ext.cohort.labels import class_numbers
from monai_ext.cohort.samples import Sample
from monai_ext.errors import InputError
from monai_ext.io.tables.predictions import class_columns
from monai_ext.metrics.bootstrap import Scorer
from monai_ext.metrics.classes import measure, positive_classes, ranks_of, weighted_auc
from monai_ext.metrics.probabilities import two_or_more_logits
from monai_ext.models.model import ScanModel
from monai_ext.registry import register
from monai_ext.tasks.scan_task import Values
from monai_ext.tasks.task import shown
from monai_ext.wording import counted


@register(kind="task", name="classification")
class Classification(ExplainedTask):
    """One class for each scan."""

    titles = {"auc": "AUC", "accuracy": "accuracy"}  # noqa: RUF012
    better = {"auc": 1, "accuracy": 1}  # noqa: RUF012
    needs = ("classes", *ExplainedTask.needs)
    uses = (
        *(*ExplainedTask.uses, "positive_class", "threshold", "balance", "calibration"),
        *("training.balance_classes", "training.calibrate", "training.threshold"),
    )
    constant = "the commonest class"
    evaluation, training = ClassifierEvaluation, ClassifierTraining

    def update(self, **sections: Any) -> None:
        super().update(**sections)
        self.classes = self.config.classes or []
        self.outputs, self.columns = len(self.classes), class_columns(self.classes)
        self.spread_columns = [f"sd_{name}" for name in self.classes]
        if self.classes:
            self.decision = Decision.overridden(self.config, self.options.positive_class, self.options.threshold)

    def settings(self) -> dict[str, str]:
        threshold = self.decision.threshold
        return {} if threshold is None else {"threshold": f"{threshold} on {self.decision.positive_class}"}

    def targets(self, samples: Sequence[Sample], model: ScanModel | None = None) -> list[int]:
        were_names = bool(model and model.distribution and model.distribution.labels_were_names)
        return list(class_numbers(samples, self.classes, were_names=were_names).values())

    def label_of(self, sample: Sample, target: int) -> str:
        return self.classes[target]

    def checked_output(self, output: Any, images: torch.Tensor) -> torch.Tensor:
        """One logit for each image and class."""
        if not isinstance(output, torch.Tensor) or output.ndim < 2 or output.shape[2:].numel() != 1:
            gives = f"shape {tuple(output.shape)}" if isinstance(output, torch.Tensor) else type(output).__name__
            hint = "; to pack one that segments, add task: segmentation" * (getattr(output, "ndim", 0) > 3)
            raise InputError(f"the network is no classifier: its output is {gives}, not (batch, classes){hint}")
        logits = two_or_more_logits(output.flatten(1).float())
        if logits.shape[1] != self.outputs:
            raise InputError(f"the network has {counted(output.shape[1], 'output')}, but classes lists {self.outputs}")
        return logits

    @staticmethod
    def combine(outputs: torch.Tensor) -> torch.Tensor:
        """The logarithms of the mean probabilities."""
        return two_or_more_logits(outputs).log_softmax(-1).logsumexp(0).log_softmax(-1)

    def loss(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return cross_entropy(outputs, targets)

    def values(self, outputs: torch.Tensor) -> dict[str, Any]:
        decision, are_several = self.decision, len(outputs) > 1
        passes = decision.probabilities(outputs)
        # With a balance, the passes are averaged first, as an ensemble is, so that the correction moves no decision.
        mean = (
            decision.probabilities(self.combine(outputs.double()))
            if decision.balance and are_several
            else passes.mean(0)
        )
        is_plain = decision.threshold is None and decision.balance is None
        chosen = None if is_plain else int(decision.decide(mean.numpy()[None])[0])
        return Scores(mean.tolist(), passes.std(0, correction=0).tolist() if are_several else (), chosen)._asdict()

    def cells(self, values: Values) -> list[object]:
        return [self.classes[Scores(**values).predicted], *values["probabilities"]]

    def evidence(self, values: Values, number: int) -> Evidence:
        chosen = Scores(**values).predicted
        title = f"{self.classes[chosen]} ({values['probabilities'][chosen]:.3f})"
        return Evidence(title, "the predicted class", log_odds(chosen))

    def probabilities(self, results: Sequence[Values]) -> np.ndarray:
        return np.reshape([result["probabilities"] for result in results], (-1, self.outputs))

    def scored(self, results: Sequence[Values], targets: Sequence[int]) -> dict[str, Any]:
        chances = self.probabilities(results)
        return measure(np.array(targets, int), chances, self.decision.decide(chances))

    def scorer(self, results: Sequence[Values], targets: Sequence[int]) -> Scorer:
        labels, chances = np.array(targets, int), self.probabilities(results)
        is_right = labels == self.decision.decide(chances)
        ranked = [(labels == number, ranks_of(chances[:, number])) for number in positive_classes(labels, chances)]
        return lambda counts: {
            "auc": np.mean([weighted_auc(*pair, 1.0 * counts) for pair in ranked]) if ranked else None,
            "accuracy": counts @ is_right / counts.sum(),
        }

    def figures(self, samples: Sequence[Sample], results: Sequence[Values], targets: Sequence[int]) -> dict[str, Any]:
        decision, chances, units = self.decision, self.probabilities(results), [sample.unit() for sample in samples]
        return {
            **with_intervals(
                np.array(targets, int), chances, units, self.classes, decision.decide(chances), decision.positive
            ),
            **self.scored(results, targets),
            "classes": self.classes,
            "positive_class": decision.positive_class,
            "threshold": decision.threshold,
        }

    def remarks(self, metrics: Mapping[str, Any]) -> list[str]:
        if not (name := metrics.get("positive_class")) or "sensitivity" not in metrics:
            return []
        return [
            f"Sensitivity {shown(metrics['sensitivity'])} and specificity {shown(metrics['specificity'])} for {name}."
        ]
