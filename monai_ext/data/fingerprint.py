"""A digest of what some objects do: their classes and settings and, for a user's own, their code and what that reads.

It errs towards change, since a false alarm costs a recomputation and a missed one a wrong result.
"""

import hashlib
import os
import sys
from collections import deque
from collections.abc import Callable, Mapping
from logging import Logger
from pathlib import Path, PurePath
from types import CellType, CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np
import torch
from monai.data import ImageReader
from monai.transforms import Compose, Transform

from monai_ext.data._cache.bytecode import LibraryName, Reads
from monai_ext.data._cache.libraries import environment, files_digest, library
from monai_ext.io.identity import content_of
from monai_ext.transforms.deferred.deferring import noted_while_running

_NOT_CODE = (
    *("__dict__", "__weakref__", "__doc__", "__module__", "__slotnames__", "_abc_impl", "__annotat", "__signature__"),
    *("__firstlineno__", "__static_attributes__", "__pydantic_"),
)
_DYNAMIC_IMPORTS = {"import_module", "__import__", "locate", "optional_import"}


def fingerprint(value: Any) -> str:
    """The digest is the same in every process, until the value, a file that it names, or a library changes."""
    found = Inspection(value)
    files = [(name, content_of(Path(name))) for name in found.paths() if os.path.isfile(name)]
    return _hashed(ascii([found.digest, files]).encode())


class Inspection:
    """One walk over all that a value reaches. ``digest`` leaves out the content of the files that it names."""

    def __init__(self, value: Any) -> None:
        self.seen: dict[int, tuple[Any, str]] = {}  # The object is held, or another could take its id.
        self.functions: dict[FunctionType, Reads] = {}  # The user's own.
        self._texts: set[str] = set()
        self._unread: deque[FunctionType] = deque()  # A queue, since a chain of calls can be too long for recursion.
        self._root, self._reached = self._of(value), set[str]()
        while self._unread:
            function = self._unread.popleft()
            reads = self.functions[function] = Reads(function)
            searched = _public(function.__globals__) if reads.names & {"globals", "eval", "exec"} else None
            self._reached.add(self._of((function, tuple(reads.values), searched)))

    @property
    def digest(self) -> str:
        return _hashed(ascii([environment(), self._root, sorted(self._reached), self._looked_up()]).encode())

    def paths(self) -> list[str]:
        """The strings and paths that name a file or a folder, if there is any code of a user's that could open it."""
        names = (os.path.expanduser(text) for text in self._texts if self.functions and text.strip("./\\~"))
        return sorted(filter(os.path.exists, names))

    def _looked_up(self) -> list[Any]:
        """Where code looks up an environment variable or a module by name, any string that it holds may be the name."""
        names, found = set().union(*(reads.names for reads in self.functions.values())), list[Any]()
        if names & {"environ", "getenv"}:
            found += sorted(item for item in os.environ.items() if item[0] in self._texts)
        if names & _DYNAMIC_IMPORTS:
            packages = sorted({text.partition(".")[0] for text in self._texts})
            found += [library(name) or files_digest(name, "*.py") for name in packages if name.isidentifier()]
        return found

    def _of(self, value: Any) -> str:
        if type(value) is str:
            self._texts.add(value)
        if value is None or type(value) in (bool, int, float, complex, str):
            return ascii(value)
        if id(value) not in self.seen:
            self.seen[id(value)] = value, "a cycle"
            self.seen[id(value)] = value, _hashed(value if type(value) is bytes else self._text(value).encode())
        return self.seen[id(value)][1]

    def _text(self, value: Any) -> str:
        if type(value) in (set, frozenset):
            return ",".join(["set", *sorted(map(self._of, value))])
        if type(value) is FunctionType and not library(value.__globals__.get("__name__")):
            self._unread.append(value)
        return ",".join([type(value).__name__, *map(self._of, _content(value))])


def array_digest(value: np.ndarray | torch.Tensor) -> str:
    if isinstance(value, torch.Tensor):
        if value.is_meta or torch.nn.parameter.is_lazy(value):
            return f"{value.dtype} without values"
        plain = value.detach().as_subclass(torch.Tensor).to_dense().cpu().contiguous()
        return f"{plain.dtype} {tuple(plain.shape)} {_hashed(plain.reshape(-1).view(torch.uint8).numpy())}"
    return f"{value.dtype} {value.shape} {_hashed(value.tobytes())}"


