"""Key names where a transform is expected, for configs that cannot hold a function."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from monai_ext.errors import InputError
from monai_ext.handlers._state.batches import is_list_of

Picker = Callable[[Any], Any] | str | Sequence[str]


@dataclass(frozen=True)
class _Fields:
    keys: tuple[str, ...]
    as_tuple: bool

    def __call__(self, data: Any) -> Any:
        fields = tuple(
            [_value(sample, key) for sample in data] if isinstance(data, list) else _value(data, key)
            for key in self.keys
        )
        return fields if self.as_tuple else fields[0]


@dataclass(frozen=True)
class _Losses:
    keys: str | tuple[str, ...]

    def __call__(self, output: Any) -> Any:
        output = output[0] if isinstance(output, list) else output  # Each decollated sample repeats the loss.
        if isinstance(self.keys, str):
            return _value(output, self.keys)
        return {key: _value(output, key) for key in self.keys}


def field_picker(transform: Picker, *, as_tuple: bool = False) -> Callable[[Any], Any]:
    """Return a function as it is. A key picks its field of a batch, and several keys a tuple of fields."""
    if callable(transform):
        return transform
    keys = _checked(transform)
    return _Fields(keys, as_tuple or len(keys) > 1)


def loss_picker(transform: Picker) -> Callable[[Any], Any]:
    """Return a function as it is. A key picks one number, and a list of keys a dict of them."""
    if callable(transform):
        return transform
    return _Losses(transform if isinstance(transform, str) else _checked(transform))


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
