"""The identity of the fixed steps whose results are on disk, and of the files that a user's own steps read."""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from monai_ext.data._cache.changes import Snapshot
from monai_ext.data._cache.opened_files import OpenedFiles, stamp
from monai_ext.data._cache.split import Span
from monai_ext.data.fingerprint import Inspection


class FixedSteps:
    """``digest`` covers the steps' settings and code. It is valid for as long as `are_current` is true."""

    def __init__(self, fixed: list[Span], cache: Path) -> None:
        self._outline, self._cache = _outline(fixed), cache
        found = Inspection(self._outline)
        self.digest, self._snapshot, self._has_users_code = found.digest, Snapshot(found), bool(found.functions)
        # The paths that the steps name. Recording misses files that compiled code opens, or that are loaded only once.
        self._named = {name: stamp(name, cache) for name in found.paths()}
        self._named_digests: dict[tuple[str, ...], str] = {}

    def are_current(self, fixed: list[Span], *, in_full: bool = False) -> bool:
        is_same = list(map(id, _outline(fixed))) == list(map(id, self._outline))
        return is_same and not self._snapshot.has_changed(in_full=in_full)

    @contextlib.contextmanager
    def running(self, stamps: dict[str, str]) -> Iterator[dict[str, Any]]:
        """Wrap a run of the steps on an item with these stamps. The dict of inputs that it yields is filled on exit."""
        files, inputs = OpenedFiles(self._cache), dict[str, Any](item=stamps)
        try:
            with files.recording() if self._has_users_code else contextlib.nullcontext():
                yield inputs
        finally:
            self._snapshot.accept_changes()
        written = files.written | set(map(os.path.dirname, files.written))
        outputs = [name for name in self._named if os.path.abspath(name) in written]
        covered = set(map(os.path.abspath, stamps))
        opened = {
            name: old
            for name, old in files.read.items()
            if not covered & {os.path.abspath(name), os.path.dirname(os.path.abspath(name))}
        }
        inputs.update(opened=opened, outputs=outputs, named=self._named_digest(outputs))

    def had(self, inputs: dict[str, Any], stamps: dict[str, str]) -> bool:
        """Whether an entry's inputs are unchanged. A deleted scan counts as unchanged: some keep only the cache."""
        if not stamps.items() <= inputs["item"].items():
            return False
        if inputs["item"] and not stamps:
            return all(stamp(name, self._cache) in (old, "") for name, old in inputs["opened"].items())
        is_same = all(stamp(name, self._cache) == old for name, old in inputs["opened"].items())
        return is_same and inputs["named"] == self._named_digest(inputs["outputs"])

    def _named_digest(self, outputs: list[str]) -> str:
        if (key := tuple(outputs)) not in self._named_digests:
            named = [item for item in self._named.items() if item[1] and item[0] not in outputs]
            self._named_digests[key] = hashlib.sha256(ascii(named).encode()).hexdigest()
        return self._named_digests[key]


def _outline(fixed: list[Span]) -> tuple[Any, ...]:
    found: list[Any] = []
    for compose, start, end, lazy in fixed:
        found += type(compose), lazy, compose.lazy, compose.overrides, compose.map_items, compose.unpack_items
        found += compose.transforms[start:end]
    return tuple(found)
