"""Give one of our classes what MONAI's class or its own array form already has: a constructor, or a docstring."""

import functools
import inspect
import re
from collections.abc import Callable
from typing import Any


def extended(construct: Any, afterwards: Callable[[Any, dict[str, Any]], None]) -> Any:
    """A constructor with the same signature, which then passes the object and its arguments, by name, to a function."""
    names = inspect.signature(construct).parameters

    @functools.wraps(construct)
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        construct(self, *args, **kwargs)
        others = {name: value for name, value in kwargs.items() if name not in names}
        afterwards(self, dict(zip(names, (self, *args), strict=False)) | kwargs | {"kwargs": others})

    return __init__


def describe_like(dict_form: type, array_form: Any, keys: str | None = None) -> None:
    """A dict form with no docstring takes its array form's, with the example's call rewritten for ``keys``."""

    def for_dict(call: re.Match) -> str:
        return f"{dict_form.__name__}({', '.join(filter(None, (keys or call[2], call[1])))})(sample)[{call[2]}]"

    if dict_form.__doc__ is None and array_form and array_form.__doc__:
        dict_form.__doc__ = re.sub(
            rf'\b{array_form.__name__}\((.*)\)\(sample\[("\w+")\]\)', for_dict, array_form.__doc__
        )
