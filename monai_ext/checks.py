"""Checks of what a user gives, with errors that name it."""

import difflib
import math
import os
from collections.abc import Collection, Iterable, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

from monai_ext.errors import InputError

_VARIABLE = "MONAI_EXT_MAX_VOXELS"
_MOST_VOXELS = 2**31


def one_of(argument: str, value: Any, choices: Collection[Any]) -> Any:
    if value not in choices:
        raise InputError(f"{argument} must be one of {', '.join(map(str, choices))}, not {value!r}")
    return value


def at_least(argument: str, value: Any, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{argument} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def check_not_file(folder: Path, purpose: str = "") -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; name a folder{purpose}")


def check_outside(folder: Path, inputs: Iterable[str | os.PathLike[str]], what: str) -> None:
    for given in inputs:
        if Path(given).is_dir() and folder.resolve().is_relative_to(Path(given).resolve()):
            raise InputError(
                f"{folder} is within the input {given}, where {what} would be taken for scans; name another"
            )


def check_voxels(shape: Sequence[int], subject: str) -> None:
    """Refuse a shape past the one limit on voxels, before its memory is taken. The message goes on from ``subject``."""
    limit = os.environ.get(_VARIABLE) or str(_MOST_VOXELS)
    if not limit.isdecimal():
        raise InputError(f"{_VARIABLE} must be a whole number, not {limit!r}")
    if math.prod(shape) > int(limit):
        size = "x".join(map(str, shape))
        raise InputError(f"{subject} {size} voxels, past the limit of {int(limit):,}; set {_VARIABLE} to raise it")


def suggest(wrong: str, known: Iterable[str]) -> str:
    """Return the end of a message, which offers the closest names; empty if none is close."""
    by_folded = {name.casefold(): name for name in sorted(known, key=lambda name: _likeness(name, wrong))}
    close = [by_folded[match] for match in difflib.get_close_matches(wrong.casefold(), by_folded)]
    return f"; did you mean {', '.join(close)}?" if close else ""


def _likeness(name: str, other: str) -> float:
    return difflib.SequenceMatcher(None, name, other).ratio()
