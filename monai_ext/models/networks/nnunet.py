"""The networks that nnU-Net plans."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from monai.networks.layers import Conv, Norm, Pool
from monai.utils import ensure_tuple_rep
from torch import nn

from monai_ext._monai.bundles import hide_from_bundles
from monai_ext.checks import one_of
from monai_ext.errors import InputError
from monai_ext.registry import register

_Sizes = int | Sequence[int]


@register
class NnUNet(nn.Module):
    """nnU-Net's U-Net with a plain or a residual encoder, and only its output at full size.

    Args:
        spatial_dims: 2 or 3.
        in_channels: the channels of a preprocessed image.
        out_channels: the number of classes, or of regions.
        channels: the width of each stage, from the finest.
        strides: into each stage, one number or one for each axis. An image's lengths must be multiples of their
            products.
        kernel_sizes: of each stage, one odd number or one for each axis.
        encoder_blocks: how many convolutions, or residual blocks of two, each stage has on the way down.
        decoder_blocks: how many convolutions each stage has on the way up, from the coarsest but one.
        residual: whether the encoder has residual blocks.
        bias: whether the convolutions have a bias.
        norm: ``instance`` or ``batch``.
        eps: what the norm adds to the variance.
        negative_slope: of the leaky ReLU.

    Raises:
        InputError: the lists do not have an entry for each stage.

    Example:
        >>> import torch
        >>> network = NnUNet(out_channels=3, channels=(8, 16), strides=(1, (1, 2, 2)), residual=True)
        >>> network(torch.rand(1, 1, 5, 32, 32)).shape
        torch.Size([1, 3, 5, 32, 32])
    """

    def __init__(
        self,
        *,
        spatial_dims: int = 3,
        in_channels: int = 1,
        out_channels: int = 2,
        channels: Sequence[int] = (32, 64, 128, 256),
        strides: Sequence[_Sizes] = (1, 2, 2, 2),
        kernel_sizes: int | Sequence[_Sizes] = 3,
        encoder_blocks: _Sizes = 2,
        decoder_blocks: _Sizes = 2,
        residual: bool = False,
        bias: bool = True,
        norm: str = "instance",
        eps: float = 1e-5,
        negative_slope: float = 0.01,
    ) -> None:
        super().__init__()
        stages = len(channels)
        strides, kernels = _for_each("strides", strides, stages), _for_each("kernel_sizes", kernel_sizes, stages)
        normalise = partial(Norm[one_of("norm", norm, ("instance", "batch")), spatial_dims], eps=eps, affine=True)
        block = partial(ConvBlock, spatial_dims, normalise, bias=bias, slope=negative_slope)
        self.multiples = np.prod([ensure_tuple_rep(stride, spatial_dims) for stride in strides], 0).tolist()
        self.stem = nn.Sequential(*[block(in_channels, channels[0], kernels[0])] if residual else ())
        self.encoder, self.upsampling, self.decoder = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        down, before = partial(ResidualBlock, block) if residual else block, channels[0] if residual else in_channels
        for stage, count in enumerate(_for_each("encoder_blocks", encoder_blocks, stages)):
            width, kernel = channels[stage], kernels[stage]
            first = down(before, width, kernel, strides[stage])
            self.encoder.append(nn.Sequential(first, *(down(width, width, kernel) for _ in range(count - 1))))
            before = width
        for stage, count in zip(
            range(stages - 2, -1, -1), _for_each("decoder_blocks", decoder_blocks, stages - 1), strict=True
        ):
            width, kernel, stride = channels[stage], kernels[stage], strides[stage + 1]
            self.upsampling.append(Conv["convtrans", spatial_dims](before, width, stride, stride, bias=bias))
            first = block(2 * width, width, kernel)
            self.decoder.append(nn.Sequential(first, *(block(width, width, kernel) for _ in range(count - 1))))
            before = width
        self.head = Conv["conv", spatial_dims](before, out_channels, 1)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """Compute a logit for each voxel and class.

        Args:
            images: of shape (batch, ``in_channels``, I, J, K), or without K in 2D.

        Returns:
            Logits of shape (batch, ``out_channels``, I, J, K).

        Example:
            >>> import torch
            >>> NnUNet(spatial_dims=2)(torch.rand(2, 1, 40, 40)).argmax(1).shape
            torch.Size([2, 40, 40])
        """
        if any(length % multiple for length, multiple in zip(images.shape[2:], self.multiples, strict=False)):
            raise InputError(f"NnUNet takes lengths that are multiples of {self.multiples}")
        features, skips = self.stem(images), []
        for stage in self.encoder:
            skips.append(features := stage(features))
        skips.pop()
        for upsample, stage in zip(self.upsampling, self.decoder, strict=True):
            features = stage(torch.cat([upsample(features), skips.pop()], 1))
        return self.head(features)


@hide_from_bundles
class ConvBlock(nn.Module):
    """A convolution, a norm and a leaky ReLU, which does nothing at a slope of 1."""

    def __init__(
        self,
        rank: int,
        normalise: Callable[[int], nn.Module],
        before: int,
        after: int,
        kernel: _Sizes,
        stride: _Sizes = 1,
        *,
        bias: bool,
        slope: float,
    ) -> None:
        super().__init__()
        padding = [(size - 1) // 2 for size in ensure_tuple_rep(kernel, rank)]
        self.conv = Conv["conv", rank](before, after, kernel, stride, padding, bias=bias)
        self.norm, self.slope = normalise(after), slope

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        features = self.norm(self.conv(features))
        return features if self.slope == 1 else nn.functional.leaky_relu_(features, self.slope)


@hide_from_bundles
class ResidualBlock(nn.Module):
    """As in ResNet-D, the shortcut averages where the block strides, and is projected where the width changes."""

    def __init__(
        self, block: Callable[..., ConvBlock], before: int, after: int, kernel: _Sizes, stride: _Sizes = 1
    ) -> None:
        super().__init__()
        self.first, self.second = block(before, after, kernel, stride), block(after, after, kernel, slope=1)
        strides = self.first.conv.stride
        self.pool = Pool["avg", len(strides)](strides) if max(strides) > 1 else nn.Identity()
        self.projection = nn.Sequential(*[block(before, after, 1, bias=False, slope=1)] if before != after else ())

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        both = self.second(self.first(features)) + self.projection(self.pool(features))
        return nn.functional.leaky_relu_(both, self.first.slope)


def _for_each(name: str, given: int | Sequence, count: int) -> list:
    values = [given] * count if isinstance(given, int) else list(given)
    if len(values) != count:
        raise InputError(f"NnUNet needs {count} entries in {name}, which is {given}")
    return values
