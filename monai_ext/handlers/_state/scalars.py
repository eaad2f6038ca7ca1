"""Find the named numbers in an engine's output and metrics."""

from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

import numpy as np

from monai_ext.handlers._state.batches import ARRAYS

_NUMBERS = (Real, np.bool_)
_SAMPLE_KEYS = ("image", "label", "pred")
MOST_ELEMENTS = 1024  # A larger array is a curve or an image, and a tag for each element would swamp TensorBoard.


def is_number(value: Any) -> bool:
    return value.ndim == 0 if isinstance(value, ARRAYS) else isinstance(value, _NUMBERS)


def find_losses(output: Any) -> Any:
    """Return the number in a step's output, or its named numbers, or None. Of several, the first counts."""
    if is_number(output):
        return output
    if isinstance(output, list | tuple):
        for item in output:
            if is_number(item):
                return item
            if isinstance(item, Mapping):
                return find_losses(item)
    elif isinstance(output, Mapping):
        found = {}
        for key, value in output.items():
            if key not in _SAMPLE_KEYS and (loss := value if is_number(value) else _named_loss(key, value)) is not None:
                found[key] = loss
        return found or None
    elif isinstance(output, ARRAYS) and output.ndim == 1 and len(output):
        return output[0]
    return None


def _named_loss(key: Any, value: Any) -> Any:
    if isinstance(value, Mapping):
        return None if str(key).endswith("meta_dict") else find_losses(value)
    return value if key == "loss" and is_number(_unwrapped(value)) else None


def named_losses(losses: Any, default_name: str) -> Iterator[tuple[str, Any]]:
    """Name the leaves of what an ``output_transform`` returned. Arrays of several elements stay whole."""
    losses = _unwrapped(losses)
    if isinstance(losses, Mapping):
        for key in sorted(losses, key=str):
            prefix = f"{key}/" if isinstance(losses[key], Mapping) else ""
            yield from ((prefix + name, leaf) for name, leaf in named_losses(losses[key], str(key)))
    elif losses is not None:
        yield default_name, losses.item() if isinstance(losses, ARRAYS) and losses.ndim == 0 else losses


def named_metrics(metrics: Mapping[Any, Any]) -> Iterator[tuple[str, Any]]:
    """Name each leaf of nested mappings, lists and arrays by its path, such as ``dice/liver`` or ``recall/0``."""
    for key in sorted(metrics, key=str):
        yield from _leaves(str(key), metrics[key])


def _leaves(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, ARRAYS) and np.prod(value.shape) <= MOST_ELEMENTS:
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
    while isinstance(value, (list, tuple, *ARRAYS)) and not is_number(value) and len(value) == 1:
        if isinstance(value, ARRAYS) and np.prod(value.shape) != 1:
            break
        value = value[0]
    return value
