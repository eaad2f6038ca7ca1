"""Python files that travel with a model, as a package in memory that is named after their content.

Most bundles call their package ``scripts``. Here each lies inside its own ``bundle_<digest>``, so that several can be
open at once, and neither ``sys.path`` nor any other module's ``import scripts`` changes.
"""

import builtins
import hashlib
import io
import linecache
import re
import sys
import zipfile
from collections.abc import Mapping, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any

from monai_ext.errors import InputError

ARCHIVE = "code.zip"
PACKAGE = re.compile(r"\bbundle_[0-9a-f]{16}(?=\.)")

_packages: dict[str, dict[str, bytes]] = {}


def add_package(files: Mapping[str, bytes]) -> str:
    """Make files importable, by their paths such as ``scripts/net.py``, and return the package. Nothing runs yet."""
    ordered = dict(sorted(files.items()))
    name = "bundle_" + hashlib.sha256(ascii(ordered).encode()).hexdigest()[:16]
    _packages[name] = ordered
    if _IMPORTER not in sys.meta_path:
        sys.meta_path.insert(0, _IMPORTER)
    return name


def add_archive(folder: Path, config: object) -> None:
    """Add a model folder's code, if its config names any."""
    path = folder / ARCHIVE
    if not (wanted := set(PACKAGE.findall(str(config)))):
        return
    if not path.is_file():
        raise InputError(f"{path} is missing; it holds the code that the model's config names")
    try:
        with zipfile.ZipFile(path) as archive:
            name = add_package({file: archive.read(file) for file in archive.namelist()})
    except zipfile.BadZipFile as error:
        raise InputError(f"{path} is damaged: {error}") from error
    if wanted != {name}:
        raise InputError(f"{path} is not the code that the model was packed with; pack the bundle again")


def archive_of(config: object) -> dict[str, bytes]:
    """The file for a model folder with this config, or none. The same code gives the same bytes."""
    names = set(PACKAGE.findall(str(config))) & _packages.keys()
    if not names:
        return {}
    if len(names) > 1:
        raise InputError("the config names the code of several bundles, and a model folder holds that of one")
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for file, source in _packages[names.pop()].items():
            archive.writestr(zipfile.ZipInfo(file), source)
    return {ARCHIVE: content.getvalue()}


class _Importer(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        package, *parts = name.split(".")
        files, stem = _packages.get(package, ()), "/".join(parts)
        is_package = any(not parts or file.startswith(f"{stem}/") for file in files)
        file = f"{stem}/__init__.py" if is_package else f"{stem}.py"
        if not is_package and file not in files:
            return None
        return ModuleSpec(name, self, loader_state=file, is_package=is_package)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        package, file = module.__name__.partition(".")[0], module.__spec__.loader_state
        own = {path.partition("/")[0].removesuffix(".py") for path in _packages[package]}

        def import_own_first(
            name: str, scope: Any = None, local: Any = None, fromlist: Any = (), level: int = 0
        ) -> Any:
            top = name.partition(".")[0]
            if level or top not in own:
                return builtins.__import__(name, scope, local, fromlist, level)
            found = builtins.__import__(f"{package}.{name}", scope, local, fromlist)
            return found if fromlist else sys.modules[f"{package}.{top}"]

        source, place = decode_source(_packages[package].get(file, b"")), f"{package}/{ARCHIVE}/{file}"
        linecache.cache[place] = (len(source), None, source.splitlines(keepends=True), place)  # For tracebacks.
        vars(module).update(__file__=place, __builtins__=vars(builtins) | {"__import__": import_own_first})
        exec(compile(source, place, "exec", dont_inherit=True), vars(module))


_IMPORTER = _Importer()
