"""Any network for images, with clinical variables beside them."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import nn

from monai_ext._monai.bundles import hide_from_bundles
from monai_ext.models.baseline import LinearModel, standardised
from monai_ext.models.config import Feature


@hide_from_bundles
class WithVariables(nn.Module):
    """Each output is multiplied by one linear function of the variables, and shifted by another.

    So the variables add their own evidence, and can change what the image means. Their scaling is stored with the
    weights, since each fold has its own. ``checked`` brings the network's output to the shape (batch, outputs).
    """

    centre: torch.Tensor
    scale: torch.Tensor

    def __init__(
        self,
        network: nn.Module,
        features: Sequence[Feature],
        outputs: int,
        checked: Callable[[Any, torch.Tensor], torch.Tensor],
    ) -> None:
        super().__init__()
        self.network, self._checked, self._widths = network, checked, [feature.width for feature in features]
        self.register_buffer("centre", torch.zeros(sum(self._widths)))
        self.register_buffer("scale", torch.ones(sum(self._widths)))
        self.gains, self.shifts = (nn.Parameter(torch.zeros(outputs, sum(self._widths) + len(features))) for _ in "12")

    @torch.no_grad()
    def start_from(self, linear: LinearModel) -> None:
        """The variables begin by saying what they say alone, which a short run would not have the steps to learn."""
        for own, values in (self.centre, linear.centre), (self.scale, linear.scale), (self.shifts, linear.weights):
            own.copy_(torch.tensor(values))

    def forward(self, images: torch.Tensor, variables: torch.Tensor) -> torch.Tensor:
        outputs = self._checked(self.network(images), images)
        inputs = standardised(variables, self._widths, self.centre, self.scale)[:, None]
        return outputs * (1 + (inputs * self.gains).sum(2)) + (inputs * self.shifts).sum(2)


def image_network(network: nn.Module) -> nn.Module:
    return network.network if isinstance(network, WithVariables) else network
