"""Keeps bf16 on a CPU away from the convolutions that torch gets wrong in it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

_PLAIN = ("input", "weight", "bias", "stride", "padding", "dilation", "groups")
_TRANSPOSED = ("input", "weight", "bias", "stride", "padding", "output_padding", "groups", "dilation")
_PARAMETERS: dict[object, tuple[str, ...]] = {
    torch.conv2d: _PLAIN,
    torch.conv3d: _PLAIN,
    torch.conv_transpose2d: _TRANSPOSED,
    torch.conv_transpose3d: _TRANSPOSED,
}


class ThinMapsInFp32(TorchFunctionMode):
    """Convolves in fp32 where a feature map is hardly thicker than the kernel, as DenseNet's last ones are.

    There, torch 2.13 gives the weights a gradient that is garbage in bf16, and often a finite one. A wrong forward pass
    is reported too, for a strided kernel that fits only once: https://github.com/pytorch/pytorch/issues/169688
    """

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in _PARAMETERS and _is_thin(given := dict(zip(_PARAMETERS[func], args, strict=False)) | kwargs):
            with torch.autocast("cpu", enabled=False):
                return func(
                    **{name: value.float() if torch.is_tensor(value) else value for name, value in given.items()}
                )
        return func(*args, **kwargs)


def _is_thin(given: dict[str, Any]) -> bool:
    kernel = np.array(given["weight"].shape[2:])
    reach = (kernel - 1) * given.get("dilation", 1) + given.get("stride", 1)
    return bool((given["input"].shape[-len(kernel) :] <= reach).any())
