"""Training a regressor, on labels that are standardised."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np
import torch

from monai_ext.cohort.labels import are_measurements
from monai_ext.cohort.layout import Layout
from monai_ext.cohort.lists import first_labels
from monai_ext.cohort.samples import Sample
from monai_ext.errors import InputError
from monai_ext.models.config import LabelScale
from monai_ext.models.networks.small_convnet import SmallConvNet
from monai_ext.models.networks.with_variables import image_network
from monai_ext.tasks.defaults import is_ours
from monai_ext.tasks.training import Loss, Training
from monai_ext.training.muon import Muon

_MAXIMA_WEIGHT = 0.1  # A volume is learned from the means, and a peak uptake needs some of the maxima.


class RegressorTraining(Training):
    shows_outputs, most_epochs = True, 120

    @staticmethod
    def recognises(data: str | PathLike[str], layout: Layout) -> bool:
        return are_measurements(first_labels(data, layout))

    def read_labels(self, samples: Sequence[Sample], is_new: bool) -> None:
        column, text = samples[0].label_cell()
        if len(set(self.task.targets(samples))) < 2:
            raise InputError(
                f"the column {column!r} is {text} in {samples[0].where} and every other row, "
                "so there is nothing to learn"
            )
        self.task.update(label_column=column)

    def lacking(self, targets: Sequence[float]) -> list[str]:
        return [f"second value of {self.task.name!r} among the training scans"] * (len(set(targets)) < 2)

    def complete(self, shapes: Sequence[Sequence[int]], affine: np.ndarray, targets: Sequence[float]) -> None:
        is_open = self.task.config.network is None
        super().complete(shapes, affine, targets)
        if is_open:
            self.task.update(network=self.task.config.network | {"maxima_weight": _MAXIMA_WEIGHT})
        self.task.update(label_scale=LabelScale(mean=float(np.mean(targets)), sd=float(np.std(targets))))

    def choices(self) -> list[str]:
        mean, sd = map(self.task.shown, (self.task.scale.mean, self.task.scale.sd))
        return [f"Regression on {self.task.name}, which is {mean} ± {sd} in the training rows.", *super().choices()]

    def initialise(self, network: torch.nn.Module, targets: Sequence[float]) -> None:
        """It starts by predicting the mean."""
        if isinstance(own := image_network(network), SmallConvNet):
            for weight in own.head.parameters():
                torch.nn.init.zeros_(weight)

    def optimizer(self, parameters: Iterable[torch.nn.Parameter]) -> torch.optim.Optimizer:
        if not is_ours(self.task.config.network):
            return super().optimizer(parameters)
        return Muon(parameters, self.task.config.training.weight_decay, torch.float32)

    def loss(self, targets: Sequence[float]) -> Loss:
        if (own := self.configured_loss()) is None:
            return self.task.loss
        return lambda outputs, labels: own(outputs, self.task.standardised(labels).float())

    def drawing(self) -> Mapping[str, Any]:
        return {"task": "regression"}
