"""Where a component is from, and the arguments that it takes."""

import inspect
import types
from collections.abc import Callable
from typing import Any


def package_of(factory: Callable[..., Any]) -> str:
    return factory.__module__.partition(".")[0]


def parameters_of(factory: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """As `inspect.signature`, but see past a ``__new__`` that takes anything, which every MONAI dict transform has."""
    parameters = inspect.signature(factory).parameters
    kinds = [parameter.kind for parameter in parameters.values()]
    if inspect.isclass(factory) and kinds == [inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD]:
        return dict(inspect.signature(types.MethodType(factory.__init__, factory)).parameters)
    return dict(parameters)
