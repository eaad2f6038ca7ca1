"""The networks of several folds, as one."""

import math
from collections.abc import Iterable

import torch
from torch import nn

from monai_ext._monai.bundles import hide_from_bundles
from monai_ext.metrics.probabilities import two_or_more_logits


@hide_from_bundles
class Ensemble(nn.Module):
    """Its logits are the logarithms of its members' mean probabilities."""

    def __init__(self, members: Iterable[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        # A copy for each, since a network may write into its input.
        logits = [two_or_more_logits(member(images.clone()).flatten(1).float()) for member in self.members]
        return torch.stack(logits).log_softmax(-1).logsumexp(0) - math.log(len(logits))
