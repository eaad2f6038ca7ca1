"""Training on several labels, of which a scan may lack some."""

import itertools
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import torch

from monai_ext.classification.operating_point import threshold_for
from monai_ext.cohort.layout import Layout
from monai_ext.cohort.samples import Sample
from monai_ext.errors import InputError
from monai_ext.metrics.labels import UNKNOWN
from monai_ext.tasks.training import Training
from monai_ext.tasks.validation import Validation

_ANSWERS = ("no", "yes")


class MultiLabelValidation(Validation):
    @property
    def columns(self) -> Sequence[str]:
        return self.task.labelled_columns

    def cells(self, sample: Sample, result: Any, target: Sequence[float]) -> Sequence[object]:
        return self.task.labelled_cells(self.task.values(result), target)

    def fit(self, results: Sequence[torch.Tensor], targets: Sequence[Any]) -> dict[str, Any]:
        if rule := self.task.config.training.threshold:
            answers, chances = self.task.arrays([self.task.values(result) for result in results], targets)
            columns = zip(answers.T, chances.T, answers.T != UNKNOWN, strict=True)
            self.task.update(thresholds=[threshold_for(own[known] == 1, p[known], rule) for own, p, known in columns])
        return {"thresholds": dict(zip(self.task.names, self.task.thresholds, strict=True))}

    def remarks(self) -> list[str]:
        each = (f"{name} from {own:.3g}" for name, own in zip(self.task.names, self.task.thresholds, strict=True))
        return [f"The model answers yes by probability: {', '.join(each)}."]


class MultiLabelTraining(Training):
    validation_class = MultiLabelValidation
    shows_outputs = True

    @staticmethod
    def recognises(data: str | PathLike[str], layout: Layout) -> bool:
        return len(layout.labels) > 1

    def read_labels(self, samples: Sequence[Sample], is_new: bool) -> None:
        if len(samples[0].labels) < 2:
            raise InputError("multilabel needs a table and two labels or more; give --label-column for each")
        self.task.update(classes=self.task.names or [cell.column for cell in samples[0].labels])
        for name, answer in self._absent(self.task.targets(samples)):
            raise InputError(
                f"the column {name!r} is never {answer}, from {samples[0].where} on, "
                "so there is nothing to learn; leave it out"
            )

    def strata(self, samples: Sequence[Sample], units: Sequence[Hashable]) -> list[Sample]:
        """Each unit goes by the rarest answer that it has, of those that enough units have to be shared out."""
        has: dict[Hashable, set[str]] = {}
        for unit, answers in zip(units, self.task.targets(samples), strict=True):
            has.setdefault(unit, set()).update(f"{n} {own}" for n, own in enumerate(answers) if own != UNKNOWN)
        counts, least = Counter(one for own in has.values() for one in own), self.task.config.training.folds or 2
        rarest = {unit: min(sorted(own), key=counts.__getitem__, default="") for unit, own in has.items()}
        sizes = Counter(rarest.values())
        ((largest, _),) = sizes.most_common(1)
        kept = {unit: own if sizes[own] >= least else largest for unit, own in rarest.items()}
        return [replace(sample, label=kept[unit]) for sample, unit in zip(samples, units, strict=True)]

    def lacking(self, targets: Sequence[Any]) -> list[str]:
        return [f"training scan for which {name!r} is {answer}" for name, answer in self._absent(targets)]

    def complete(self, shapes: Sequence[Sequence[int]], affine: np.ndarray, targets: Sequence[Any]) -> None:
        """A label is called from its own frequency, which weighs its two answers equally."""
        super().complete(shapes, affine, targets)
        if self.task.config.threshold is None:
            self.task.update(thresholds=np.ma.masked_equal(targets, UNKNOWN).mean(0).tolist())

    def check_held_out(self, targets: Sequence[Any]) -> None:
        for name, answer in self._absent(targets) if self.task.config.training.threshold else ():
            raise InputError(f"a threshold needs validation scans with each answer, and {name!r} is never {answer}")

    def drawing(self) -> Mapping[str, Any]:
        return {"class_names": self.task.names, "task": "multilabel"}

    def _absent(self, targets: Sequence[Sequence[float]]) -> list[tuple[str, str]]:
        given = {pair for own in targets for pair in enumerate(own)}
        pairs = itertools.product(enumerate(self.task.names), enumerate(_ANSWERS))
        return [(name, answer) for (number, name), (value, answer) in pairs if (number, value) not in given]