def _content(value: Any) -> Any:
    match value:
        case LibraryName():
            return _label(value.dotted), _label(library(value.dotted))
        case list() | tuple() if type(value) in (list, tuple):
            return value
        case dict() | MappingProxyType() if type(value) in (dict, MappingProxyType):
            return _flat(value)
        case np.ndarray() if not value.dtype.hasobject:
            return array_digest(value), getattr(value, "mask", None)
        case torch.Tensor():
            return array_digest(value), vars(value)
        case ModuleType():
            return [LibraryName(value.__name__)] if library(value.__name__) else [_public(vars(value))]
        case np.ufunc():  # NumPy 1's ufuncs have no usable `__reduce_ex__`.
            return [_label(value.__name__)]
        case PurePath():  # Python 3.13 pickles the pieces that it was joined from.
            return [str(value)]
        case Logger():
            return ()
        case type() if library(value.__module__):
            return [LibraryName(f"{value.__module__}.{value.__qualname__}")]
        case type():
            own = _flat(vars(value), lambda name: name == "__pydantic_fields__" or not name.startswith(_NOT_CODE))
            return _label(value.__qualname__), type(value), value.__bases__, own, _compiled(value.__module__)
        case FunctionType():  # A decorator may have given it another's name, so its globals say where it is from.
            module = value.__globals__.get("__name__", "")
            if library(module):
                return LibraryName(f"{module}.{value.__qualname__}"), value.__closure__
            own = value.__code__, value.__defaults__, value.__kwdefaults__, value.__closure__, _flat(vars(value))
            return _label(module.replace("__mp_main__", "__main__")), *own
        case CellType():
            return () if repr(value).endswith("empty>") else [value.cell_contents]
        case CodeType():
            names = value.co_names, value.co_varnames, value.co_argcount, value.co_kwonlyargcount
            return value.co_code, value.co_consts, _label(names), getattr(value, "co_exceptiontable", None)
        case staticmethod() | classmethod():
            return [value.__func__]
        case property():
            return value.fget, value.fset
    return _reduced(value)


def _reduced(value: Any) -> Any:
    """What a pickle would hold, as far as the object has one."""
    if isinstance(value, Transform | Compose | ImageReader):
        notes = _notes_of(type(value))
        return type(value), _flat(vars(value), lambda name: name not in notes)
    if type(value).__module__.startswith("numba.") and hasattr(value, "__wrapped__"):  # Its pickle has a random ID.
        return type(value), value.__wrapped__
    try:
        recipe = value.__reduce_ex__(4)
    except Exception:
        return type(value), getattr(value, "__dict__", None)
    if isinstance(recipe, str):  # It is pickled by name, as compiled functions and those in `lru_cache` are.
        module = getattr(value, "__module__", None) or ""
        origin = LibraryName(f"{module}.{recipe}") if library(module) else (_label(recipe), _compiled(module))
        return origin, getattr(value, "__wrapped__", None)
    return [*recipe[:3], *(tuple(items or ()) for items in recipe[3:5])]


def _notes_of(kind: type) -> set[str]:
    """The attributes that MONAI's objects and ours set while they run, which are not settings."""
    if issubclass(kind, Compose):
        return {"R", *noted_while_running()}
    return {"filenames"} if issubclass(kind, ImageReader) else noted_while_running()


def _public(namespace: dict[str, Any]) -> tuple[Any, ...]:
    return _flat(dict(sorted(namespace.items())), lambda name: not name.startswith("__") or name == "__getattr__")


def _flat(mapping: Mapping[Any, Any], counts: Callable[[Any], bool] = lambda _: True) -> tuple[Any, ...]:
    return tuple(part for item in list(mapping.items()) if counts(item[0]) for part in item)


def _compiled(module: str) -> bytes | None:
    """The digest of a user's extension module, which has no bytecode to read."""
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return _label(content_of(Path(file))) if file.endswith((".so", ".pyd")) else None


def _label(name: Any) -> bytes:
    """As bytes, a name from the code is not mistaken for a file's."""
    return ascii(name).encode()


def _hashed(content: Any) -> str:
    return hashlib.sha256(content).hexdigest()
