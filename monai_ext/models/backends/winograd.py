"""An `NnUNet` on our own loops, which take a quarter of the products for most of its convolutions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from monai_ext.kernels import buffers
from monai_ext.kernels.copying import copied
from monai_ext.kernels.layers import WIDTH, winograd
from monai_ext.kernels.layers.convolution import Kernel, convolve, enlarge, project
from monai_ext.kernels.layers.normalisation import activate, channel_moments
from monai_ext.models.networks.nnunet import ConvBlock, NnUNet, ResidualBlock


class WinogradNetwork:
    """For prediction in float32 on a CPU. Any number of threads may run it at once, each on torch's count of cores.

    Channels that are always 0 fill each layer up to a multiple of `WIDTH`. A 2D image is one plane.
    """

    name = "winograd"
    has_head = True
    """Otherwise it gives the `width` features that `logits` takes."""

    def __init__(self, network: NnUNet, shape: torch.Size) -> None:
        self._network, self.shape = network, shape
        joining, (first, *_) = [stage[0] for stage in network.decoder], _blocks_of(network)  # type: ignore[index]
        self._kernels: dict[nn.Module, Kernel] = {
            block: Kernel.of(_weights(block.conv, 0 if block is first else 1 + (block in joining)))
            for block in _blocks_of(network)
        }
        self._kernels[network.head] = Kernel.of(_weights(network.head, 1), network.head.bias.numpy(force=True))
        self.width = len(_filled(network.head.weight[0]))
        self._identity = Kernel.of(np.eye(self.width, dtype=np.float32)[..., None, None, None])
        self._kernels |= {layer: _enlarging(layer) for layer in network.upsampling}

    @staticmethod
    def takes(network: nn.Module, shape: Sequence[int]) -> bool:
        """For another shape or kernel, torch names the fault or pads in its own way."""
        if type(network) is not NnUNet:
            return False
        first, *_ = layers = [block.conv for block in _blocks_of(network)]
        is_odd = all(size % 2 for layer in layers for size in layer.kernel_size)
        fits = len(shape) == len(network.multiples) + 2 and shape[1] == first.in_channels
        return is_odd and fits and not np.mod(shape[2:], network.multiples).any()

    def request(self) -> "WinogradNetwork":
        return self

    def __call__(self, images: torch.Tensor) -> torch.Tensor:
        """Of a batch of one."""
        network, threads, skips = self._network, torch.get_num_threads(), []
        image = images.numpy(force=True).reshape(-1, *_in_3d(images.shape[2:]))
        features = self._through(network.stem, [np.ascontiguousarray(np.moveaxis(image, 0, 3), np.float32)])
        for stage in network.encoder:
            skips.append(features := self._through(stage, [features]))
        skips.pop()
        for layer, stage in zip(network.upsampling, network.decoder, strict=True):
            sources = [enlarge(features, self._kernels[layer], _in_3d(layer.stride), threads), skips.pop()]
            features = self._through(stage, sources)
        out = self._head(features) if self.has_head else _projected(features, self._identity, self.width)
        return torch.from_numpy(out if images.ndim == 5 else out[:, 0])[None]

    def logits(self, features: np.ndarray) -> np.ndarray:
        """Both have their channels first."""
        return self._head(copied(np.moveaxis(features, 0, 3), threads=torch.get_num_threads()))

    def _head(self, features: np.ndarray) -> np.ndarray:
        return _projected(features, self._kernels[self._network.head], self._network.head.out_channels)

    def _through(self, blocks: Any, sources: list[np.ndarray]) -> np.ndarray:
        """The list's maps are replaced, so that each is freed as soon as it has been read."""
        for block in blocks:
            if isinstance(block, ResidualBlock):
                shortcut = self._through(block.projection, [_pooled(sources[0], _in_3d(block.first.conv.stride))])
                inner = self._block(block.first, sources, block.first.slope)
                sources[:] = [self._block(block.second, [inner], block.first.slope, shortcut)]
            else:
                sources[:] = [self._block(block, sources, block.slope)]
        return sources.pop()

    def _block(
        self, block: ConvBlock, sources: Sequence[np.ndarray], slope: float, added: np.ndarray | None = None
    ) -> np.ndarray:
        kernel, stride, threads = self._kernels[block], _in_3d(block.conv.stride), torch.get_num_threads()
        if winograd.suits(sources[0], kernel, stride):
            features = winograd.convolve_by_tiles(sources, kernel, threads)
        else:
            features = convolve(np.concatenate(sources, 3) if sources[1:] else sources[0], kernel, stride, threads)
        norm: Any = block.norm
        if norm.running_mean is None:  # An instance norm undoes the convolution's bias.
            mean, variance = channel_moments(features, threads)
        else:
            mean = _filled(norm.running_mean - (0 if block.conv.bias is None else block.conv.bias))
            variance = _filled(norm.running_var)
        scale = _filled(norm.weight) / np.sqrt(variance + norm.eps)
        activate(features, scale, _filled(norm.bias) - mean * scale, slope, added, threads)
        return features


def _blocks_of(network: nn.Module) -> list[ConvBlock]:
    return [module for module in network.modules() if isinstance(module, ConvBlock)]


def _in_3d(sizes: Any) -> tuple[int, ...]:
    return (1, *sizes)[-3:]


def _filled(values: torch.Tensor, axes: Sequence[int] = (0,)) -> np.ndarray:
    lacking = [(0, -length % WIDTH * (axis in axes)) for axis, length in enumerate(values.shape)]
    return np.pad(values.numpy(force=True), lacking) if np.any(lacking) else values.numpy(force=True)


def _weights(layer: Any, sources: int) -> np.ndarray:
    """The channels of each of its sources are filled up. The image counts as none."""
    parts = layer.weight.unflatten(1, (max(sources, 1), -1))
    weights = _filled(parts, [2] if sources else [])
    return weights.reshape(len(weights), -1, *_in_3d(layer.kernel_size))


def _enlarging(layer: Any) -> Kernel:
    weights = _filled(layer.weight.flatten(2), (0, 1)).T  # By new voxel, output and input.
    bias = None if layer.bias is None else np.tile(_filled(layer.bias), len(weights))
    return Kernel.of(weights.reshape(-1, weights.shape[2], 1, 1, 1), bias)


def _projected(features: np.ndarray, kernel: Kernel, channels: int) -> np.ndarray:
    out = buffers.empty((channels, *features.shape[:3]), np.float32)
    project(features, kernel, out, torch.get_num_threads())
    return out


def _pooled(features: np.ndarray, stride: tuple[int, ...]) -> np.ndarray:
    if max(stride) == 1:
        return features
    means = nn.functional.avg_pool3d(torch.from_numpy(features).movedim(3, 0)[None], stride)
    return means[0].movedim(0, 3).contiguous().numpy()
