"""The mean over an ensemble's members and the passes of test-time augmentation, and how far those agree."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from monai_ext.cohort.label_set import LabelSet
from monai_ext.kernels.argmax import argmax, label_type
from monai_ext.segmentation.inference.tta import Pass, logits_in
from monai_ext.segmentation.logits import mean_logits, own_logits

Network = Callable[[torch.Tensor], Any]


class Averaged:
    """Stands for the network of one scan. Each member makes each pass, one window at a time."""

    def __init__(
        self, members: Sequence[Network], passes: Sequence[Pass], labels: LabelSet, of_logits: bool = False
    ) -> None:
        self._members, self._passes, self._labels, self._of_logits = members, passes, labels, of_logits
        classes = len(labels.names)
        self._confusions = np.zeros((len(members) * len(passes), classes, classes), np.int64)

    def __call__(self, images: torch.Tensor, counted: np.ndarray | None = None) -> torch.Tensor:
        """``counted`` says which voxels of each image enter the agreement, if not all.

        Raises `FloatingPointError` unless all logits are finite.
        """
        chosen: list[np.ndarray] = []

        def every_output() -> Iterator[torch.Tensor]:
            for member in self._members:
                for logits in logits_in(self._passes, partial(self._logits, member), images):
                    chosen.append(self._classes_in(logits, counted))
                    yield logits
                    del logits  # Or the network would need room for two outputs.

        mean = mean_logits(every_output(), self._labels, self._of_logits)
        final = self._classes_in(mean, counted).astype(np.int64)
        for confusion, own in zip(self._confusions, chosen, strict=True):
            confusion += np.bincount(final * len(confusion) + own, minlength=confusion.size).reshape(confusion.shape)
        return mean

    def agreement(self) -> float:
        """The mean Dice of each pass's mask with the mean's, over the classes that any of them has.

        Two masks that both lack a class agree on it, so this is 1 where all are empty.
        """
        inside = self._labels.membership()[list(self._labels.values)].astype(np.float64)
        shared = ((self._confusions @ inside) * inside).sum(1)
        sizes = (self._confusions.sum(1) + self._confusions.sum(2)) @ inside
        dice = np.divide(2 * shared, sizes, out=np.ones(sizes.shape), where=sizes > 0)
        return float(dice[:, sizes.any(0)].mean()) if sizes.any() else 1.0

    def _logits(self, member: Network, images: torch.Tensor) -> torch.Tensor:
        return own_logits(member(images), images, self._labels)

    def _classes_in(self, logits: torch.Tensor, counted: np.ndarray | None) -> np.ndarray:
        scores = logits.numpy()
        if self._labels.regions or scores.shape[1] == 1:
            if not np.isfinite(scores).all():
                raise FloatingPointError("the scores are not finite")
            numbers = np.zeros(scores[:, 0].shape, label_type(len(self._labels.names)))
            for region in range(scores.shape[1]):
                np.putmask(numbers, scores[:, region] > 0, region + 1)
        else:
            volumes = scores if scores.ndim == 5 else [scores.swapaxes(0, 1)]
            numbers = np.stack([argmax(volume, torch.get_num_threads()) for volume in volumes])
        return numbers.ravel() if counted is None else numbers.ravel()[counted.ravel()]
