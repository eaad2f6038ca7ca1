"""Configs in MONAI's ``_target_`` form to objects."""

import inspect
import pkgutil
import re
from collections.abc import Callable, Mapping
from typing import Any

from monai_ext.checks import suggest
from monai_ext.errors import InputError, one_line
from monai_ext.registry.components import find
from monai_ext.registry.signatures import parameters_of
from monai_ext.registry.trust import is_plain_array, reason_to_distrust

# Older releases of MONAI require these arguments and only check them. Newer ones refuse them.
_RETIRED = {"SwinUNETR": "img_size"}


def build(config: Any, *, trust: bool = True) -> Any:
    """Turn every mapping that has a ``_target_`` into an object, at any depth, and leave other values as they are.

    An item with ``_disabled_: true`` is dropped from its list, and is None elsewhere.

    >>> crop = build({"_target_": "CenterSpatialCropd", "keys": "image", "roi_size": 32})
    >>> crop(sample)["image"].shape
    torch.Size([1, 32, 32, 32])

    Args:
        config: data as read from YAML or JSON.
        trust: pass False for a config from someone else. It may then use only the components of installed
            packages, and those of MONAI's that are listed as doing nothing but compute.
    """
    if isinstance(config, str) and config.startswith("$"):
        raise InputError(f"a config is data, so the expression {config!r} is not evaluated: write its value")
    if isinstance(config, list | tuple):
        return [build(item, trust=trust) for item in config if not _is_disabled(item)]
    if not isinstance(config, Mapping):
        return config
    if "_target_" not in config:
        return {key: build(value, trust=trust) for key, value in config.items()}
    if _is_disabled(config):
        return None

    name = config["_target_"]
    arguments = {key: value for key, value in config.items() if key not in ("_target_", "_disabled_", "_desc_")}
    factory = _target(name, arguments, trust)
    arguments = _without_retired(name, factory, arguments)
    _check_arguments(name, factory, arguments)
    arguments = build(arguments, trust=trust)
    try:
        return factory(**arguments)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"cannot build {name}: {one_line(error)}") from error


def _target(name: Any, arguments: Mapping[str, Any], trust: bool) -> Callable[..., Any]:
    if not isinstance(name, str):
        raise InputError(f"_target_ must be a name, not {name!r}")
    if "." not in name:
        kind, factory = find(name)
        if not trust and (reason := reason_to_distrust(kind, factory, arguments)):
            raise InputError(f"{name} {reason}; pass --trust if you trust this config")
        return factory
    if not trust and not is_plain_array(name, arguments):
        raise InputError(f"{name} is code from outside the registry; pass --trust if you trust this config")
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import {name}: {error}") from error


def _without_retired(name: str, factory: Callable[..., Any], arguments: dict[str, Any]) -> dict[str, Any]:
    retired = _RETIRED.get(name)
    if retired is None or retired in parameters_of(factory):
        return arguments
    return {key: value for key, value in arguments.items() if key != retired}


def _check_arguments(name: str, factory: Callable[..., Any], arguments: Mapping[str, Any]) -> None:
    try:
        parameters = parameters_of(factory)
    except (TypeError, ValueError):  # Some builtins have no signature; calling them reports a wrong argument.
        return
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    for argument, value in arguments.items():
        takes_no_text = argument in parameters and _takes_no_text(parameters[argument])
        if (takes_no_text or argument == "keys") and isinstance(value, str) and value.startswith("@"):
            raise InputError(f"{name}: a config is data, so the reference {value!r} is not followed: write its value")
        # Text would fail much later, or in silence: "false" is true.
        if takes_no_text and _is_text(value):
            raise InputError(f"{name}: {argument} is given as text, {value!r}; write numbers, true or false, unquoted")
        if argument not in parameters and not takes_any:
            hint = suggest(str(argument), parameters) or f"; it takes {', '.join(parameters) or 'none'}"
            raise InputError(f"{name} has no argument {argument!r}{hint}")


def _is_text(value: Any) -> bool:
    return any(map(_is_text, value)) if isinstance(value, list) else isinstance(value, str) and value[:1] != "$"


def _takes_no_text(parameter: inspect.Parameter) -> bool:
    words = set(re.findall(r"\w+", inspect.formatannotation(parameter.annotation)))
    numbers = {"bool", "int", "float"}
    return bool(words & numbers) and words <= numbers | {"None", "Sequence", "tuple", "list"}


def _is_disabled(config: Any) -> bool:
    return isinstance(config, Mapping) and str(config.get("_disabled_")).lower() == "true"
