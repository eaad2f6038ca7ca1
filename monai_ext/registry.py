"""Names to components, and configs in MONAI's ``_target_`` form to objects."""

import difflib
import functools
import inspect
import pkgutil
import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from importlib import import_module, metadata
from typing import Any, NamedTuple, TypeVar, overload

from monai_ext._bundles import hide_from_bundles
from monai_ext._trust import reason_to_distrust
from monai_ext.errors import InputError

__all__ = ["ENTRY_POINT_GROUP", "KINDS", "build", "get", "kind_of", "names", "register"]

KINDS = ("transform", "handler", "network")
ENTRY_POINT_GROUP = "monai_ext.components"

_OWN_MODULES = ("monai_ext.transforms", "monai_ext.handlers", "monai_ext.classification.network")

Factory = TypeVar("Factory", bound=Callable[..., Any])


class _Entry(NamedTuple):
    kind: str
    factory: Callable[..., Any]


_registered: dict[str, _Entry] = {}


@overload
def register(factory: Factory, /, *, kind: str | None = ..., name: str | None = ...) -> Factory: ...
@overload
def register(*, kind: str | None = ..., name: str | None = ...) -> Callable[[Factory], Factory]: ...
def register(factory: Any = None, /, *, kind: str | None = None, name: str | None = None) -> Any:
    """Add a class or function to the registry, as ``@register`` or ``@register(kind=..., name=...)``.

    >>> from monai.transforms import MapTransform
    >>> @register
    ... class Negated(MapTransform):
    ...     def __call__(self, data):
    ...         return {**data, **{key: -data[key] for key in self.key_iterator(data)}}

    Args:
        factory: what a config's ``_target_`` will call.
        kind: one of `KINDS`. A class that has ``forward`` is taken for a network, one that has ``attach`` for a
            handler and any other for a transform. A function must state its kind.
        name: defaults to the factory's own.
    """
    if factory is None:
        return functools.partial(register, kind=kind, name=name)
    if not callable(factory):
        raise InputError(f"register takes a class or function, not {factory!r}; pass kind= and name= by keyword")
    name = name or factory.__name__
    kind = _checked_kind(kind or _guess_kind(factory))
    # The same definition may run twice, in a notebook cell or a reloaded module.
    if name in _registered and _path(_registered[name].factory) != _path(factory):
        raise InputError(f"{_path(factory)} cannot take the name {name!r}: {_path(_registered[name].factory)} has it")
    _registered[name] = _Entry(kind, hide_from_bundles(factory))
    return factory


def get(name: str) -> Callable[..., Any]:
    """Return the registered component of this name, or else MONAI's transform, handler or network.

    >>> get("RandAffined").__module__, get("DenseNet121").__module__
    ('monai_ext.transforms.affine', 'monai.networks.nets.densenet')
    """
    return _find(name).factory


def kind_of(name: str) -> str:
    """Return which of `KINDS` the named component is.

    >>> kind_of("StatsHandler")
    'handler'
    """
    return _find(name).kind


def names(kind: str | None = None, *, include_monai: bool = False) -> list[str]:
    """List the registered names in order; with ``include_monai``, also those that fall through to MONAI.

    >>> "DenseNet121" in names("network"), "DenseNet121" in names("network", include_monai=True)
    (False, True)
    """
    _load_components()
    kinds = KINDS if kind is None else (_checked_kind(kind),)
    entries = {**_monai_components(), **_registered} if include_monai else _registered
    return sorted(name for name, entry in entries.items() if entry.kind in kinds)


