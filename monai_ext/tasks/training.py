"""What the training loop leaves to a task: its defaults, its loss, and which epoch is best."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from monai_ext import registry
from monai_ext.cohort.samples import Sample
from monai_ext.errors import InputError
from monai_ext.tasks import defaults

Loss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


class Training:
    """This one suits a `ScanTask`. The hooks come in the order of their calls, and some fill in the task's config."""

    by_label = False
    """Whether the validation split and each fold get an even share of every label."""
    shows_outputs = False
    """Whether TensorBoard's handlers may read the outputs, which they take for class scores or masks."""

    def __init__(self, task: Any) -> None:
        self.task = task

    def read_labels(self, samples: Sequence[Sample], is_new: bool) -> None:
        """Before any scan is read. ``is_new`` is False if a config or an earlier run has settled the labels."""

    def preprocessing(self, samples: Sequence[Sample]) -> list[dict[str, Any]]:
        """For a config that has none, from the training scans."""
        return defaults.default_preprocessing(samples)

    def lacking(self, targets: Sequence[Any]) -> str:
        """What these training scans lack, if anything, as it would follow "there is no"."""
        return "" if targets else "training scan"

    def complete(self, shape: Sequence[int], affine: np.ndarray, targets: Sequence[Any], held: Sequence[Any]) -> None:
        """Choose the rest of the config from a preprocessed scan, and the training and held-out scans' targets."""
        config, (channels, *size) = self.task.config, shape
        network = config.network or defaults.default_network(channels, size, self.task.outputs)
        augmentation = config.augmentation
        self.task.update(
            network=network,
            augmentation=defaults.training_augmentation(size, affine) if augmentation is None else augmentation,
            training=defaults.completed_training(config.training, len(targets), network, size),
        )

    def loss(self, targets: Sequence[Any]) -> Loss:
        """A mean over the batch, so that processes can share one."""
        if isinstance(choice := self.task.config.training.loss, str):
            raise InputError(f"training.loss {choice} is for classification; give a mapping with a _target_")
        return registry.build(choice) or self.task.loss

    def validate(self, outputs: torch.Tensor, targets: torch.Tensor) -> dict[str, Any]:
        """An epoch's scores on the validation scans."""
        return self.task.scored([self.task.values(output[None]) for output in outputs], targets.tolist())

    def merit(self, metrics: Mapping[str, Any]) -> Any:
        """The epoch with the greatest is kept. ``metrics`` also has the task's ``loss`` on the validation scans."""
        return -metrics["loss"]

    def fit_held_out(self, outputs: Callable[[], torch.Tensor], targets: Sequence[Any]) -> dict[str, Any]:
        """Last, fit what must not come from the training scans, such as a threshold, and return it."""
        return {}

    def remarks(self) -> list[str]:
        """Sentences to print about the finished model."""
        return []
