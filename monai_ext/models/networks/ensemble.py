"""The networks of several folds, as one."""

from collections.abc import Callable, Iterable

import torch
from torch import nn

from monai_ext._monai.bundles import hide_from_bundles


@hide_from_bundles
class Ensemble(nn.Module):
    """``combine`` makes one output of the members' outputs, which are stacked along a new first axis."""

    def __init__(self, members: Iterable[nn.Module], combine: Callable[[torch.Tensor], torch.Tensor]) -> None:
        super().__init__()
        self.members, self.combine = nn.ModuleList(members), combine

    def forward(self, images: torch.Tensor, *variables: torch.Tensor) -> torch.Tensor:
        # A copy for each, since a network may write into its input.
        outputs = [member(images.clone(), *variables) for member in self.members]
        return self.combine(torch.stack([output.reshape(len(output), -1).float() for output in outputs]))


def members_of(network: nn.Module) -> list[nn.Module]:
    """Any other network is its own one member."""
    return list(network.members) if isinstance(network, Ensemble) else [network]
