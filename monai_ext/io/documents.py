"""YAML and JSON files as plain data, without YAML 1.1's surprises."""

import json
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import yaml

from monai_ext.errors import InputError

_TAG = "tag:yaml.org,2002:"
_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}".encode()
_EXPONENT = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$")
_MOST_LEVELS = 64
_MOST_CHARACTERS = 1_000_000
_TOO_DEEP = f"it is nested past the limit of {_MOST_LEVELS} levels"
_TOO_LONG = f"with any aliases written out, it is past the limit of {_MOST_CHARACTERS:,} characters"


class _StrictLoader(yaml.SafeLoader):
    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        self._level = self._characters = 0
        self._sizes: dict[yaml.Node, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Count an alias as all that it stands for, since a few lines of them can stand for billions of values."""
        event = self.peek_event()
        mark: Any = event.start_mark
        before = self._characters
        self._level += 1
        if self._level > _MOST_LEVELS + 1:
            raise yaml.MarkedYAMLError(problem=_TOO_DEEP, problem_mark=mark)
        node: Any = super().compose_node(parent, index)
        self._level -= 1
        if not isinstance(event, yaml.AliasEvent):
            self._characters += max(len(node.value), 1) if isinstance(node, yaml.ScalarNode) else 1
            self._sizes[node] = self._characters - before
        elif node in self._sizes:
            self._characters += self._sizes[node]
        else:
            problem = f"the alias *{event.anchor} contains itself, so its nesting has no limit"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)
        if self._characters > _MOST_CHARACTERS:
            raise yaml.MarkedYAMLError(problem=_TOO_LONG, problem_mark=mark)
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=_twice(key.value), problem_mark=key.start_mark)
                seen.add(key.value)
        return node

    def construct_decimal(self, node: yaml.ScalarNode) -> int | str:
        """Read 010 as ten, not eight, and 1:30 as text, not ninety."""
        if ":" in node.value:
            return node.value
        return int(node.value) if re.fullmatch(r"[-+]?\d+", node.value) else self.construct_yaml_int(node)


class _PlainDumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


_StrictLoader.add_constructor(_TAG + "int", _StrictLoader.construct_decimal)
_StrictLoader.add_constructor(_TAG + "timestamp", lambda _, node: node.value)
for _side in (_StrictLoader, _PlainDumper):
    _side.add_implicit_resolver(_TAG + "float", _EXPONENT, list("-+.0123456789"))
    _side.add_implicit_resolver(_TAG + "int", re.compile(r"[-+]?\d+$"), list("-+0123456789"))


def read_document(path: Path, *, text_lists: Collection[str] = ()) -> Any:
    """Read JSON if the suffix says so, and otherwise YAML. A key that appears twice is an error.

    Args:
        path: the file.
        text_lists: top-level keys whose items stay as they were typed, so that ``no`` and ``01`` are names.
    """
    try:
        if path.suffix.lower() == ".json":
            return _shallow(json.loads(path.read_bytes(), object_pairs_hook=_without_duplicates))
        with path.open("rb") as file:
            content = file.read(_MOST_CHARACTERS + 1)
        return _read_yaml(content, text_lists)
    except RecursionError as error:
        raise InputError(f"{path}: {_TOO_DEEP}") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = "the file has a no-break space, which YAML takes for a letter" if _NO_BREAK_SPACE in content else None
        raise InputError(f"{path}{line}: {'; '.join(filter(None, [error.context, error.problem, hint]))}") from error
    except (yaml.reader.ReaderError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not UTF-8 text ({error.reason}); save it as UTF-8") from error
    except json.JSONDecodeError as error:
        raise InputError(f"{path} is not valid JSON: {error}") from error
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error


def read_value(text: str) -> Any:
    """YAML as it is typed in a flag."""
    return _read_yaml(text.encode(), ())


def as_yaml(data: Mapping[str, Any]) -> str:
    """Return YAML that `read_document` reads back unchanged."""
    try:
        return yaml.dump(
            data, Dumper=_PlainDumper, sort_keys=False, default_flow_style=None, allow_unicode=True, width=120
        )
    except yaml.representer.RepresenterError as error:
        raise InputError(f"a config holds only text, numbers, lists and mappings, not {error.args[-1]!r}") from error


def yaml_round_trip(data: Mapping[str, Any]) -> Any:
    """Return the data as it would be after saving and reading it, and refuse now what could not be saved."""
    try:
        return _read_yaml(as_yaml(_shallow(dict(data))).encode(), ())
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"the config: {error}") from error


def _read_yaml(content: bytes, text_lists: Collection[str]) -> Any:
    if len(content) > _MOST_CHARACTERS:
        raise ValueError(_TOO_LONG)
    loader = _StrictLoader(content)
    root = loader.get_single_node()
    for key, value in root.value if isinstance(root, yaml.MappingNode) else ():
        if isinstance(key, yaml.ScalarNode) and key.value in text_lists and isinstance(value, yaml.SequenceNode):
            value.value = [
                yaml.ScalarNode(_TAG + "str", item.value) if isinstance(item, yaml.ScalarNode) else item
                for item in value.value
            ]
    return None if root is None else _shallow(loader.construct_document(root))


def _shallow(data: Any) -> Any:
    level = [data]
    for _ in range(_MOST_LEVELS + 1):
        nests = {id(value): value for value in level if isinstance(value, dict | list | tuple)}.values()
        if not nests:
            return data
        level = [item for nest in nests for item in (nest.values() if isinstance(nest, dict) else nest)]
    raise ValueError(_TOO_DEEP)


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(_twice(key))
        mapping[key] = value
    return mapping


def _twice(key: str) -> str:
    return f"the key {key!r} appears twice"
