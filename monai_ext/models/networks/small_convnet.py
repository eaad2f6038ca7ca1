"""The default network."""

from collections.abc import Sequence

import torch
from monai.networks.layers import Conv, Norm
from torch import nn

from monai_ext.errors import InputError
from monai_ext.registry import register


@register
class SmallConvNet(nn.Module):
    """A classifier small enough to train on a CPU, for images of any size.

    Each layer is a convolution of width 3, batch normalisation and a ReLU. The linear head gets the maximum and the
    mean of each of the last layer's features.

    Args:
        spatial_dims: 2 or 3.
        in_channels: the channels of a preprocessed image.
        out_channels: the number of classes.
        channels: the width of each layer.
        strides: the stride of each layer, one number or one for each axis.
        pool_every_layer: give the head the maxima of the earlier layers too. Without them, a finding of a few voxels
            can fade on its way through the strided layers, and training may never notice it.
        maxima_weight: what the maxima are multiplied by. Below 1 the head leans on the means, which suits an amount
            such as a volume.

    Raises:
        InputError: ``channels`` is empty, or ``strides`` has another length.

    Example:
        >>> import torch
        >>> network = SmallConvNet(out_channels=3, channels=(8, 16), strides=(2, (2, 2, 1)))
        >>> network(torch.rand(4, 1, 32, 32, 12)).shape
        torch.Size([4, 3])
    """

    def __init__(
        self,
        *,
        spatial_dims: int = 3,
        in_channels: int = 1,
        out_channels: int = 2,
        channels: Sequence[int] = (16, 16, 32, 32, 64),
        strides: Sequence[int | Sequence[int]] = (2, 1, 2, 1, 2),
        pool_every_layer: bool = False,
        maxima_weight: float = 1.0,
    ) -> None:
        super().__init__()
        if not channels or len(channels) != len(strides):
            raise InputError(f"SmallConvNet needs a stride for each layer: channels is {channels}, strides {strides}")
        layers: list[nn.Module] = []
        for before, after, stride in zip((in_channels, *channels), channels, strides, strict=False):
            convolution = Conv["conv", spatial_dims](before, after, 3, stride=stride, padding=1, bias=False)
            layers += [convolution, Norm["batch", spatial_dims](after), nn.ReLU(inplace=True)]
        self.features = nn.Sequential(*layers)
        self.pool_every_layer, self.maxima_weight = pool_every_layer, float(maxima_weight)
        self.head = nn.Linear(channels[-1] + (sum(channels) if pool_every_layer else channels[-1]), out_channels)
        if spatial_dims == 3:  # oneDNN then skips a change of layout around every convolution.
            self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """Compute a logit for each image and class.

        Args:
            images: of shape (batch, ``in_channels``, I, J, K), or without K in 2D.

        Returns:
            Logits of shape (batch, ``out_channels``).

        Example:
            >>> import torch
            >>> SmallConvNet()(torch.rand(2, 1, 28, 28, 28)).softmax(1).shape
            torch.Size([2, 2])
        """
        if not self.pool_every_layer:
            features = self.features(images).flatten(2)
            return self.head(torch.cat([self.maxima_weight * features.amax(2), features.mean(2)], 1))
        features, pooled = images, []
        for index, module in enumerate(self.features):
            features = module(features)
            if index % 3 == 2:  # A ReLU. TorchScript's isinstance knows only the first kind of ReLU that it compiled.
                # In the order of memory, and not by amax, which takes four times as long.
                pooled.append(self.maxima_weight * features.movedim(1, -1).flatten(1, -2).max(1).values)
        pooled.append(features.flatten(2).mean(2))
        return self.head(torch.cat(pooled, 1))
