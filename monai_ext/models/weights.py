"""Finding a network's weights in a checkpoint, without running any code in it."""

import argparse
import re
import warnings
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch

from monai_ext.errors import InputError
from monai_ext.wording import counted

Weights = dict[str, torch.Tensor]

_WRAPPERS = re.compile(r"(?:(?<=\.)|^)(?:(?:module|_orig_mod)\.)+")
_NUMPY_SCALAR = np.float64().__reduce__()[0]
# Plain values that training scripts store beside the weights, such as the best metric and their arguments.
_HARMLESS: list[Any] = [
    argparse.Namespace,
    np.dtype,
    _NUMPY_SCALAR,
    (_NUMPY_SCALAR, "numpy.core.multiarray.scalar"),
    *(type(np.dtype(code)) for code in "?ilqefd"),
]


def read_checkpoint(path: Path) -> Weights:
    """Return every tensor of a safetensors or torch file, under the dotted path of keys that leads to it."""
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}")
    if is_safetensors(path):
        try:
            return safetensors.torch.load_file(path)
        except safetensors.SafetensorError as error:
            raise InputError(f"{path} is not a readable safetensors file: {error}") from error
    return dict(_tensors(read_torch_file(path), ""))


def unwrapped(name: str) -> str:
    """A tensor's name without what DistributedDataParallel and torch.compile add to it."""
    return _WRAPPERS.sub("", name)


def is_safetensors(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(9)[8:] == b"{" or path.suffix.lower() == ".safetensors"


def read_torch_file(path: Path) -> Any:
    try:
        with warnings.catch_warnings(), torch.serialization.safe_globals(_HARMLESS):
            warnings.simplefilter("ignore")
            return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # A damaged pickle can raise nearly anything.
        found = re.search(r"GLOBAL (\S+)|(TorchScript)", str(error))
        if found:
            raise InputError(
                f"{path} holds code ({found[1] or found[2]}), which is never run; "
                "save the weights alone with torch.save(network.state_dict(), ...)"
            ) from error
        raise InputError(f"{path} is not a checkpoint from torch.save or safetensors, or it is damaged") from error


def load_weights(
    network: torch.nn.Module, checkpoint: Weights, path: Path, key: str | None = None, wanted_by: str = ""
) -> None:
    """Load the one set of tensors that fits the network, under whatever prefix, or say why none does."""
    wanted = network.state_dict()
    plain = {unwrapped(name): name for name in wanted}
    if len(plain) == len(wanted):  # Otherwise "module" is a name that the network itself depends on.
        checkpoint = {unwrapped(name): tensor for name, tensor in checkpoint.items()}
    else:
        plain = {name: name for name in wanted}

    start = f"{key.rstrip('.')}." if key else ""
    if not any(name.startswith(start) for name in checkpoint):
        raise InputError(f"{path} holds no tensors{f' under the key {key!r}' if key else ''}")
    prefixes = {prefix for name in checkpoint for prefix in _prefixes(name, plain) if prefix.startswith(start)}
    candidates = {
        prefix: {
            plain.get(name.removeprefix(prefix), name.removeprefix(prefix)): tensor
            for name, tensor in checkpoint.items()
            if name.startswith(prefix)
        }
        for prefix in sorted(prefixes or {start})
    }
    faults = {prefix: _misfits(weights, wanted) for prefix, weights in candidates.items()}
    fitting = [prefix for prefix in candidates if not faults[prefix]]
    if not fitting:
        first, *more = min(faults.values(), key=len)
        also = f" (and {counted(len(more), 'more difference')})" if more else ""
        wanted_by = wanted_by or f"the config's {type(network).__name__}"
        raise InputError(f"{path} does not fit {wanted_by}: {first}{also}")
    weights = candidates[fitting[0]]
    if any(not torch.equal(weights[name], candidates[other][name]) for other in fitting[1:] for name in weights):
        keys = ", ".join(prefix.rstrip(".") for prefix in fitting)
        raise InputError(f"{path} holds several networks that fit: {keys}; choose one with --key")
    for name, _ in network.named_parameters():
        if not weights[name].isfinite().all():
            raise InputError(f"{path}: the weights in {name} are NaN or infinite")
    network.load_state_dict({**wanted, **weights})


def load_what_fits(network: torch.nn.Module, checkpoint: Weights, skipped: Collection[str]) -> list[str]:
    """Load the most tensors that fit under one prefix, but for the skipped ones, and return their names."""
    wanted = {unwrapped(name): (name, tensor.shape) for name, tensor in network.state_dict().items()}
    by_prefix: dict[str, Weights] = {}
    for name, tensor in checkpoint.items():
        for prefix in _prefixes(name := unwrapped(name), wanted):
            own, shape = wanted[name.removeprefix(prefix)]
            if tensor.shape == shape and own not in skipped:
                by_prefix.setdefault(prefix, {})[own] = tensor
    weights = max((by_prefix[prefix] for prefix in sorted(by_prefix)), key=len, default={})
    network.load_state_dict(weights, strict=False)
    return list(weights)


def _tensors(value: Any, prefix: str) -> Iterator[tuple[str, torch.Tensor]]:
    if isinstance(value, torch.Tensor):
        yield prefix.rstrip("."), value
    elif isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _tensors(inner, f"{prefix}{key}.")


def _prefixes(name: str, wanted: Collection[str]) -> Iterator[str]:
    """Yield what comes before the longest ending of this name that the network has, if there is one."""
    for start in (0, *(dot.end() for dot in re.finditer(r"\.", name))):
        if name[start:] in wanted:
            yield name[:start]
            return


def _misfits(weights: Weights, wanted: Mapping[str, torch.Tensor]) -> list[str]:
    return [
        *(
            f"{name} has shape {tuple(weights[name].shape)} and the network needs {tuple(tensor.shape)}"
            for name, tensor in wanted.items()
            if name in weights and weights[name].shape != tensor.shape
        ),
        *(f"it lacks {name}" for name in wanted if name not in weights and not name.endswith("num_batches_tracked")),
        *(f"the network has no {name}" for name in weights if name not in wanted),
    ]
