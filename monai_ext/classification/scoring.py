"""From a preprocessed scan to its probabilities."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from monai.data import MetaTensor

from monai_ext.classification.augmentation import default_augmentation
from monai_ext.cohort.loading import ScanError
from monai_ext.errors import InputError
from monai_ext.metrics.probabilities import two_or_more_logits
from monai_ext.models.model import Run, ScanModel
from monai_ext.models.pool import ModelReplica, Pool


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


def as_logits(output: Any, classes: Sequence[str]) -> torch.Tensor:
    """Return one logit for each image and class, or refuse the network that gave this output."""
    if not isinstance(output, torch.Tensor) or output.ndim < 2 or output.shape[2:].numel() != 1:
        gives = f"shape {tuple(output.shape)}" if isinstance(output, torch.Tensor) else type(output).__name__
        hint = "; to pack one that segments, add task: segmentation" * (getattr(output, "ndim", 0) > 3)
        raise InputError(f"the network is no classifier: its output is {gives}, not (batch, classes){hint}")
    logits = two_or_more_logits(output.flatten(1).float())
    if logits.shape[1] != len(classes):
        raise InputError(f"the network has {output.shape[1]} output(s), but classes lists {len(classes)}")
    return logits


def logits_of(model: ScanModel, images: torch.Tensor, name: str, run: Run | None = None) -> torch.Tensor:
    return as_logits(model.output(images, name, run), model.classes)


@torch.no_grad()
def score(pool: Pool, image: MetaTensor, name: str, tta: int) -> Scores:
    with pool.replica() as replica:
        logits = torch.stack([_logits(pool, replica, view, name) for view in _views(replica, image, name, tta)])
    decision = pool.model.decision
    draws = decision.probabilities(logits)
    mean = draws.mean(0)
    if decision.balance and tta > 1:  # Averaged first, as an ensemble is, so that the correction moves no decision.
        mean = decision.probabilities(logits.double().log_softmax(1).logsumexp(0))
    is_plain = decision.threshold is None and decision.balance is None
    chosen = None if is_plain else int(decision.decide(mean.numpy()[None])[0])
    return Scores(mean.tolist(), draws.std(0, correction=0).tolist() if tta > 1 else (), chosen)


def warn_of_default_tta(model: ScanModel, tta: int) -> None:
    if tta > 1 and not model.config.augmentation:
        warnings.warn(
            "the model's config has no augmentation, so tta uses small changes of pose; a network that was not "
            "trained with them may do worse, which evaluate will show",
            stacklevel=3,
        )


def _views(replica: ModelReplica, image: MetaTensor, name: str, count: int) -> Iterator[MetaTensor]:
    """Every scan gets the same draws, so its result depends on neither its place in the job nor its process."""
    yield image.clone() if count > 1 else image  # A network may write into its input.
    for seed in range(1, count):
        steps = replica.model.config.augmentation or default_augmentation(image.shape[1:], image.affine.numpy())
        augmentation = replica.augmentation(steps)
        augmentation.seed(seed)
        yield from augmentation(image.clone(), name)


def _logits(pool: Pool, replica: ModelReplica, image: MetaTensor, name: str) -> torch.Tensor:
    output = pool.output(replica, image.as_tensor().float().contiguous()[None], name)
    logits = as_logits(output, replica.model.classes)[0].cpu()
    if not logits.isfinite().all():
        raise ScanError(f"{name}: the network's output is not finite")
    return logits
