"""Tell whether the files that an item names are still those that its entry was made from."""

import glob
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from monai_ext.io.identity import status_of

_HEADERS = (".mhd", ".nhdr", ".hdr", ".img", ".hdr.gz", ".img.gz")  # Each has its other half in a file beside it.


def stamps_of(item: Any, loaded_keys: Iterable[Any], cache: Path) -> dict[str, str]:
    """A stamp for each string or path in the item that is a file or a folder.

    A folder stands for its files and, if a loader reads it, for those of its subfolders too.
    """
    loaded = set(_names([item.get(key) for key in loaded_keys] if isinstance(item, Mapping) else item))
    found = {name: list(_files(os.path.expanduser(name), name in loaded, cache)) for name in _names(item)}
    return {name: status_of(files) for name, files in found.items() if files}


def _names(value: Any) -> Iterator[str]:
    if isinstance(value, str | os.PathLike):
        yield os.fspath(value)
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _names(item)


def _files(name: str, descends: bool, cache: Path) -> Iterator[str]:
    if os.path.isfile(name):
        suffix = next((suffix for suffix in _HEADERS if name.lower().endswith(suffix)), None)
        yield from glob.glob(f"{glob.escape(name[: -len(suffix)])}.*") if suffix else [name]
    elif os.path.isdir(name):
        for folder, _, files in os.walk(name):
            if os.path.realpath(folder) != os.path.realpath(cache):
                yield from filter(os.path.isfile, (os.path.join(folder, file) for file in files))
            if not descends:
                break
