"""A bundle's config as plain data. References are followed and constants folded, and only trust runs any code."""

import functools
import os
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from monai.bundle import ComponentLocator

from monai_ext import registry
from monai_ext.errors import InputError, one_line
from monai_ext.importers.bundles.entries import entry_at, with_absolute_references
from monai_ext.importers.bundles.expressions import Expression, Folding, NotConstantError, as_data, is_component
from monai_ext.importers.bundles.own_code import OwnCode
from monai_ext.io.documents import read_document
from monai_ext.models.weights import read_torch_file
from monai_ext.registry.signatures import parameters_of

_REFERENCE = re.compile(r"[@%]([\w#:]+)")
CALL = re.compile(r"^\$(@\w+)\(@evaluator\)")
_OTHER_FILE = re.compile(r"%(.+?\.(?:json|ya?ml))(?:(?:#|::)(.+))?")
_IMPORT = re.compile(r"\$\s*((?:import|from)\s.*)")
_ALIAS = re.compile(r"(D|Dict)$")
_MOST_VALUES = 100_000
_MARKS = ("_requires_", "_desc_", "_disabled_")
_WITHOUT_EFFECT = ("device", "sw_device", "progress", "lazy", "log_stats", *_MARKS)
_REBUILD_ARRAY = np.zeros(0).__reduce__()[0]
_ARRAYS: list[Any] = [np.ndarray, _REBUILD_ARRAY, (_REBUILD_ARRAY, "numpy.core.multiarray._reconstruct")]
_ARRAYS += [type(np.dtype(code)) for code in "bBhH"]
_HARMLESS_LINE = re.compile(
    r"\$(@evaluator\.run\(\)|@\w+\(@evaluator\)( if @\w+ else None)?|@\w+\.eval\(\)|(import|from)\s.*"
    r"|(monai\.utils\.set_determinism|print|setattr\(torch\.backends)[^@]*)"
)


class Step(NamedTuple):
    name: str
    keys: list[Any]
    """Empty for code that takes the whole dict."""
    written: Mapping[str, Any]
    """Its arguments, with their references not yet followed."""


