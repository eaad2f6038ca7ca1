"""What training minimises. Each loss is a mean over the batch, so that processes can share one."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.nn.functional import cross_entropy

from monai_ext import registry
from monai_ext.errors import InputError, one_line

Loss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


def loss_for(choice: Any, labels: Sequence[int]) -> Loss:
    if isinstance(choice, Mapping):
        return registry.build(choice)
    if choice == "weighted_cross_entropy":
        counts = torch.tensor(labels).bincount()
        return functools.partial(_weighted, counts.sum() / (len(counts) * counts))
    return _focal if choice == "focal" else cross_entropy


def check_loss(loss: Loss, logits: torch.Tensor, labels: torch.Tensor) -> None:
    try:
        loss(logits, labels).item()
    except Exception as error:
        raise InputError(
            f"training.loss must make one number of logits and class numbers: {one_line(error)}"
        ) from error


def _weighted(weights: torch.Tensor, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    return (weights[labels] * cross_entropy(logits, labels, reduction="none")).mean()


def _focal(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Lin et al., 2017, with an exponent of 2."""
    losses = cross_entropy(logits, labels, reduction="none")
    return ((1 - (-losses).exp()) ** 2 * losses).mean()
