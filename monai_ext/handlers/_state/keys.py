"""Key names where a transform is expected, for configs that cannot hold a function."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from monai_ext.errors import InputError
from monai_ext.handlers._state.batches import is_list_of

Picker = Callable[[Any], Any] | str | Sequence[str]


def field_picker(transform: Picker, *, as_tuple: bool = False) -> Callable[[Any], Any]:
    """Return a function as it is. A key picks its field of a batch, and several keys a tuple of fields."""
    if callable(transform):
        return transform
    keys = _checked(transform)
    return partial(_fields, keys) if as_tuple or len(keys) > 1 else partial(_field, keys[0])


def loss_picker(transform: Picker) -> Callable[[Any], Any]:
    """Return a function as it is. A key picks one number, and a list of keys a dict of them."""
    if callable(transform):
        return transform
    return partial(_losses, transform if isinstance(transform, str) else _checked(transform))


def _field(key: str, data: Any) -> Any:
    return [_value(sample, key) for sample in data] if isinstance(data, list) else _value(data, key)


def _fields(keys: tuple[str, ...], data: Any) -> tuple:
    return tuple(_field(key, data) for key in keys)


def _losses(keys: str | tuple[str, ...], output: Any) -> Any:
    output = output[0] if isinstance(output, list) else output  # Each decollated sample repeats the loss.
    return _value(output, keys) if isinstance(keys, str) else {key: _value(output, key) for key in keys}


def _checked(keys: Any) -> tuple[str, ...]:
    if not isinstance(keys, str) and not is_list_of(keys, str):
        raise InputError(f"a transform must be a function, a key or a list of keys, not {keys!r}")
    return (keys,) if isinstance(keys, str) else tuple(keys)


def _value(data: Any, key: str) -> Any:
    if not isinstance(data, Mapping):
        raise InputError(f"a {type(data).__name__} has no key {key!r}")
    if key not in data:
        raise InputError(f"there is no key {key!r} among {', '.join(map(str, data))}")
    return data[key]
