"""Let a package of ours stand for MONAI's of the same name, submodules included, so that only the import changes."""

import difflib
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any


def fall_through(package: str) -> Callable[[str], Any]:
    """Add MONAI's public names to the package's ``__all__`` and ``dir()``, and return its ``__getattr__``."""
    members = vars(sys.modules[package])
    members["__all__"] += [name for name in _public(_monais(package)) if name not in members["__all__"]]
    members["__dir__"] = lambda: sorted(members["__all__"])
    sys.meta_path.append(_Submodules(package))  # The last to be asked, so our own files come first.
    return monais_names(package)


def monais_names(module: str) -> Callable[[str], Any]:
    """A module ``__getattr__`` that gives what MONAI's module of this name has, or our replacement for that."""
    ours, theirs = vars(sys.modules[".".join(module.split(".")[:2])]), _monais(module)

    def __getattr__(name: str) -> Any:
        if name.startswith("__") or not hasattr(theirs, name):
            close = difflib.get_close_matches(name, dir(sys.modules[module]))
            hint = f"; did you mean {', '.join(close)}?" if close else ""
            raise AttributeError(f"neither {module} nor {theirs.__name__} has the name {name!r}{hint}")
        value = getattr(theirs, name)
        is_replaced = callable(value) and callable(ours.get(name)) and name in ours["__all__"]
        return ours[name] if is_replaced else value

    return __getattr__


class _Submodules(MetaPathFinder, Loader):
    def __init__(self, package: str) -> None:
        self.prefix = f"{package}."

    def find_spec(self, fullname: str, path: Any, target: ModuleType | None = None) -> ModuleSpec | None:
        theirs = find_spec(_monais_name(fullname)) if fullname.startswith(self.prefix) else None
        return theirs and ModuleSpec(fullname, self, is_package=theirs.submodule_search_locations is not None)

    def exec_module(self, module: ModuleType) -> None:
        theirs = _monais(module.__name__)
        names = getattr(theirs, "__all__", _public(theirs))
        vars(module).update(__all__=list(names), __getattr__=monais_names(module.__name__))


def _monais_name(module: str) -> str:
    return "monai" + module.removeprefix("monai_ext")


def _monais(module: str) -> ModuleType:
    return import_module(_monais_name(module))


def _public(module: ModuleType) -> list[str]:
    return [name for name in vars(module) if not name.startswith("_")]
