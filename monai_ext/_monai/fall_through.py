"""Let monai_ext stand for MONAI, to any depth, so that only the import changes.

Where we have no file for a module of MONAI's, an import makes a mirror of it: an empty module that looks each name up
in MONAI's when asked. A file of ours that has the name of a MONAI module does the same through `monais_names`.
"""

import difflib
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from types import CodeType, FunctionType, ModuleType
from typing import Any

from monai_ext._monai.bundles import hide_from_bundles

_exported: dict[str, dict[str, Any]] = {}  # What each of our packages defines, by name.


def stand_for_monai(**own: str) -> Callable[[str], Any]:
    """Make MONAI's modules importable under monai_ext, and return the ``__getattr__`` of that package.

    ``own`` has the module of each of its own names, which is imported on first use.
    """
    sys.meta_path.append(_Mirrors())  # The last to be asked, so our own files come first.

    def __getattr__(name: str) -> Any:
        if name in own:
            return getattr(import_module(own[name]), name)
        if name in ("__all__", "__version__", "__revision_id__"):
            return getattr(import_module("monai"), name)
        # A miss must not load MONAI: tools probe modules for all sorts of names.
        if name.isidentifier() and not name.startswith("_") and find_spec(f"monai_ext.{name}"):
            return import_module(f"monai_ext.{name}")
        raise AttributeError(f"neither monai_ext nor monai has the subpackage {name!r}")

    return __getattr__


def fall_through(package: str) -> Callable[[str], Any]:
    """Add MONAI's public names to the package's ``__all__`` and ``dir()``, and return its ``__getattr__``.

    Both are worked out when asked for, since a package gains a name whenever one of its modules is first imported.
    """
    members, theirs, lookup = vars(sys.modules[package]), _monais(package), monais_names(package)
    own = _exported[package] = {name: members[name] for name in members.pop("__all__")}
    for name in own.keys() & vars(theirs):
        hide_from_bundles(own[name])

    def names() -> list[str]:
        return list(dict.fromkeys([*own, *_public(theirs)]))

    members["__dir__"] = names
    return lambda name: names() if name == "__all__" else lookup(name)


def monais_names(module: str) -> Callable[[str], Any]:
    """A module ``__getattr__`` that gives what MONAI's module of this name has, or our replacement for that."""
    theirs = _monais(module)

    def __getattr__(name: str) -> Any:
        if name == "__all__":
            return list(getattr(theirs, "__all__", _public(theirs)))
        if name.startswith("__") or not hasattr(theirs, name):
            close = [] if name.startswith("__") else difflib.get_close_matches(name, dir(sys.modules[module]))
            hint = f"; did you mean {', '.join(close)}?" if close else ""
            raise AttributeError(f"neither {module} nor {theirs.__name__} has the name {name!r}{hint}")
        return ours_for(getattr(theirs, name))

    return __getattr__


def ours_for(value: Any) -> Any:
    """Return what stands for a module, class or function of MONAI's. That is the value itself if nothing does."""
    if isinstance(value, ModuleType) and value.__name__.partition(".")[0] == "monai":
        return import_module(_our_name(value.__name__))
    if not isinstance(value, type | FunctionType) or not str(value.__module__).startswith("monai."):
        return value
    home, name = ".".join(value.__module__.split(".")[:2]), value.__name__
    ours = _exported.get(import_module(_our_name(home)).__name__, {}).get(name, value)
    # Some names have two meanings in one package of MONAI's. We replace the one that the package exports.
    return ours if getattr(sys.modules[home], name, value) is value else value


class _Mirrors(MetaPathFinder, Loader):
    def find_spec(self, fullname: str, path: Any, target: ModuleType | None = None) -> ModuleSpec | None:
        theirs = _monais_spec(fullname) if fullname.startswith("monai_ext.") else None
        return theirs and ModuleSpec(fullname, self, is_package=theirs.submodule_search_locations is not None)

    def exec_module(self, module: ModuleType) -> None:
        theirs = _monais(module.__name__)
        vars(module).update(
            __doc__=theirs.__doc__,
            __file__=__file__,  # MONAI's optional_import refuses a package that has none.
            __dir__=lambda: _public(theirs),
            __getattr__=monais_names(module.__name__),
        )

    def get_code(self, fullname: str) -> CodeType | None:
        """For ``python -m``, which then runs MONAI's program."""
        spec: Any = _monais_spec(fullname)
        return spec.loader.get_code(spec.name)


def _monais_spec(module: str) -> ModuleSpec | None:
    """Look in the folder of MONAI's parent package, since asking for the module itself would import MONAI."""
    name = _monais_name(module)
    package = name.rpartition(".")[0]
    if package != "monai" and package not in sys.modules:  # Under a package of ours alone, such as monai_ext.kernels.
        return None
    parent = find_spec(package)
    folders = parent.submodule_search_locations if parent else None
    return PathFinder.find_spec(name, folders) if folders else None


def _monais_name(module: str) -> str:
    return "monai" + module.removeprefix("monai_ext")


def _our_name(module: str) -> str:
    return "monai_ext" + module.removeprefix("monai")


def _monais(module: str) -> ModuleType:
    return import_module(_monais_name(module))


def _public(module: ModuleType) -> list[str]:
    return [name for name in vars(module) if not name.startswith("_")]
