"""Find where values stopped being finite."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from monai.data import MetaTensor
from torch.nn import Module

from monai_ext.handlers._hooks.networks import dense_values


class Call(NamedTuple):
    """What it takes to run a network's forward pass again with the same dropout and precision."""

    args: tuple
    kwargs: dict[str, Any]
    device: torch.device
    random_state: torch.Tensor
    autocast: torch.dtype | None

    @classmethod
    def now(cls, network: Module, args: tuple, kwargs: dict[str, Any]) -> "Call":
        device = next(network.parameters(), torch.empty(0)).device
        state = torch.get_rng_state() if device.type == "cpu" else torch.get_device_module(device).get_rng_state(device)
        autocast = torch.get_autocast_dtype(device.type) if torch.is_autocast_enabled(device.type) else None
        return cls(args, kwargs, device, state, autocast)

    def repeat(self, network: Module) -> Any:
        kind = self.device.type
        with (
            torch.no_grad(),
            torch.random.fork_rng([] if kind == "cpu" else [self.device], device_type=kind),
            torch.autocast(kind, self.autocast, enabled=self.autocast is not None),
        ):
            if kind == "cpu":
                torch.set_rng_state(self.random_state)
            else:
                torch.get_device_module(self.device).set_rng_state(self.random_state, self.device)
            return network(*self.args, **self.kwargs)


def tensors_in(value: Any, path: str = "") -> Iterator[tuple[str, torch.Tensor]]:
    """Yield the floating-point arrays at any depth, other than metadata, each with the keys that lead to it."""
    if isinstance(value, Mapping):
        for key, inner in value.items():
            if not str(key).endswith(("meta_dict", "_transforms")):
                yield from tensors_in(inner, f"{path}[{str(key)!r}]")
    elif isinstance(value, list | tuple):
        for number, inner in enumerate(value):
            yield from tensors_in(inner, f"{path}[{number}]")
    elif isinstance(tensor := plain_data(value), torch.Tensor) and tensor.is_floating_point():
        yield path, tensor


def plain_data(value: Any, *, copy: bool = False) -> Any:
    """Return only what ``torch.load(weights_only=True)`` accepts. Any other object becomes its text."""
    if isinstance(value, torch.Tensor):
        value = (value.as_tensor() if isinstance(value, MetaTensor) else value).detach()
        return value.to("cpu", copy=True) if copy else value
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
        return torch.from_numpy(value.astype(value.dtype.newbyteorder("=")))
    if isinstance(value, np.ndarray | np.generic):
        return plain_data(value.tolist(), copy=copy)
    if isinstance(value, Mapping):
        return {key if type(key) is int else str(key): plain_data(inner, copy=copy) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [plain_data(inner, copy=copy) for inner in value]
    return value if value is None or type(value) in (bool, int, float, str) else str(value)


def is_bad(tensor: torch.Tensor) -> bool:
    return not bool(dense_values(tensor).isfinite().all())


def described(tensor: torch.Tensor) -> str:
    values = dense_values(tensor)
    finite = values[values.isfinite()]
    nans = int(values.isnan().sum())
    counts = {"NaN": nans, "infinite": values.numel() - finite.numel() - nans}
    facts = [f"shape {tuple(tensor.shape)}", *(f"{count} {kind}" for kind, count in counts.items() if count)]
    if finite.numel():
        subject = "the rest" if any(counts.values()) else "values"
        facts.append(f"{subject} from {float(finite.min()):.4g} to {float(finite.max()):.4g}")
    return ", ".join(facts)


def bad_input(batch: Any, names: list[str | None]) -> str | None:
    for path, tensor in tensors_in(batch):
        if is_bad(tensor):
            by_sample = zip(names, tensor, strict=True) if tensor.ndim and len(tensor) == len(names) else ()
            files = ", ".join(name for name, sample in by_sample if name and is_bad(sample))
            return f"The input batch{path} is not finite{' in ' * bool(files)}{files}: {described(tensor)}."
    return None


def bad_weight(network: Module) -> str | None:
    for name, weight in network.named_parameters():
        if is_bad(weight.detach()):
            return f"The weight {name} is not finite: {described(weight.detach())}."
    return None


def bad_layer(network: Module, calls: list[Call]) -> tuple[str | None, str]:
    """Run the calls again. Return the first layer that goes bad, if any, and what the network's output is like."""
    findings: list[str] = []
    inputs: dict[str, list[str]] = {}

    def entering(name: str, module: Module, args: tuple) -> None:
        # The inputs are described before the layer runs, because it may change them in place.
        tensors = [] if findings else [tensor for _, tensor in tensors_in(args)]
        inputs[name] = [described(tensor) for tensor in tensors]
        if bad := [tensor for tensor in tensors if is_bad(tensor)]:
            findings.append(f"The values go bad on their way into {_title(name, module)}: {described(bad[0])}.")

    def leaving(name: str, module: Module, _args: tuple, output: Any) -> None:
        if not findings and (bad := [tensor for _, tensor in tensors_in(output) if is_bad(tensor)]):
            given = "; ".join(inputs[name]) or "none"
            findings.append(
                f"The values go bad in {_title(name, module)}. Input: {given}. Output: {described(bad[0])}."
            )

    with ExitStack() as hooks:
        for name, module in network.named_modules():
            hooks.enter_context(module.register_forward_pre_hook(partial(entering, name)))
            hooks.enter_context(module.register_forward_hook(partial(leaving, name)))
        # Every call runs to its end, because other ranks may be waiting in a synchronised layer.
        outputs = [call.repeat(network) for call in calls]
    return next(iter(findings), None), next((described(tensor) for _, tensor in tensors_in(outputs)), "no tensor")


def _title(name: str, module: Module) -> str:
    return f"{f'the layer {name}' if name else 'the network'} ({type(module).__name__})"
