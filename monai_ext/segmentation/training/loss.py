"""Dice plus cross-entropy, for any label set."""

import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from monai_ext.cohort.label_set import LabelSet
from monai_ext.errors import InputError
from monai_ext.tasks.training import Loss

_SMOOTH = 1e-5


class MaskLoss:
    """Of logits and label values. Dice is taken over the whole batch, in which a patch may well be empty.

    A user's ``own`` loss gets class numbers in one channel, or else a mask for each region.
    """

    def __init__(self, labels: LabelSet, own: Loss | None) -> None:
        if own and labels.ignore is not None:
            raise InputError("training.loss would learn the ignore label as background; remove it to use ours")
        self._labels, self._own = labels, own
        self._members = torch.from_numpy(labels.membership())
        self._numbers = (self._members * torch.arange(1, self._members.shape[1] + 1)).sum(1)

    def __call__(self, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        values = labels.as_subclass(torch.Tensor).to(logits.device).long()
        if self._labels.regions:
            truth = self._members.to(logits.device)[values[:, 0]].movedim(-1, 1).float()
        else:
            truth = self._numbers.to(logits.device)[values]
        if self._own:
            return self._own(logits, truth)
        logits, truth = logits.contiguous().flatten(2), truth.flatten(2)
        if self._labels.regions:
            errors = binary_cross_entropy_with_logits(logits, truth, reduction="none").mean(1, keepdim=True)
            chances, first = logits.sigmoid(), 0
        else:
            logs, truth = logits.log_softmax(1), torch.zeros_like(logits).scatter_(1, truth, 1)
            errors, chances, first = -(logs * truth).sum(1, keepdim=True), logs.exp(), 1
        if self._labels.ignore is None:
            entropy = errors.mean()
        else:
            counts = (values != self._labels.ignore).flatten(2)
            entropy, chances = (errors * counts).sum() / counts.sum().clamp(min=1), chances * counts
        shared, total = (chances * truth).sum((0, 2)), chances.sum((0, 2)) + truth.sum((0, 2))
        return entropy + 1 - ((2 * shared + _SMOOTH) / (total + _SMOOTH))[first:].mean()
