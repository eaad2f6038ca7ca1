"""The default network for masks."""

from collections.abc import Sequence

import torch
from monai.networks.layers import Conv, Dropout, Norm
from monai.utils import ensure_tuple_rep
from torch import nn

from monai_ext.errors import InputError
from monai_ext.registry import register

_Sizes = int | Sequence[int]


@register
class SmallUNet(nn.Module):
    """A U-Net that trains in minutes on a CPU, for images of any size.

    The finest level costs the most and learns the least, so it has one convolution on the way down where the others
    have two. On the way up each level has one, and adds its skip connection instead of concatenating it.

    Args:
        spatial_dims: 2 or 3.
        in_channels: the channels of a preprocessed image.
        out_channels: the number of classes, or of regions.
        channels: the width of each level, from the finest.
        strides: from each level to the next, one number or one for each axis.
        kernel_sizes: of each level, one odd number or one for each axis. By default 3.
        dropout: in training, the share of the channels that is dropped at each level from the third on.

    Raises:
        InputError: ``strides`` is not one shorter than ``channels``, or ``kernel_sizes`` has another length.

    Example:
        >>> import torch
        >>> network = SmallUNet(out_channels=3, channels=(8, 16), strides=[(2, 2, 1)], kernel_sizes=[(3, 3, 1), 3])
        >>> network(torch.rand(2, 1, 31, 32, 5)).shape
        torch.Size([2, 3, 31, 32, 5])
    """

    def __init__(
        self,
        *,
        spatial_dims: int = 3,
        in_channels: int = 1,
        out_channels: int = 2,
        channels: Sequence[int] = (16, 32, 64, 128),
        strides: Sequence[_Sizes] = (2, 2, 2),
        kernel_sizes: Sequence[_Sizes] | None = None,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        kernels = kernel_sizes or [3] * len(channels)
        if not len(channels) == len(kernels) == len(strides) + 1:
            raise InputError(
                "SmallUNet needs a kernel size for each level and a stride between each two: "
                f"channels is {channels}, strides {strides}, kernel_sizes {kernels}"
            )
        self.first = _block(spatial_dims, in_channels, channels[0], kernels[0])
        self.down, self.up = nn.ModuleList(), nn.ModuleList()
        for level, stride in enumerate(strides):
            fine, coarse, kernel = channels[level], channels[level + 1], kernels[level + 1]
            blocks = _block(spatial_dims, fine, coarse, kernel, stride), _block(spatial_dims, coarse, coarse, kernel)
            self.down.append(nn.Sequential(*blocks, Dropout["dropout", spatial_dims](dropout if level else 0.0)))
            self.up.insert(0, _Up(spatial_dims, coarse, fine, kernels[level], stride))
        self.head = Conv["conv", spatial_dims](channels[0], out_channels, 1)
        # oneDNN then skips a change of layout around every convolution.
        self.to(memory_format=torch.channels_last_3d if spatial_dims == 3 else torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """Compute a logit for each voxel and class.

        Args:
            images: of shape (batch, ``in_channels``, I, J, K), or without K in 2D.

        Returns:
            Logits of shape (batch, ``out_channels``, I, J, K).

        Example:
            >>> import torch
            >>> SmallUNet(spatial_dims=2)(torch.rand(2, 1, 40, 40)).argmax(1).shape
            torch.Size([2, 40, 40])
        """
        # With one channel the layout is ambiguous, and torch would take the slower one.
        images = images.clone(memory_format=torch.channels_last_3d if images.dim() == 5 else torch.channels_last)
        features, skips = self.first(images), []
        for down in self.down:
            skips.append(features)
            features = down(features)
        for up in self.up:
            features = up(features, skips.pop())
        return self.head(features)


class _Up(nn.Module):
    def __init__(self, rank: int, coarse: int, fine: int, kernel: _Sizes, stride: _Sizes) -> None:
        super().__init__()
        self.enlarge = Conv["convtrans", rank](coarse, fine, stride, stride, bias=False)
        self.block = _block(rank, fine, fine, kernel)

    def forward(self, features: torch.Tensor, skip: torch.Tensor) -> torch.Tensor:
        features = self.enlarge(features)
        for axis in range(2, skip.dim()):  # An odd length was rounded up on the way down.
            features = features.narrow(axis, 0, skip.size(axis))
        return self.block(features + skip)


def _block(rank: int, before: int, after: int, kernel: _Sizes, stride: _Sizes = 1) -> nn.Sequential:
    padding = [size // 2 for size in ensure_tuple_rep(kernel, rank)]
    convolution = Conv["conv", rank](before, after, kernel, stride, padding, bias=False)
    return nn.Sequential(convolution, Norm["batch", rank](after), nn.ReLU(inplace=True))
