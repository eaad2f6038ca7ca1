"""A bundle's config files and the user's overrides, as one tree of entries."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser

from monai_ext.checks import suggest
from monai_ext.errors import InputError
from monai_ext.io.documents import read_document

SUFFIXES = (".json", ".yaml", ".yml")
_SEPARATOR = re.compile("#|::")


def config_files(folder: Path, names: Sequence[Path]) -> list[Path]:
    """A name is looked for in the bundle's ``configs``, in the bundle and in the current folder."""
    if names:
        places = [[folder / "configs" / name, folder / name, name] for name in names]
        return [next(filter(Path.is_file, paths), paths[0]) for paths in places]
    found = [file for suffix in SUFFIXES if (file := folder / "configs" / f"inference{suffix}").is_file()]
    if not found:
        raise InputError(f"{folder} is not a bundle's folder: it has no configs/inference.json or inference.yaml")
    return found[:1]


def read_entries(files: Sequence[Path]) -> dict[str, Any]:
    """As under MONAI, a later file replaces an entry, or adds to it if the key starts with a plus."""
    entries: dict[str, Any] = {}
    for file in files:
        if not isinstance(given := read_document(file), Mapping):
            raise InputError(f"{file} is not a mapping")
        for key, value in given.items():
            path = str(key).removeprefix("+")
            try:
                if path != str(key):
                    before = entry_at(entries, path)
                    value = before | value if isinstance(before, dict) else before + value
                _put(entries, path, value)
            except (InputError, TypeError) as error:
                raise InputError(f"{file}: {key} fits no entry of the files before it") from error
    return entries


def override(entries: dict[str, Any], overrides: Mapping[str, Any]) -> None:
    """Only a component may get a new key, which is then checked as its argument. Any other would be ignored."""
    for path, value in overrides.items():
        *parents, last = _SEPARATOR.split(path)
        parent = entry_at(entries, "#".join(parents)) if parents else entries
        if isinstance(parent, dict) and last not in parent and "_target_" not in parent:
            raise InputError(f"it has no {path} to set{suggest(last, list(map(str, parent)))}")
        _put(entries, path, value)


def entry_at(entries: Any, path: str) -> Any:
    value = entries
    try:
        for part in _SEPARATOR.split(path):
            value = value[int(part) if isinstance(value, list) else part]
    except (LookupError, ValueError, TypeError):
        raise InputError(f"it has no {path}") from None
    return value


def with_absolute_references(value: Any, path: str = "") -> Any:
    """``@#name`` is an entry beside the one that refers to it, and each further ``#`` goes up a level."""
    if isinstance(value, str) and re.search("[@%](#|::)", value):
        try:
            return ConfigParser.resolve_relative_ids(path, value)
        except ValueError:
            raise InputError(f"{path} refers to {value!r}, which is outside the config") from None
    start = f"{path}::" if path else ""
    if isinstance(value, list):
        return [with_absolute_references(item, f"{start}{number}") for number, item in enumerate(value)]
    if isinstance(value, Mapping):
        return {key: with_absolute_references(item, f"{start}{key}") for key, item in value.items()}
    return value


def _put(entries: dict[str, Any], path: str, value: Any) -> None:
    *parents, last = _SEPARATOR.split(path)
    parent: Any = entry_at(entries, "#".join(parents)) if parents else entries
    try:
        parent[int(last) if isinstance(parent, list) else last] = value
    except (IndexError, ValueError, TypeError):
        raise InputError(f"it has no {path}") from None