class Document:
    def __init__(self, folder: Path, entries: Mapping[str, Any], *, trust: bool) -> None:
        self.folder, self.entries, self._values = folder, with_absolute_references(entries), 0
        imports = [found[1] for text in texts_in(entries) if (found := _IMPORT.fullmatch(text))]
        self.code = OwnCode(folder, imports) if trust else None
        self.notes: list[str] = []
        """What the user should know of the packed model."""
        self._functions: dict[str, Any] = {"os.path.exists": self._exists, "torch.load": functools.cache(self._loaded)}

    def component(self, value: Any, where: str) -> Mapping[str, Any]:
        """Follow references to a component, and leave its arguments as they are written."""
        component = self.followed(value, where)
        if not is_component(component):
            raise InputError(f"{where} should be a mapping with a _target_, not {component!r:.80}")
        self.check_lines(component.get("_requires_"))
        return component

    def components(self, value: Any, where: str) -> list[Mapping[str, Any]]:
        value = self.followed(value, where)
        if isinstance(value, list):
            return [component for item in value for component in self.components(item, where)]
        return [] if value is None else [self.component(value, where)]

    def is_disabled(self, component: Mapping[str, Any]) -> bool:
        return str(self.followed(component.get("_disabled_"), name_of(component))).strip().lower() == "true"

    def check_lines(self, lines: Any) -> None:
        """Refuse statements that the bundle runs for their effect, unless that is known to leave its results alone."""
        for line in as_list(lines):
            if not isinstance(line, str):
                if isinstance(line, list):
                    self.check_lines(line)
            elif reference := _REFERENCE.fullmatch(line):
                self.check_lines(self.entry(reference[1]))
            elif line.startswith("$"):
                called = [name_of(self.component(entry, line)) for entry in CALL.findall(line)]
                if not _HARMLESS_LINE.fullmatch(line) or called not in ([], ["CheckpointLoader"]):
                    raise InputError(f"it runs {line!r:.80}, which may change its results")

    def steps(self, value: Any, section: str) -> Iterator[Step]:
        """The dict transforms, with every Compose opened."""
        for step in self.components(value, section):
            if self.is_disabled(step):
                continue
            if (name := name_of(step)) == "Compose":
                self.check_arguments(step, ("transforms", "map_items"), {"unpack_items": [False]})
                if self.followed(step.get("lazy", False), "Compose.lazy") is not False:
                    raise InputError(f"its {section} is lazy, which resamples in another way than step by step")
                yield from self.steps(step.get("transforms"), section)
            elif "keys" in step:
                yield Step(name, as_list(self.whole(step["keys"], f"{name}.keys")), step)
            elif "." in name:
                yield Step(name, [], step)
            else:
                raise InputError(f"{name} in {section} has no keys, so pack cannot tell what it changes")

    def check_arguments(
        self, component: Mapping[str, Any], free: Collection[str], choices: Mapping[str, Collection[Any]]
    ) -> None:
        """Refuse any argument but those that are free to have any value, and those that have one of their choices."""
        name = name_of(component)
        for key, value in component.items():
            if key in ("_target_", *_WITHOUT_EFFECT, *free):
                continue
            if key not in choices or self.whole(value, f"{name}.{key}") not in choices[key]:
                raise InputError(f"{name} has {key}: {value!r:.80}, which pack cannot carry over")

    def whole(self, value: Any, where: str) -> Any:
        """Plain data."""
        value = self.followed(value, where)
        if isinstance(value, list):
            return [self.whole(item, where) for item in value]
        if not isinstance(value, Mapping):
            return as_data(value) if isinstance(value, np.ndarray | np.generic | torch.Tensor) else value
        if not is_component(value):
            return {key: self.whole(item, f"{where}.{key}") for key, item in value.items()}
        name = name_of(self.component(value, where))
        if self.is_disabled(value):
            return {"_target_": name, "_disabled_": True}
        left_out = _MARKS if "." in name else _WITHOUT_EFFECT
        whole = {key: self.whole(item, f"{where}.{key}") for key, item in value.items() if key not in left_out}
        return whole | _flags_in_quotes(name, whole) | {"_target_": name}

    def followed(self, value: Any, where: str) -> Any:
        self._values += 1
        while isinstance(value, str) and value.startswith(("$", "@", "%")) and self._values <= _MOST_VALUES:
            self._values += 1
            if value.startswith("$"):
                return self._value_of(value, where)
            value = (
                self._from_file(*other.groups()) if (other := _OTHER_FILE.fullmatch(value)) else self.entry(value[1:])
            )
        if self._values > _MOST_VALUES:
            raise InputError(f"the references in {where} have no end")
        return value

    def entry(self, path: str) -> Any:
        return entry_at(self.entries, path)

    def inside(self, path: Any) -> Path | None:
        """The path, if it is in the bundle's folder. A bundle is run from there."""
        root = Path(os.path.abspath(self.folder))
        whole = Path(os.path.normpath(root / str(path)))
        return self.folder / whole.relative_to(root) if whole.is_relative_to(root) else None

    def folding(self, expression: Expression, where: str, local: Mapping[str, Any], **functions: Any) -> Folding:
        def value_of(name: str) -> Any:
            if name in expression.references:
                return self._operand(f"@{expression.references[name]}", where)
            if name not in local:
                raise NotConstantError
            return local[name]

        return Folding(value_of, self._functions | functions)

    def _value_of(self, text: str, where: str) -> Any:
        try:
            expression = Expression(text)
            try:
                return self.folding(expression, where, {}).value(expression.tree)
            except NotConstantError:
                if self.code is None:
                    raise InputError(
                        f"{where} is {text!r:.200}, which pack does not evaluate; pass --trust if you trust this bundle"
                    ) from None
            values = {name: self._operand(f"@{path}", where) for name, path in expression.references.items()}
            try:
                return self.code.evaluated(expression, values)
            except InputError as error:
                raise InputError(f"{where} is {text!r:.200}: {error}") from error
        except (InputError, RecursionError):
            raise
        except Exception as error:
            raise InputError(f"{where} is {text!r:.200}: {type(error).__name__}: {one_line(error)}") from error

    def _operand(self, value: Any, where: str) -> Any:
        """As `whole`, but components stay as they are written, and arrays stay arrays."""
        value = self.followed(value, where)
        if isinstance(value, list):
            return [self._operand(item, where) for item in value]
        if isinstance(value, Mapping) and not is_component(value):
            return {key: self._operand(item, where) for key, item in value.items()}
        return value

    def _from_file(self, name: str, path: str | None) -> Any:
        files = [file for place in (name, f"configs/{name}") if (file := self.inside(place)) and file.is_file()]
        if not files:
            raise InputError(f"it takes an entry from {name}, which is not in its folder")
        entries = with_absolute_references(read_document(files[0]))
        return entry_at(entries, path) if path else entries

    def _exists(self, path: str) -> bool:
        if not (file := self.inside(path)):
            raise NotConstantError
        return file.exists()

    def _loaded(self, path: str) -> Any:
        """By torch's safe loader, onto the CPU. It rebuilds NumPy's arrays only under trust."""
        if not (file := self.inside(path)):
            raise NotConstantError
        if not file.is_file():
            raise InputError(f"it loads {file}, which does not exist")
        try:
            with torch.serialization.safe_globals(_ARRAYS if self.code else []):
                return read_torch_file(file)
        except InputError:
            raise NotConstantError from None


def name_of(component: Mapping[str, Any]) -> str:
    """The registry's name for a component of MONAI's, or else a dotted path."""
    target = str(component["_target_"])
    packages = ("transforms", "networks.nets", "inferers", "engines", "data", "handlers")
    if target.startswith(tuple(f"monai.{package}." for package in packages)):
        target = target.rpartition(".")[2]
    if "." in target:
        return target
    return _in_apps(target) or (_ALIAS.sub("d", target) if "keys" in component else target)


@functools.cache
def _in_apps(name: str) -> str | None:
    """MONAI finds a short name in any of its modules. Its engines, datasets and the registry's names stay short."""
    if name in registry.names(include_monai=True) or name.endswith(("Evaluator", "Dataset", "DataLoader", "Reader")):
        return None
    modules = as_list(ComponentLocator().get_component_module_name(name) or [])
    return next((f"{module}.{name}" for module in modules if module.startswith("monai.")), None)


def _flags_in_quotes(name: str, arguments: Mapping[str, Any]) -> dict[str, bool]:
    """MONAI takes "True" for true. It takes "False" for true as well, so that is left for the registry to refuse."""
    quoted = [key for key, value in arguments.items() if value in ("True", "true")] if "." not in name else []
    parameters = parameters_of(registry.get(name)) if quoted else {}
    return {key: True for key in quoted if key in parameters and isinstance(parameters[key].default, bool)}


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    for item in value.values() if isinstance(value, Mapping) else value if isinstance(value, list) else ():
        yield from texts_in(item)


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
