"""Find the globals, the imports and the attributes of modules that a function reads."""

import dis
import importlib
import importlib.util
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from monai_ext._monai.bundles import REFERENCES
from monai_ext.data._cache.libraries import library


class LibraryName(NamedTuple):
    """Stands for something in a library, such as ``numpy.random.rand``, so that nothing has to be imported for it."""

    dotted: str


class Reads:
    """``values`` are what the function reads, and ``bindings`` the namespace and name under which each was found.

    Of ``proj.config.WINDOW`` only the last part is a value. A module is a value if it is passed on or searched.
    """

    def __init__(self, function: FunctionType) -> None:
        self.values: list[Any] = []
        self.bindings: list[tuple[dict[str, Any], str]] = []
        self.names: set[str] = set()
        self._globals = function.__globals__
        self._imported: dict[str, list[Any]] = {}
        self._scan(function.__code__)

    def _scan(self, code: CodeType) -> None:
        self.names.update(code.co_names)
        constants: list[Any] = []
        current: list[Any] = []  # What may be on top of the stack.
        source: list[Any] = []
        for operation, name in _instructions(code):
            if operation in ("LOAD_ATTR", "LOAD_METHOD"):
                current = [found for value in current for found in self._attribute(value, name)]
            elif operation == "LOAD_CONST" and constants[-1:] == [REFERENCES] and current:
                current = self._bound(current[0], name)
                constants.append(name)
            elif operation == "IMPORT_FROM":
                current = [found for value in source for found in self._attribute(value, name)]
            elif operation == "IMPORT_NAME":
                current = source = self._import(name, *constants[-2:])
            elif operation.startswith("STORE_") and operation not in ("STORE_ATTR", "STORE_SUBSCR") and source:
                self._imported.setdefault(name, []).extend(current)
                current = []
            elif operation not in ("SWAP", "ROT_TWO", "POP_TOP") or not source:  # Those are part of an import.
                self.values += current
                current, source = self._loaded(operation, name), []
                constants.append(name)
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                self._scan(constant)

    def _loaded(self, operation: str, name: Any) -> list[Any]:
        if not operation.startswith(("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FAST", "LOAD_DEREF")):
            return []
        if name in self._imported or not operation.startswith(("LOAD_GLOBAL", "LOAD_NAME")):
            return self._imported.get(name, [])
        return self._bound(self._globals, name)

    def _bound(self, namespace: dict[str, Any], name: str) -> list[Any]:
        self.bindings.append((namespace, name))
        return [_named(namespace[name])] if name in namespace else []

    def _attribute(self, value: Any, name: str) -> list[Any]:
        if isinstance(value, LibraryName):
            return [LibraryName(f"{value.dotted}.{name}")]
        if isinstance(value, ModuleType) and (found := self._bound(vars(value), name)):
            return found
        self.values.append(value)
        return []

    def _import(self, name: str, level: int, members: tuple[str, ...] | None) -> list[Any]:
        """A user's module is imported now, as the function's first call would, so both see the same."""
        try:
            name = importlib.util.resolve_name("." * level + name, self._globals.get("__package__"))
            if library(name):
                return [LibraryName(name if members else name.partition(".")[0])]
            return [__import__(name, fromlist=members or ())]
        except Exception:  # The function raises the same error if it reaches this import.
            return []


def _named(value: Any) -> Any:
    return LibraryName(value.__name__) if isinstance(value, ModuleType) and library(value.__name__) else value


def _instructions(code: CodeType) -> Iterator[tuple[str, Any]]:
    """Python 3.13 joins pairs, as in ``STORE_FAST_LOAD_FAST``. This splits them again."""
    for instruction in dis.get_instructions(code):
        operation, argument = instruction.opname, instruction.argval
        if operation.count("_FAST") == 2:
            yield operation, argument[0]
            yield "LOAD_FAST" if "_LOAD_FAST" in operation else "STORE_FAST", argument[1]
        elif operation != "EXTENDED_ARG":
            yield operation, argument
