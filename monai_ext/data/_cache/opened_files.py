"""Record the files that Python code opens, and the folders that it lists, while a user's steps run."""

import functools
import inspect
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from monai_ext.data._cache.stamps import stamps_of

_EVENTS = frozenset({"open", "os.listdir", "os.scandir"})
_NO_INPUTS = ("/proc/", "/sys/", "/dev/")
_thread = threading.local()


def stamp(name: str, cache: Path) -> str:
    """The stamp of a file, or of the files directly in a folder. It is empty if the path does not exist."""
    return stamps_of({"path": name}, (), cache).get(name, "")


class OpenedFiles:
    """``read`` has each name's stamp from before it was read. ``written`` has absolute names."""

    def __init__(self, cache: Path) -> None:
        self.read: dict[str, str] = {}
        self.written: set[str] = set()
        self._cache = cache

    @contextmanager
    def recording(self) -> Iterator[None]:
        _listen()
        outer, _thread.files = getattr(_thread, "files", None), self
        try:
            yield
        finally:
            _thread.files = outer
        # A file that was read and then deleted was temporary.
        self.read = {name: old for name, old in self.read.items() if not old or os.path.exists(name)}

    def note(self, name: str, is_written: bool) -> None:
        absolute = os.path.abspath(name)
        if is_written:
            self.written.add(absolute)
        elif absolute not in self.written and not absolute.startswith(_NO_INPUTS) and "__pycache__" not in name:
            self.read.setdefault(name, stamp(name, self._cache))


@functools.cache
def _listen() -> None:
    """An audit hook cannot be removed, so it is added only once a user's own step has to run."""
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or (files := getattr(_thread, "files", None)) is None:
        return
    _thread.files = None  # Stamping a folder lists it.
    try:
        caller: Any = inspect.currentframe().f_back  # type: ignore[union-attr]
        if isinstance(arguments[0], str | bytes | os.PathLike) and "importlib" not in caller.f_code.co_filename:
            files.note(os.fsdecode(arguments[0]), event == "open" and bool(arguments[2] & (os.O_WRONLY | os.O_CREAT)))
    finally:
        _thread.files = files
