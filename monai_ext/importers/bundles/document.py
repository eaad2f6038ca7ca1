"""A bundle's config as plain data. References are followed, and no code is run."""

import ast
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from monai_ext.errors import InputError

_REFERENCE = re.compile(r"\$?[@%]([\w#:]+)(\.to\(@\w+\))?")
_LENGTH = re.compile(r"\$len\((@[\w#:]+)\)")
_CHOICE = re.compile(r"\$(.{1,200}?) if (@[\w#:]+) else (.{1,200})")
_DTYPE = re.compile(r"\$(?:torch|numpy|np)\.((?:float|u?int)\d+)")
_ALIAS = re.compile(r"(D|Dict)$")
_MOST_VALUES = 100_000
_WITHOUT_EFFECT = ("device", "sw_device", "progress", "_requires_", "_desc_", "_disabled_", "lazy", "log_stats")


class Step(NamedTuple):
    name: str
    keys: list[Any]
    written: Mapping[str, Any]
    """Its arguments, with their references not yet followed."""


class Document:
    def __init__(self, entries: Mapping[str, Any]) -> None:
        self.entries, self._values = entries, 0

    def component(self, value: Any, where: str) -> Mapping[str, Any]:
        """Follow references to a component, and leave its arguments as they are written."""
        component = self.followed(value, where)
        if not isinstance(component, Mapping) or "_target_" not in component:
            raise InputError(f"{where} should be a mapping with a _target_, not {component!r:.80}")
        return component

    def components(self, value: Any, where: str) -> list[Mapping[str, Any]]:
        value = self.followed(value, where)
        if isinstance(value, list):
            return [component for item in value for component in self.components(item, where)]
        return [] if value is None else [self.component(value, where)]

    def is_disabled(self, component: Mapping[str, Any]) -> bool:
        return str(self.followed(component.get("_disabled_"), name_of(component))).strip().lower() == "true"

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
            elif "keys" not in step:
                raise InputError(f"{name} in {section} has no keys, so pack cannot tell what it changes")
            else:
                yield Step(name, as_list(self.whole(step["keys"], f"{name}.keys")), step)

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
            return value
        whole = {key: self.whole(item, f"{where}.{key}") for key, item in value.items() if key not in _WITHOUT_EFFECT}
        if "_target_" in whole:
            return whole | {"_target_": name_of(whole)} | ({"_disabled_": True} if self.is_disabled(value) else {})
        return whole

    def followed(self, value: Any, where: str) -> Any:
        self._values += 1
        while isinstance(value, str) and value.startswith(("$", "@", "%")) and self._values <= _MOST_VALUES:
            self._values += 1
            if reference := _REFERENCE.fullmatch(value):
                value = self.entry(reference[1])
                continue
            try:
                return self._constant(value, where)
            except (ValueError, SyntaxError, TypeError) as error:
                if isinstance(error, InputError):
                    raise
                raise InputError(f"{where} is {value!r}, which pack does not evaluate") from None
        if self._values > _MOST_VALUES:
            raise InputError(f"the references in {where} have no end")
        return value

    def entry(self, path: str) -> Any:
        value: Any = self.entries
        try:
            for part in re.split("#|::", path):
                value = value[int(part) if isinstance(value, list) else part]
        except (LookupError, ValueError, TypeError):
            raise InputError(f"it has no {path}") from None
        return value

    def _constant(self, expression: str, where: str) -> Any:
        """A literal, a choice of two literals, the length of an entry or the name of a dtype."""
        if dtype := _DTYPE.fullmatch(expression):
            return dtype[1]
        if length := _LENGTH.fullmatch(expression):
            return len(self.followed(length[1], where))
        if choice := _CHOICE.fullmatch(expression):
            expression = "$" + choice[1 if self.followed(choice[2], where) else 3]
        value = ast.literal_eval(expression[1:] if expression.startswith("$") else "")
        return list(value) if isinstance(value, tuple) else value


def name_of(component: Mapping[str, Any]) -> str:
    """A dotted path into MONAI's own packages of components names what the registry has."""
    target = str(component["_target_"])
    packages = ("transforms", "networks.nets", "inferers", "engines", "data", "handlers")
    if target.startswith(tuple(f"monai.{package}." for package in packages)):
        target = target.rpartition(".")[2]
    return _ALIAS.sub("d", target) if "keys" in component and "." not in target else target


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
