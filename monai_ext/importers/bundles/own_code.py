"""Under ``--trust``: running a bundle's expressions, and gathering the Python files that its model needs."""

import ast
import os
import pkgutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from monai_ext.errors import InputError, one_line
from monai_ext.importers.bundles.expressions import Expression, NotConstantError, as_data, is_component
from monai_ext.registry.stored_code import add_package

_EXPRESSIONS = "packed_expressions"
_ALWAYS_IMPORTED = ("import monai", "import torch", "import numpy", "import numpy as np")


class _Unbuilt:
    """Stands for a component, which an expression may move about but not use."""

    def __init__(self, component: Mapping[str, Any]) -> None:
        self.component = component

    def __getattr__(self, name: str) -> Any:
        raise InputError(f"it uses {name} of {self.component['_target_']}, and pack can store only that one's config")


class OwnCode:
    def __init__(self, folder: Path, imports: Iterable[str]) -> None:
        self._folder, self._imports = folder, [*_ALWAYS_IMPORTED, *imports]
        self._functions: dict[str, str] = {}
        """By its body, the name of each function that returns an expression's value in the packed model."""

    def evaluated(self, expression: Expression, values: Mapping[str, Any]) -> Any:
        """The value as data or, if it is a function or another object, a component that makes it again."""
        source = f"{self._imports_of(expression)}def value({', '.join(values)}):\n    return ({expression.source})\n"
        function = self._resolved(f"{_EXPRESSIONS}.value", source)
        value = function(*map(_hidden, values.values()))
        try:
            return as_data(_shown(value))
        except NotConstantError:
            if "_target_" in str(data := as_data(values)):
                raise InputError("it makes an object from other components or arrays, which cannot be stored") from None
        body = self._imports_of(expression) + "".join(f"{name} = {item!r}\n" for name, item in data.items())
        if os.path.abspath(self._folder) in body:
            raise InputError("it would keep the bundle's path, which the model cannot rely on")
        name = self._functions.setdefault(f"{body}return ({expression.source})", f"value_{len(self._functions)}")
        return {"_target_": f"{_EXPRESSIONS}.{name}"}

    def resolved(self, target: str) -> Any:
        try:
            return self._resolved(target, self._module()) if self._is_own(target) else pkgutil.resolve_name(target)
        except Exception as error:
            raise InputError(f"cannot import {target}: {one_line(error)}") from error

    def stored(self, config: dict[str, Any]) -> dict[str, Any]:
        """The config, with its targets in the bundle's files moved to a package that has all that they import."""
        components = [component for component in _components(config) if self._is_own(component["_target_"])]
        if components:
            package = add_package(self._files([component["_target_"] for component in components], self._module()))
            for component in components:
                component["_target_"] = f"{package}.{component['_target_']}"
        return config

    def _module(self) -> str:
        lines = {name: body.replace("\n", "\n    ") for body, name in self._functions.items()}
        return "\n\n".join(f"def {name}():\n    {body}\n" for name, body in lines.items())

    def _resolved(self, target: str, expressions: str) -> Any:
        return pkgutil.resolve_name(f"{add_package(self._files([target], expressions))}.{target}")

    def _imports_of(self, expression: Expression) -> str:
        """Only those that it uses, since a bundle's training may need packages that its model does not."""
        used, lines = {node.id for node in ast.walk(expression.tree) if isinstance(node, ast.Name)}, []
        for line in dict.fromkeys(self._imports):
            for statement in ast.parse(line).body[:1]:
                names = [alias.asname or alias.name.partition(".")[0] for alias in getattr(statement, "names", ())]
                if used.intersection(names):
                    lines.append(f"{ast.unparse(statement)}\n")
        return "".join(lines)

    def _is_own(self, target: str) -> bool:
        return "." in target and (target.startswith(f"{_EXPRESSIONS}.") or any(self._files_on(target)))

    def _files_on(self, name: str) -> Iterator[str]:
        """The bundle's files that importing a dotted name runs."""
        parts = name.split(".")
        for count in range(1, len(parts) + 1) if all(map(str.isidentifier, parts)) else ():
            stem = "/".join(parts[:count])
            yield from (file for file in (f"{stem}/__init__.py", f"{stem}.py") if (self._folder / file).is_file())

    def _files(self, names: list[str], expressions: str) -> dict[str, bytes]:
        """The other scripts stay behind: those that prepare data may name paths and patients."""
        files = {}
        if any(name.startswith(f"{_EXPRESSIONS}.") for name in names):
            files[f"{_EXPRESSIONS}.py"] = expressions.encode()
            names = [*names, *_imported_by(f"{_EXPRESSIONS}.py", expressions.encode())]
        waiting = list(names)
        while waiting:
            for file in self._files_on(waiting.pop()):
                if file not in files:
                    files[file] = (self._folder / file).read_bytes()
                    waiting += _imported_by(file, files[file])
        return files


def _imported_by(file: str, source: bytes) -> Iterator[str]:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError) as error:
        raise InputError(f"its {file} is not valid Python: {one_line(error)}") from error
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = [*(file.split("/")[: -node.level] if node.level else ()), *filter(None, [node.module])]
            yield from (".".join(module if alias.name == "*" else [*module, alias.name]) for alias in node.names)


def _components(value: Any) -> Iterator[dict[str, Any]]:
    if is_component(value):
        yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _components(item)


def _hidden(value: Any) -> Any:
    if isinstance(value, Mapping):
        return _Unbuilt(value) if is_component(value) else {key: _hidden(item) for key, item in value.items()}
    return [_hidden(item) for item in value] if isinstance(value, list) else value


def _shown(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _shown(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_shown(item) for item in value]
    return value.component if isinstance(value, _Unbuilt) else value
