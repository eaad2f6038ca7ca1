"""Multi-label classification, as a task. The config's ``classes`` are the labels' columns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from monai_ext.classification.evaluation.intervals import MEASURES, mean_interval, with_intervals
from monai_ext.classification.explain.maps import Evidence
from monai_ext.classification.explain.task import ExplainedTask
from monai_ext.classification.multilabel.report import MultiLabelEvaluation
from monai_ext.classification.multilabel.training import MultiLabelTraining
from monai_ext.cohort.layout import Columns, in_place_of
from monai_ext.cohort.numbers import answer_in
from monai_ext.cohort.samples import Sample
from monai_ext.errors import InputError
from monai_ext.metrics.bootstrap import Scorer, resampled_scores
from monai_ext.metrics.labels import UNKNOWN, areas_of, mean_area
from monai_ext.models.config import read_config
from monai_ext.models.model import ScanModel
from monai_ext.registry import register
from monai_ext.tasks.scan_task import Values
from monai_ext.tasks.task import shown
from monai_ext.wording import counted

Answers = list[float]


@register(kind="task", name="multilabel")
class MultiLabel(ExplainedTask):
    """Several yes-or-no labels for each scan."""

    titles = {"auc": "mean AUC"}  # noqa: RUF012
    better = {"auc": 1}  # noqa: RUF012
    needs = ("classes", *ExplainedTask.needs)
    uses = (*ExplainedTask.uses, "threshold", "thresholds", "training.threshold")
    constant = "each label's commonest answer"
    evaluation, training = MultiLabelEvaluation, MultiLabelTraining

    def update(self, **sections: Any) -> None:
        super().update(**sections)
        self.names = names = self.config.classes or []
        self.outputs, self.spread_columns = len(names), [f"sd_{name}" for name in names]
        self.columns = [f"{kind}_{name}" for kind in ("prediction", "p") for name in names]
        self.labelled_columns = [*(f"label_{name}" for name in names), *self.columns]
        self.maps = [f"{number}_{name}" for number, name in enumerate(names, start=1)]
        given = read_config({"threshold": self.options.threshold}).threshold
        common = self.config.threshold if given is None else given
        self.thresholds = [common] * len(names) if common is not None else self.config.thresholds or [0.5] * len(names)
        if names and len(self.thresholds) != len(names):
            raise InputError(f"thresholds has {counted(len(self.thresholds), 'number')} for {len(names)} labels")

    def settings(self) -> dict[str, str]:
        return {} if self.options.threshold is None else {"threshold": str(self.options.threshold)}

    def label_columns(self, given: Columns) -> Columns:
        return in_place_of(self.names, given, "--label-column") if self.names else given

    def targets(self, samples: Sequence[Sample], model: ScanModel | None = None) -> list[Answers]:
        return [[sample.parsed(cell, _answer) for cell in sample.labels] for sample in samples]

    def loss(self, outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        """Summed over the known labels, so that it is a plain mean over the scans, which processes can share."""
        targets = targets.to(outputs.dtype)
        losses = binary_cross_entropy_with_logits(outputs, targets.clamp(min=0), reduction="none")
        return (losses * (targets != UNKNOWN)).sum(1).mean()

    @staticmethod
    def combine(outputs: torch.Tensor) -> torch.Tensor:
        """The logits of the mean probabilities."""
        yes, no = (torch.nn.functional.logsigmoid(logits).logsumexp(0) for logits in (outputs, -outputs))
        return yes - no

    def for_handlers(self, outputs: torch.Tensor) -> torch.Tensor:
        return outputs.double().sigmoid()

    def values(self, outputs: torch.Tensor) -> dict[str, Any]:
        passes = self.for_handlers(outputs).numpy()
        return {"probabilities": passes.mean(0).tolist(), "spread": passes.std(0).tolist() * (len(passes) > 1)}

    def cells(self, values: Values) -> list[object]:
        return [*map(int, np.greater_equal(values["probabilities"], self.thresholds)), *values["probabilities"]]

    def labelled_cells(self, values: Values, answers: Answers) -> list[object]:
        return [*(None if answer == UNKNOWN else int(answer) for answer in answers), *self.cells(values)]

    def evidence(self, values: Values, number: int) -> Evidence:
        name = self.names[number]
        return Evidence(f"{name} ({values['probabilities'][number]:.3f})", "", lambda output: output[number])

    def arrays(self, results: Sequence[Values], targets: Sequence[Answers]) -> tuple[np.ndarray, np.ndarray]:
        """The answers and the probabilities, of shape (scans, labels)."""
        shape = len(results), self.outputs
        return np.reshape(targets, shape).astype(int), np.reshape([one["probabilities"] for one in results], shape)

    def scores(self, results: Sequence[Values], targets: Sequence[Answers]) -> dict[str, float | None]:
        return {"auc": mean_area(areas_of(*self.arrays(results, targets))(np.ones(len(results))))}

    def scorer(self, results: Sequence[Values], targets: Sequence[Answers]) -> Scorer:
        """A resample that lacks an answer to one of the labels has no mean."""
        areas = areas_of(*self.arrays(results, targets))
        scored = np.isfinite(areas(np.ones(len(results))))
        return lambda counts: {"auc": areas(counts)[scored].mean() if scored.any() else None}

    def figures(
        self, samples: Sequence[Sample], results: Sequence[Values], targets: Sequence[Answers]
    ) -> dict[str, Any]:
        (answers, chances), units = self.arrays(results, targets), np.array([sample.unit() for sample in samples])
        columns = zip(self.names, answers.T, chances.T, self.thresholds, strict=True)
        per_label = {name: _figures_of(own, p, threshold, units) for name, own, p, threshold in columns}
        ends = None
        if scored := [own for own in per_label.values() if own["auc"] is not None]:
            draws = resampled_scores(self.scorer(results, targets), units.tolist())["auc"]
            ends = mean_interval([own["auc"] for own in scored], [own["intervals"]["auc"] for own in scored], draws)
        return self.scored(results, targets) | {"intervals": {"auc": ends}, "per_label": per_label}

    def remarks(self, metrics: Mapping[str, Any]) -> list[str]:
        return [
            f"{name}: AUC {shown(own['auc'])}, sensitivity {shown(own['sensitivity'])} and specificity "
            f"{shown(own['specificity'])} on the {counted(own['count'], 'scan')} where it is known."
            for name, own in metrics.get("per_label", {}).items()
        ]


def _answer(text: str) -> float:
    return float(UNKNOWN if (answer := answer_in(text)) is None else answer)


def _figures_of(answers: np.ndarray, chances: np.ndarray, threshold: float, units: np.ndarray) -> dict[str, Any]:
    known = answers != UNKNOWN
    answers, chances = answers[known], chances[known]
    both, called = np.stack([1 - chances, chances], 1), (chances >= threshold).astype(int)
    found = with_intervals(answers, both, units[known].tolist(), ("no", "yes"), called)
    counts = {"count": len(answers), "positives": int(answers.sum()), "threshold": threshold}
    return (
        counts
        | {name: found[name] for name in MEASURES}
        | {"intervals": {name: found["intervals"][name] for name in MEASURES}}
    )