def build(config: Any, *, trust: bool = True) -> Any:
    """Turn every mapping that has a ``_target_`` into an object, at any depth, and leave other values as they are.

    An item with ``_disabled_: true`` is dropped from its list, and is None elsewhere.

    >>> crop = build({"_target_": "CenterSpatialCropd", "keys": "image", "roi_size": 32})
    >>> crop(sample)["image"].shape
    torch.Size([1, 32, 32, 32])

    Args:
        config: data as read from YAML or JSON.
        trust: pass False for a config from someone else. Dotted targets are then refused, as are the components
            that write files, load code or download.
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
    _check_arguments(name, factory, arguments)
    arguments = build(arguments, trust=trust)
    try:
        return factory(**arguments)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"cannot build {name}: {' '.join(str(error).split())}") from error


def _target(name: Any, arguments: Mapping[str, Any], trust: bool) -> Callable[..., Any]:
    if not isinstance(name, str):
        raise InputError(f"_target_ must be a name, not {name!r}")
    if "." not in name:
        kind, factory = _find(name)
        if not trust and (reason := reason_to_distrust(kind, factory, arguments)):
            raise InputError(f"{name} {reason}; pass --trust if you trust this config")
        return factory
    if not trust:
        raise InputError(f"{name} is code from outside the registry; pass --trust if you trust this config")
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import {name}: {error}") from error


def _check_arguments(name: str, factory: Callable[..., Any], arguments: Mapping[str, Any]) -> None:
    try:
        parameters = inspect.signature(factory).parameters
    except (TypeError, ValueError):  # Some builtins have no signature; calling them reports a wrong argument.
        return
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    for argument, value in arguments.items():
        # Text would fail much later, or in silence: "false" is true.
        if _is_text(value) and argument in parameters and _takes_no_text(parameters[argument]):
            raise InputError(f"{name}: {argument} is given as text, {value!r}; write numbers, true or false, unquoted")
        if argument not in parameters and not takes_any:
            hint = _suggest(str(argument), parameters) or f"; it takes {', '.join(parameters) or 'none'}"
            raise InputError(f"{name} has no argument {argument!r}{hint}")


def _is_text(value: Any) -> bool:
    return any(map(_is_text, value)) if isinstance(value, list) else isinstance(value, str) and value[:1] != "$"


def _takes_no_text(parameter: inspect.Parameter) -> bool:
    words = set(re.findall(r"\w+", inspect.formatannotation(parameter.annotation)))
    numbers = {"bool", "int", "float"}
    return bool(words & numbers) and words <= numbers | {"None", "Sequence", "tuple", "list"}


def _find(name: str) -> _Entry:
    _load_components()
    if name in _registered:
        return _registered[name]
    entry = _monai_components().get(name)
    if entry is None:
        raise InputError(f"unknown component {name!r}{_suggest(name, names(include_monai=True))}")
    return _registered.get(entry.factory.__name__, entry)  # An alias, such as RandAffineD, follows its class.


def _suggest(wrong: str, known: Iterable[str]) -> str:
    by_folded = {name.casefold(): name for name in sorted(known, key=lambda name: _likeness(name, wrong))}
    close = [by_folded[match] for match in difflib.get_close_matches(wrong.casefold(), by_folded)]
    return f"; did you mean {', '.join(close)}?" if close else ""


def _likeness(name: str, other: str) -> float:
    return difflib.SequenceMatcher(None, name, other).ratio()


def _is_disabled(config: Any) -> bool:
    return isinstance(config, Mapping) and str(config.get("_disabled_")).lower() == "true"


def _checked_kind(kind: str) -> str:
    if kind not in KINDS:
        raise InputError(f"unknown kind {kind!r}; the kinds are {', '.join(KINDS)}")
    return kind


def _guess_kind(factory: Any) -> str:
    if not inspect.isclass(factory):
        raise InputError(f"{_path(factory)} is no class, so state its kind: register(kind=...)")
    return "network" if hasattr(factory, "forward") else "handler" if hasattr(factory, "attach") else "transform"


def _path(factory: Any) -> str:
    return f"{factory.__module__}.{getattr(factory, '__qualname__', factory)}"


@functools.cache
def _load_components() -> None:
    """Import our components, then other packages'. An entry point names a module that registers, or one class."""
    for module in _OWN_MODULES:
        import_module(module)
    for point in metadata.entry_points(group=ENTRY_POINT_GROUP):
        try:
            loaded = point.load()
        except InputError:
            raise
        except Exception as error:
            warnings.warn(f"skipping the entry point {point.name} = {point.value}: {error!r}", stacklevel=2)
            continue
        if not inspect.ismodule(loaded) and all(entry.factory is not loaded for entry in _registered.values()):
            register(loaded, name=point.name)


@functools.cache
def _monai_components() -> dict[str, _Entry]:
    def is_network(value: Any) -> bool:
        builds_one = inspect.isfunction(value) and not value.__name__.startswith(("get_", "drop_"))
        return builds_one or (inspect.isclass(value) and hasattr(value, "forward"))

    sources: dict[str, tuple[str, Callable[[Any], bool]]] = {
        "network": ("monai.networks.nets", is_network),
        "handler": ("monai.handlers", lambda value: hasattr(value, "attach")),
        "transform": ("monai.transforms", lambda value: inspect.isclass(value) and "__call__" in dir(value)),
    }
    return {
        name: _Entry(kind, value)
        for kind, (module, belongs) in sources.items()
        for name, value in vars(import_module(module)).items()
        if not name.startswith("_") and callable(value) and belongs(value)
    }
