"""3D convolutions restated so that OpenVINO reaches the same sums with less work."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

# Winograd's F(4, 3), from Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks" (2016).
_FROM_INPUT = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_FROM_TAPS = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_TO_OUTPUT = np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])

# Below these, mixing the planes or reading twice the weights costs more than the products that are saved.
_FEWEST_CHANNELS = 32
_FEWEST_VOXELS = 1000


class CheaperConvolutions(TorchFunctionMode):
    """Restates the convolutions that run inside it. Trace under it: the new weights become constants of the graph."""

    def __init__(self, precision: str) -> None:
        super().__init__()
        self._is_precise = precision == "fp32"  # Winograd's differences would cost bf16 one of its few bits.

    def __torch_function__(self, function: Callable[..., Any], _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is torch.conv3d and len(args) == 7:  # As nn.Conv3d calls it.
            images, weight, bias, stride, padding, dilation, groups = args
            is_plain = (dilation, groups, images.ndim) == ((1, 1, 1), 1, 5)
            if is_plain and isinstance(weight, torch.nn.Parameter) and type(stride) is type(padding) is tuple:
                taps = weight.detach().numpy()
                outputs, inputs, length = taps.shape[:3]
                depth, *plane = map(int, images.shape[2:])
                if inputs == 1 and length > 3:
                    return _by_slabs(images, taps, bias, stride, padding)
                fits = (length, padding[0], stride, depth % 4) == (3, 1, (1, 1, 1), 0)
                pays = inputs >= outputs >= _FEWEST_CHANNELS and depth * np.prod(plane) >= _FEWEST_VOXELS
                if self._is_precise and fits and pays and taps.shape[3:] == (3, 3):
                    return _by_winograd(images, taps, bias, padding)
        return function(*args, **kwargs or {})


def _by_slabs(
    images: torch.Tensor, taps: np.ndarray, bias: torch.Tensor | None, stride: Sequence[int], padding: Sequence[int]
) -> torch.Tensor:
    """Move the first axis's taps into the channels, over which OpenVINO's inner loop runs.

    A first layer has only one channel, and would take over twice as long. The move is a convolution too, because
    slicing would give another memory layout, which OpenVINO then has to convert.
    """
    move = _constant(np.eye(taps.shape[2])[:, None, :, None, None])
    slabs = torch.conv3d(images, move, None, (stride[0], 1, 1), (padding[0], 0, 0))
    return torch.conv3d(slabs, _constant(taps.swapaxes(1, 2)), bias, (1, *stride[1:]), (0, *padding[1:]))


def _by_winograd(
    images: torch.Tensor, taps: np.ndarray, bias: torch.Tensor | None, padding: Sequence[int]
) -> torch.Tensor:
    """Get each four output planes from six 2D convolutions in place of twelve."""
    outputs, inputs = taps.shape[:2]
    products = []
    for from_input, from_taps in zip(_FROM_INPUT, _FROM_TAPS, strict=True):
        mixing = _constant(np.broadcast_to(from_input[:, None, None], (inputs, 1, 6, 1, 1)))
        mixed = torch.conv3d(images, mixing, None, (4, 1, 1), (1, 0, 0), 1, inputs)
        plane = _constant(np.einsum("d,oidhw->oihw", from_taps, taps)[:, :, None])
        products.append(torch.conv3d(mixed, plane, None, 1, (0, *padding[1:])))
    unmixing = np.einsum("dp,io->piod", _TO_OUTPUT, np.eye(outputs)).reshape(6 * outputs, outputs, 4, 1, 1)
    return torch.conv_transpose3d(torch.cat(products, 1), _constant(unmixing), bias, (4, 1, 1))


def _constant(values: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.array(values, np.float32, order="C"))
