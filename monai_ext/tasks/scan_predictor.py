"""Predicting one result for each scan, from one pass or the mean of several."""

import functools
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from monai.data import MetaTensor

from monai_ext.cohort.loading import ScanError
from monai_ext.cohort.samples import Sample
from monai_ext.distributed import rank
from monai_ext.errors import InputError
from monai_ext.models.backends.choice import conversion_for
from monai_ext.models.pool import ModelReplica, Pool
from monai_ext.models.training_fingerprints import fingerprint_of
from monai_ext.models.variables import Variables
from monai_ext.tasks.defaults import default_augmentation
from monai_ext.tasks.predictor import Predictor, Result
from monai_ext.tasks.task import Task


class PreparedImage(NamedTuple):
    name: str
    image: MetaTensor
    doubts: tuple[str, ...]
    scan: MetaTensor | None
    """As it was read, if the predictor writes files on its grid."""
    fingerprint: str
    variables: Variables


class ScanPredictor(Predictor[PreparedImage, dict[str, Any]]):
    takes_fingerprints = False
    """`evaluate` compares them with those of the training scans."""

    def __init__(self, task: Any, pool: Pool, samples: Sequence[Sample], out: Path) -> None:
        super().__init__(task, pool)
        self.task, self.pool, self.columns, self.cells = task, pool, task.columns, task.cells  # type: ignore[method-assign]
        self.settings["tta"] = task.options.tta
        if task.config.features and task.options.backend == "openvino":
            raise InputError("a model with clinical variables runs on torch; leave out --backend openvino")
        if rank() == 0:
            warn_of_default_tta(task, task.options.tta)

    def start(self, trials: Iterable[PreparedImage], count: int, threads: int) -> None:
        model, options = self.pool.model, self.task.options
        if model.config.features:
            return
        self.pool.conversion = conversion_for(
            model,
            lambda batch, run: self.task.checked_output(model.output(batch, "", run), batch),
            (trial.image.as_tensor() for trial in trials),
            options.backend,
            passes=count * options.tta,
            threads=threads,
        )

    def prepare(self, sample: Sample) -> PreparedImage:
        variables, scan = self.task.variables(sample), self.pool.model.preprocessing.read(sample)
        doubts, original = self.pool.model.doubts(scan, variables), scan.clone() if self.folders else None
        fingerprint = fingerprint_of(scan) if self.takes_fingerprints else ""
        return PreparedImage(
            sample.name, self.pool.prepare(scan, sample.name), doubts, original, fingerprint, variables
        )

    def run(self, prepared: PreparedImage) -> dict[str, Any]:
        outputs = passes_over(
            self.task, self.pool, prepared.image, prepared.name, self.task.options.tta, prepared.variables
        )
        return self.task.values(outputs) | {"fingerprint": prepared.fingerprint}

    def finish(self, prepared: PreparedImage, output: dict[str, Any]) -> tuple[Result, Sequence[bytes]]:
        return Result(output, prepared.doubts), ()


@torch.no_grad()
def passes_over(task: Any, pool: Pool, image: MetaTensor, name: str, count: int, variables: Variables) -> torch.Tensor:
    """The outputs, stacked, for a preprocessed image and for ``count - 1`` augmentations of it."""
    with pool.replica() as replica:
        batches = (view.as_tensor().float().contiguous()[None] for view in _views(task, replica, image, name, count))
        run = functools.partial(pool.output, replica, name=name, variables=[variables])
        outputs = torch.cat([task.checked_output(run(batch), batch).cpu() for batch in batches])
    if not outputs.isfinite().all():
        raise ScanError(f"{name}: the network's output is not finite")
    return outputs


def warn_of_default_tta(task: Task, tta: int) -> None:
    if tta > 1 and not task.config.augmentation:
        warnings.warn(
            "the model's config has no augmentation, so tta uses small changes of pose; a network that was not "
            "trained with them may do worse, which evaluate will show",
            stacklevel=3,
        )


def _views(task: Any, replica: ModelReplica, image: MetaTensor, name: str, count: int) -> Iterator[MetaTensor]:
    """Every scan gets the same draws, so its result depends on neither its place in the job nor its process."""
    yield image.clone() if count > 1 else image  # A network may write into its input.
    for seed in range(1, count):
        steps = task.config.augmentation or default_augmentation(image.shape[1:], image.affine.numpy(), task.keeps_size)
        augmentation = replica.augmentation(steps)
        augmentation.seed(seed)
        yield from augmentation(image.clone(), name)
