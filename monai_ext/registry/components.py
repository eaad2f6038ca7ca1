"""The table of components: ours, other packages' and MONAI's."""

import functools
import inspect
import warnings
from collections.abc import Callable
from importlib import import_module, metadata
from typing import Any, NamedTuple, TypeVar, overload

from monai_ext._monai.bundles import hide_from_bundles
from monai_ext._monai.fall_through import ours_for
from monai_ext.checks import one_of, suggest
from monai_ext.errors import InputError, one_line
from monai_ext.registry.signatures import package_of

KINDS = ("transform", "handler", "network")  # Programs may unpack these three.
EVERY_KIND = (*KINDS, "inferer", "task")
ENTRY_POINT_GROUP = "monai_ext.components"


Factory = TypeVar("Factory", bound=Callable[..., Any])


class _Component(NamedTuple):
    kind: str
    factory: Callable[..., Any]


class _Trouble(NamedTuple):
    """One broken package must not stop the jobs that do not use it, so its faults wait here."""

    skipped: list[str]
    contested: dict[str, str]


class _NameTaken(InputError):
    name: str


_registered: dict[str, _Component] = {}
_factories: list[Any] = []
_own_modules: list[str] = []
_task_modules: dict[str, str] = {}


def register_on_demand(*modules: str, **tasks: str) -> None:
    """Note modules that register components as they are imported, which they are when a name is first looked up.

    A task's module is slow to import, so that waits until the task itself is.
    """
    _own_modules.extend(modules)
    _task_modules.update(tasks)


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
        kind: one of `KINDS`, ``inferer`` or ``task``. A class that has ``forward`` is taken for a network, one that has
            ``attach`` for a handler and any other for a transform. Any other kind, and a function's, must be stated.
        name: defaults to the factory's own.
    """
    if factory is None:
        return functools.partial(register, kind=kind, name=name)
    if not callable(factory):
        raise InputError(f"register takes a class or function, not {factory!r}; pass kind= and name= by keyword")
    name = name or factory.__name__
    kind = one_of("kind", kind or _guess_kind(factory), EVERY_KIND)
    _factories.append(factory)
    # The same definition may run twice, in a notebook cell or a reloaded module.
    if name in _registered and _path(holder := _registered[name].factory) != _path(factory):
        if _is_drop_in(factory):
            return hide_from_bundles(factory)
        if not _is_drop_in(holder):
            error = _NameTaken(f"{_path(factory)} cannot take the name {name!r}: {_path(holder)} has it")
            error.name = name
            raise error
    _registered[name] = _Component(kind, hide_from_bundles(factory))
    return factory


def get(name: str) -> Callable[..., Any]:
    """Return the registered component of this name, or else MONAI's transform, handler, network or inferer.

    >>> [get(name).__module__.partition(".")[0] for name in ("RandAffined", "DenseNet121")]
    ['monai_ext', 'monai']
    """
    return find(name).factory


def kind_of(name: str) -> str:
    """Return which of `KINDS` the named component is, or ``inferer`` or ``task``.

    >>> kind_of("StatsHandler")
    'handler'
    """
    return find(name).kind


def names(kind: str | None = None, *, include_monai: bool = False) -> list[str]:
    """List the registered names in order; with ``include_monai``, also those that fall through to MONAI.

    >>> "DenseNet121" in names("network"), "DenseNet121" in names("network", include_monai=True)
    (False, True)
    """
    _load_components()
    kinds = EVERY_KIND if kind is None else (one_of("kind", kind, EVERY_KIND),)
    for module in _task_modules.values() if "task" in kinds else ():
        import_module(module)
    components = {**_monai_components(), **_registered} if include_monai else _registered
    return sorted(name for name, component in components.items() if component.kind in kinds)


def is_registered(factory: Any) -> bool:
    """Ours count even where a user's class has taken their name."""
    return any(known is factory for known in _factories)


def has(name: str, kind: str) -> bool:
    return (kind == "task" and name in _task_modules) or name in names(kind)


def find(name: str) -> _Component:
    trouble = _load_components()
    if name in _task_modules:
        import_module(_task_modules[name])
    if name not in _registered:
        component = _monai_components().get(name)
        if component is None:
            hint = suggest(name, names(include_monai=True)) or "; if another package supplies it, install that package"
            skipped = f" (entry points that failed to load: {', '.join(trouble.skipped)})" if trouble.skipped else ""
            raise InputError(f"unknown component {name!r}{hint}{skipped}")
        if component.factory.__name__ not in _registered:
            return component._replace(factory=ours_for(component.factory))
        name = component.factory.__name__  # An alias, such as RandAffineD, follows its class.
    if name in trouble.contested:
        raise InputError(f"{trouble.contested[name]}; rename one, uninstall one, or give a dotted _target_")
    component = _registered[name]
    # Installing a package would otherwise change, in silence, what a stored model does.
    if package_of(component.factory) not in ("monai", "monai_ext") and name in _monai_components():
        warnings.warn(f"{name} is {_path(component.factory)} here, in place of MONAI's {name}", stacklevel=1)
    return component


def _is_drop_in(factory: Any) -> bool:
    """These give way to a user's class, as MONAI's do. Otherwise each new one could break a package that works."""
    bases = getattr(factory, "__mro__", ())[1:]
    return package_of(factory) == "monai_ext" and any(base.__name__ == factory.__name__ for base in bases)


def _guess_kind(factory: Any) -> str:
    if not inspect.isclass(factory):
        raise InputError(f"{_path(factory)} is no class, so state its kind: register(kind=...)")
    return "network" if hasattr(factory, "forward") else "handler" if hasattr(factory, "attach") else "transform"


def _path(factory: Any) -> str:
    return f"{factory.__module__}.{getattr(factory, '__qualname__', factory)}"


@functools.cache
def _load_components() -> _Trouble:
    """Import our components, then other packages'. An entry point names a module that registers, or one class."""
    for module in _own_modules:
        import_module(module)
    trouble = _Trouble([], {})
    for point in metadata.entry_points(group=ENTRY_POINT_GROUP):
        try:
            loaded = point.load()
            if not inspect.ismodule(loaded) and all(
                component.factory is not loaded for component in _registered.values()
            ):
                register(loaded, name=point.name)
        except Exception as error:
            reason = f"{type(error).__name__}: {one_line(error)}"
            if isinstance(error, _NameTaken):
                reason = trouble.contested[error.name] = str(error)
            trouble.skipped.append(point.name)
            warnings.warn(f"skipping the entry point {point.name} = {point.value}: {reason}", stacklevel=1)
    return trouble


@functools.cache
def _monai_components() -> dict[str, _Component]:
    def is_network(value: Any) -> bool:
        builds_one = inspect.isfunction(value) and not value.__name__.startswith(("get_", "drop_"))
        return builds_one or (inspect.isclass(value) and hasattr(value, "forward"))

    sources: dict[str, tuple[str, Callable[[Any], bool]]] = {
        "network": ("monai.networks.nets", is_network),
        "inferer": ("monai.inferers", lambda value: value.__name__.endswith("Inferer")),
        "handler": ("monai.handlers", lambda value: hasattr(value, "attach")),
        "transform": ("monai.transforms", lambda value: inspect.isclass(value) and "__call__" in dir(value)),
    }
    return {
        name: _Component(kind, value)
        for kind, (module, belongs) in sources.items()
        for name, value in vars(import_module(module)).items()
        if not name.startswith("_") and callable(value) and belongs(value)
    }
