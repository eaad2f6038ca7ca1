"""A digest of what some steps do: their classes and settings and, for a user's own, their code and what that reads.

It errs towards change, since a false alarm costs a recomputation and a missed one a wrong sample.
"""

import functools
import hashlib
import sys
import sysconfig
from collections.abc import Iterator
from importlib import metadata
from logging import Logger
from pathlib import PurePath
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np
import torch
from monai.data import ImageReader
from monai.transforms import Compose, Transform

from monai_ext.transforms.deferred.deferring import noted_while_running

_NOT_CODE = {"__dict__", "__weakref__", "__doc__", "__module__", "__slotnames__", "_abc_impl"}
_NOT_CODE |= {"__firstlineno__", "__static_attributes__"}
_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")})


def fingerprint(value: Any) -> str:
    """It is the same in every process and on every run."""
    return _Digests().of(value)


class _Digests:
    def __init__(self) -> None:
        self._known: dict[int, tuple[Any, str]] = {}  # The object is held, or another could take its id.

    def of(self, value: Any) -> str:
        if value is None or type(value) in (bool, int, float, complex, str):
            return ascii(value)
        if id(value) not in self._known:
            self._known[id(value)] = value, "a cycle"
            content = value if type(value) is bytes else ",".join(self._parts(value)).encode()
            self._known[id(value)] = value, hashlib.sha256(content).hexdigest()
        return self._known[id(value)][1]

    def _parts(self, value: Any) -> list[str]:
        if type(value) in (set, frozenset):
            return sorted(map(self.of, value))
        return [type(value).__name__, *map(self.of, _content(value))]


def _content(value: Any) -> Any:
    match value:
        case list() | tuple():
            return value
        case dict() | MappingProxyType():
            return value.items()
        case np.ndarray() if not value.dtype.hasobject:
            return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
        case torch.Tensor():
            plain = value.detach().as_subclass(torch.Tensor).cpu().contiguous()
            return str(plain.dtype), tuple(plain.shape), plain.reshape(-1).view(torch.uint8).numpy(), vars(value)
        case ModuleType():
            return value.__name__, _release(value.__name__)
        case np.ufunc():  # Those of NumPy 1 do not say what a pickle would hold.
            return value.__name__, np.__version__
        case PurePath():  # Python 3.13 pickles the pieces that it was joined from.
            return [str(value)]
        case Logger():
            return ()
        case type() | FunctionType() if release := _release(value.__module__):
            return value.__module__, value.__qualname__, release, _enclosed(value)
        case type():
            return value.__bases__, {name: item for name, item in vars(value).items() if name not in _NOT_CODE}
        case FunctionType():
            return value.__code__, value.__defaults__, value.__kwdefaults__, _enclosed(value), _globals_read(value)
        case CodeType():
            return value.co_code, value.co_consts, value.co_names
        case staticmethod() | classmethod():
            return [value.__func__]
        case property():
            return [value.fget]
    return _reduced(value)


def _reduced(value: Any) -> Any:
    """What a pickle would hold, as far as the object has one."""
    if isinstance(value, Transform | Compose | ImageReader):
        return type(value), {name: item for name, item in vars(value).items() if name not in _notes_of(type(value))}
    try:
        recipe = value.__reduce_ex__(4)
    except Exception:
        return type(value), getattr(value, "__dict__", None)
    return [recipe] if isinstance(recipe, str) else [*recipe[:3], *(list(items or ()) for items in recipe[3:5])]


def _notes_of(kind: type) -> set[str]:
    """The attributes in which MONAI's objects and ours note things down as they run."""
    if issubclass(kind, Compose):
        return {"R", *noted_while_running()}
    return {"filenames"} if issubclass(kind, ImageReader) else noted_while_running()


def _enclosed(function: Any) -> list[Any]:
    cells = function.__closure__ if isinstance(function, FunctionType) else None
    return [cell.cell_contents for cell in cells or () if not repr(cell).endswith("empty>")]


def _globals_read(function: FunctionType) -> dict[str, Any]:
    """With those that it reads from a module of the user's own, as in ``config.WINDOW``."""
    names = sorted(set(_names_in(function.__code__)))
    found = {name: function.__globals__[name] for name in names if name in function.__globals__}
    modules = [value for value in found.values() if isinstance(value, ModuleType) and not _release(value.__name__)]
    return found | {f"{m.__name__}.{name}": vars(m)[name] for m in modules for name in names if name in vars(m)}


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


@functools.cache
def _release(module: str | None) -> str | None:
    """The version of the library that has this module, or None for a user's own code."""
    name = (module or "").partition(".")[0]
    if name in ("monai", "monai_ext"):
        return metadata.version(name) if name == "monai_ext" else sys.modules[name].__version__
    package = sys.modules.get(name)
    if name != "__main__" and (
        name in sys.stdlib_module_names or str(getattr(package, "__file__", "")).startswith(_INSTALLED)
    ):
        return f"version {getattr(package, '__version__', None)}"
    return None
