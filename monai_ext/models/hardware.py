"""Which device computes, and in what precision."""

import os
import re
import time
import timeit
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import Any, NamedTuple

import torch
from llvmlite import binding as llvm

from monai_ext.checks import one_of
from monai_ext.errors import InputError, one_line
from monai_ext.models.thin_maps import ThinMapsInFp32
from monai_ext.wording import counted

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
            _lay_out(network, torch.channels_last_3d)

    def tune(self, network: torch.nn.Module, forward: Callable[[], object]) -> None:
        """In fp32 on a CPU, keep the layout in which the network runs faster. UNets gain a quarter or more."""
        if self != PLAIN_CPU:
            return
        seconds = {}
        with suppress(InputError):  # The scan is at fault, which the job will report, or channels last fails.
            for layout in (torch.contiguous_format, torch.channels_last_3d):
                _lay_out(network, layout)
                seconds[layout] = min(timeit.repeat(forward, timer=time.thread_time, repeat=2, number=1))
        _lay_out(network, min(seconds, key=seconds.__getitem__, default=torch.contiguous_format))

    def undo_channels_last(self, network: torch.nn.Module, error: RuntimeError) -> bool:
        """A network that calls ``view`` cannot take channels last. Undo that, and say whether to retry."""
        is_cause = self.precision == "bf16" and "view" in str(error)
        if is_cause:
            _lay_out(network, torch.contiguous_format)
        return is_cause

    @contextmanager
    def autocast(self) -> Iterator[None]:
        kind, in_bf16 = self.device.type, self.precision == "bf16"
        guard = ThinMapsInFp32() if in_bf16 and kind == "cpu" else nullcontext()
        with torch.autocast(kind, torch.bfloat16, enabled=in_bf16), guard:
            yield

    @contextmanager
    def repeatable(self) -> Iterator[None]:
        """By default cuDNN may pick algorithms that do not repeat, and rounds fp32 convolutions to ten bits."""
        with ExitStack() as stack:
            if self.device.type == "cuda":
                _make_cudnn_exact(stack)
            yield


PLAIN_CPU = Hardware(torch.device("cpu"), "fp32")


def has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return any(llvm.get_host_cpu_features().get(name) for name in _BF16_INSTRUCTIONS)


def _make_cudnn_exact(stack: ExitStack) -> None:
    """Not by ``cudnn.flags``, which reads ``allow_tf32``. That raises once a program has used the newer switches."""
    cudnn: Any = torch.backends.cudnn
    switches = [
        *((cudnn, "deterministic", True), (cudnn, "benchmark", False), (cudnn, "allow_tf32", False)),
        *((getattr(cudnn, part), "fp32_precision", "ieee") for part in ("conv", "rnn") if hasattr(cudnn, "conv")),
    ]
    found = []
    for owner, name, value in switches:
        with suppress(RuntimeError):
            found.append((owner, name, value, getattr(owner, name)))
    for owner, name, _, before in reversed(found):  # The older switch goes first, since it resets the newer ones.
        stack.callback(setattr, owner, name, before)
    for owner, name, value, _ in found:
        setattr(owner, name, value)


def _lay_out(network: torch.nn.Module, layout: torch.memory_format) -> None:
    for module in network.modules():
        if isinstance(module, torch.nn.Conv3d):
            module.to(memory_format=layout)  # type: ignore[call-overload]


def _device(name: str) -> torch.device:
    match = re.fullmatch(r"auto|cpu|cuda(?::(\d+))?", name)
    if not match:
        raise InputError(f"device must be auto, cpu, cuda or one such as cuda:1, not {name!r}")
    count = 0 if name == "cpu" else torch.cuda.device_count()
    if name in ("auto", "cpu") and not count:
        return torch.device("cpu")
    index = int(match[1]) if match[1] else int(os.environ.get("LOCAL_RANK", "0")) % max(count, 1)
    if index >= count:
        raise InputError(f"there is no device {name}: torch finds {counted(count, 'CUDA device')}")
    try:
        _start(device := torch.device("cuda", index))
    except Exception as error:  # The count includes cards with too old a driver or design, and those that are taken.
        cause = f"{device} does not start: {one_line(error)}"
        if name != "auto":
            raise InputError(f"{cause}; pass --device cpu") from error
        warnings.warn(f"{cause}; running on the CPU", stacklevel=4)
        return torch.device("cpu")
    return device


def _start(device: torch.device) -> None:
    torch.ones(1, device=device).sum().item()
