"""What the training loop leaves to a task about the scans that it does not train on."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from monai_ext.cohort.samples import Sample
from monai_ext.models.model import ScanModel
from monai_ext.tasks.baselines import compared
from monai_ext.tasks.defaults import is_ours

Batch = dict[str, Any]


class Validation:
    """This one suits a `ScanTask`. The first hooks are for each epoch, and the rest for the finished network."""

    def __init__(self, task: Any) -> None:
        self.task = task

    @property
    def batch_size(self) -> int:
        return self.task.config.training.batch_size

    def count(self, shapes: Sequence[Sequence[int]]) -> int:
        """How many of the validation scans, from the first, are scored after each epoch."""
        return len(shapes)

    def step(self, model: ScanModel, batch: Batch) -> tuple[Any, Any]:
        """Return what TensorBoard's handlers get as the prediction, and what `scores` needs of the batch."""
        outputs = outputs_of(self.task, model, batch)
        return self.task.for_handlers(outputs), (outputs, batch["label"])

    def scores(self, steps: Sequence[Any]) -> dict[str, Any]:
        """An epoch's, with the ``count`` of scans. Raises ``FloatingPointError`` if the network has diverged."""
        outputs, targets = (torch.cat(part) for part in zip(*steps, strict=True))
        if not outputs.isfinite().all():
            raise FloatingPointError
        return self.measure(outputs, targets) | {"loss": self.task.loss(outputs, targets).item(), "count": len(targets)}

    def measure(self, outputs: torch.Tensor, targets: torch.Tensor) -> dict[str, Any]:
        return self.scored(outputs[:, None], targets.tolist())

    def merit(self, metrics: Mapping[str, Any]) -> Any:
        """The epoch with the greatest is kept. Our network's last beats the one that a few scans would choose."""
        config = self.task.config
        return metrics["epoch"] if is_ours(config.network) and not config.training.patience else self.quality(metrics)

    def quality(self, metrics: Mapping[str, Any]) -> Any:
        return -metrics["loss"]

    def held_out(self, model: ScanModel, sample: Sample, cached: Callable[[], Batch]) -> Any:
        """The result for one scan, as `predict` would compute it. ``cached`` gives it as a batch of one."""
        return outputs_of(self.task, model, cached())

    def trial(self, model: ScanModel, sample: Sample, cached: Callable[[], Batch]) -> float:
        """Before training, refuse what `held_out` would, and return the seconds that it takes."""
        start = time.perf_counter()
        self.held_out(model, sample, cached)
        return time.perf_counter() - start

    def scored(self, results: Any, targets: Sequence[Any]) -> dict[str, Any]:
        return self.task.scored([self.task.values(result) for result in results], targets)

    def figures(self, samples: Sequence[Sample], results: Sequence[Any], targets: Sequence[Any]) -> dict[str, Any]:
        """The scores with their intervals."""
        return self.task.figures(samples, [self.task.values(result) for result in results], targets)

    def baselines(self, samples: Sequence[Sample], results: Sequence[Any], *others: Any) -> dict[str, Any]:
        """The other arguments are those of `compared`."""
        return compared(self.task, samples, [self.task.values(result) for result in results], *others)

    @property
    def columns(self) -> Sequence[str]:
        """Those of the out-of-fold table that `cells` fills."""
        return ["label", *self.task.columns]

    def cells(self, sample: Sample, result: Any, target: Any) -> Sequence[object]:
        return [self.task.label_of(sample, target), *self.task.cells(self.task.values(result))]

    def fit(self, results: Sequence[Any], targets: Sequence[Any]) -> dict[str, Any]:
        """Last, fit what must not come from the training scans, such as a threshold, and return it."""
        return {}

    def remarks(self) -> list[str]:
        """Sentences to print about the finished model."""
        return []


def outputs_of(task: Any, model: ScanModel, batch: Batch, network: torch.nn.Module | None = None) -> torch.Tensor:
    images = batch["image"].as_tensor()
    output = model.output(images, f"the batch of {batch['name']}", network, batch.get("variables"))
    return task.checked_output(output, images).cpu()
