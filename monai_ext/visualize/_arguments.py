"""Checks of arguments, with errors that name them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from monai_ext.errors import InputError


def one_of(argument: str, value: Any, choices: Sequence[Any]) -> Any:
    if value not in choices:
        raise InputError(f"{argument} must be one of {', '.join(map(str, choices))}, not {value!r}")
    return value


def at_least(argument: str, value: Any, least: int) -> int:
    if not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{argument} must be a whole number of at least {least}, not {value!r}")
    return int(value)
