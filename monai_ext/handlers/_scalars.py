"""Find the named numbers in an engine's output and metrics."""

from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

import numpy as np
import torch

_ARRAYS = (torch.Tensor, np.ndarray)
_SAMPLE_KEYS = ("image", "label", "pred")
MOST_ELEMENTS = 1024  # A larger array is a curve or an image, and a tag for each element would swamp TensorBoard.


def is_number(value: Any) -> bool:
    return isinstance(value, Real | np.bool_) or (isinstance(value, _ARRAYS) and value.ndim == 0)


def find_losses(output: Any) -> Any:
    """Return the number in a step's output, or its named numbers, or None. Of several, the first counts."""
    if is_number(output):
        return output
    if isinstance(output, Mapping):
        found = {key: _named_loss(key, value) for key, value in output.items() if key not in _SAMPLE_KEYS}
        return {key: value for key, value in found.items() if value is not None} or None
    if isinstance(output, _ARRAYS):
        return output[0] if output.ndim == 1 and len(output) else None
    if isinstance(output, list | tuple):
        return next((find_losses(item) for item in output if is_number(item) or isinstance(item, Mapping)), None)
    return None


def _named_loss(key: Any, value: Any) -> Any:
    if isinstance(value, Mapping):
        return None if str(key).endswith("meta_dict") else find_losses(value)
    return value if is_number(value) or (key == "loss" and is_number(_unwrapped(value))) else None


def named_losses(losses: Any, default_name: str) -> Iterator[tuple[str, Any]]:
    """Name the leaves of what an ``output_transform`` returned. Arrays of several elements stay whole."""
    losses = _unwrapped(losses)
    if isinstance(losses, Mapping):
        for key in sorted(losses, key=str):
            inner = isinstance(losses[key], Mapping)
            yield from (
                (f"{key}/{name}" if inner else name, leaf) for name, leaf in named_losses(losses[key], str(key))
            )
    elif losses is not None:
        yield default_name, _plain(losses)


def named_metrics(metrics: Mapping[Any, Any]) -> Iterator[tuple[str, Any]]:
    """Name each leaf of nested mappings, lists and arrays by its path, such as ``dice/liver`` or ``recall/0``."""
    for key in sorted(metrics, key=str):
        yield from _leaves(str(key), metrics[key])


def _leaves(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, _ARRAYS) and np.prod(value.shape) <= MOST_ELEMENTS:
        value = value.tolist()
    if isinstance(value, list | tuple) and len(value) <= MOST_ELEMENTS:
        value = dict(enumerate(value))
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _leaves(f"{path}/{key}", inner)
    else:
        yield path, value


def _unwrapped(value: Any) -> Any:
    """Take a lone value out of its array or tuple, which is how ``from_engine`` returns a key of a dict."""
    while isinstance(value, (list, tuple, *_ARRAYS)) and not is_number(value) and len(value) == 1:
        if isinstance(value, _ARRAYS) and np.prod(value.shape) != 1:
            break
        value = value[0]
    return value


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, _ARRAYS) and value.ndim == 0 else value
