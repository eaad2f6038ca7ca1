"""A network whose output channels are put in another order."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from monai_ext.errors import InputError
from monai_ext.registry import register


@register
class SelectedOutputs(nn.Module):
    """Some of a network's output channels, in a given order. It loads that network's own checkpoints.

    Use it where a trained network's order is not that of the config's ``regions``.

    Args:
        network: if it has several outputs, the first is used.
        channels: for each channel of the result, the network's channel.

    Example:
        >>> import torch
        >>> SelectedOutputs(torch.nn.Identity(), [2, 0])(torch.tensor([[5, 6, 7]]))
        tensor([[7, 5]])
    """

    def __init__(self, network: nn.Module, channels: Sequence[int]) -> None:
        super().__init__()
        if not isinstance(network, nn.Module):
            raise InputError(f"SelectedOutputs: network should be a component that builds one, not {network!r:.80}")
        if not channels or any(type(channel) is not int or channel < 0 for channel in channels):
            raise InputError(f"SelectedOutputs: channels should be whole numbers from 0 on, not {channels!r}")
        self.module, self.channels = network, list(channels)  # A checkpoint may lack the prefix "module".

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        output: Any = self.module(images)
        logits = output[0] if isinstance(output, list | tuple) else output
        return torch.stack([logits[:, channel] for channel in self.channels], 1)
