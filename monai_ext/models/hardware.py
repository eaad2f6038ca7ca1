"""Which device computes, and in what precision."""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import torch
from llvmlite import binding as llvm

from monai_ext.checks import one_of
from monai_ext.errors import InputError

_BF16_INSTRUCTIONS = ("avx512bf16", "amx-bf16", "bf16")  # In LLVM's names. The last is Arm's.


class Hardware(NamedTuple):
    device: torch.device
    precision: str

    @classmethod
    def choose(cls, device: str, precision: str) -> "Hardware":
        chosen = _device(str(device))
        if one_of("precision", precision, ("fp32", "bf16")) == "bf16" and not has_bf16(chosen):
            kind = chosen.type.replace("cuda", "gpu").upper()
            warnings.warn(
                f"this {kind} has no bf16 instructions, and emulating them is slow; running in fp32", stacklevel=3
            )
            precision = "fp32"
        return cls(chosen, precision)

    def place(self, network: torch.nn.Module) -> None:
        network.to(self.device)
        if self.precision == "bf16":  # The layout that bf16 convolutions read; in fp32 it can be the slower one.
            for module in network.modules():
                if isinstance(module, torch.nn.Conv3d):
                    module.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bf16")

    @contextmanager
    def repeatable(self) -> Iterator[None]:
        """By default cuDNN may pick algorithms that do not repeat, and rounds fp32 convolutions to ten bits."""
        with ExitStack() as stack:
            if self.device.type == "cuda":
                stack.enter_context(torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False))
            yield


PLAIN_CPU = Hardware(torch.device("cpu"), "fp32")


def has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return any(llvm.get_host_cpu_features().get(name) for name in _BF16_INSTRUCTIONS)


def _device(name: str) -> torch.device:
    match = re.fullmatch(r"auto|cpu|cuda(?::(\d+))?", name)
    if not match:
        raise InputError(f"device must be auto, cpu, cuda or one such as cuda:1, not {name!r}")
    count = 0 if name == "cpu" else torch.cuda.device_count()
    if name in ("auto", "cpu") and not count:
        return torch.device("cpu")
    index = int(match[1]) if match[1] else int(os.environ.get("LOCAL_RANK", "0")) % max(count, 1)
    if index >= count:
        raise InputError(f"there is no device {name}: torch finds {count} CUDA device(s)")
    return torch.device("cuda", index)
