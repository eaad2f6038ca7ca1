"""Notice that something which went into a fingerprint has been assigned or edited, at far less than its cost."""

import functools
import math
import operator
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from logging import Logger
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform

from monai_ext.data._cache.libraries import library
from monai_ext.data.fingerprint import Inspection, array_digest

_QUICK_VALUES = 4000  # Compared on every read, in about 0.1 ms. Comparing the rest takes at most 5% of the time.
_SIZE = object()  # The key of a container's length.


class Snapshot:
    """The attributes, items, globals and arrays that an inspection reached, compared by identity."""

    def __init__(self, found: Inspection) -> None:
        quick, slow, spent = list[_Part](), list[_Part](), 0
        for part in _parts(found):
            fits = spent + part.cost <= _QUICK_VALUES
            (quick if fits else slow).append(part)
            spent += part.cost * fits
        self._quick, self._slow, self._due = _Group(quick), _Group(slow), 0.0
        self._lock = threading.Lock()

    def has_changed(self, *, in_full: bool) -> bool:
        if self._quick.has_changed():
            return True
        if not in_full and time.monotonic() < self._due:
            return False
        start, has_changed = time.thread_time(), self._slow.has_changed()
        self._due = time.monotonic() + 20 * (time.thread_time() - start)
        return has_changed

    def accept_changes(self) -> None:
        """Call this after the steps have run. What they change themselves, such as a call count, is not a setting."""
        with self._lock:
            self._quick, self._slow = self._quick.accepted(), self._slow.accepted()


class _Slots:
    def __init__(self, get: Callable[[Any], Any], keys: Sequence[Any]) -> None:
        self.get, self.keys = get, keys

    def __iter__(self) -> Iterator[Any]:
        return map(self.get, self.keys)


class _Part:
    """``view`` gives the present values each time it is iterated. It is that of ``mapping``, if there is one."""

    def __init__(self, view: Iterable[Any], mapping: Mapping[Any, Any] | None = None, cost: int = 0) -> None:
        self.view, self.held, self._mapping = view, list(view), mapping
        self._keys = view.keys if isinstance(view, _Slots) else list(mapping or ())
        self._changes = Counter[Any]()
        self.cost = cost + len(self.held) + 2

    def accept(self) -> None:
        """Take the present values as the baseline. A value that changes a second time is no longer compared."""
        if _are_same(list(self.view), self.held):
            return
        if self._mapping is None and not isinstance(self.view, _Slots):
            self._changes[_SIZE] += 1
            self.view = self.view if self._changes[_SIZE] < 2 else ()
        else:
            get = self.view.get if self._mapping is None else self._item  # type: ignore[attr-defined]
            self._changes.update(key for key, old in zip(self._keys, self.held, strict=True) if get(key) is not old)
            keys = self._keys if self._mapping is None or self._changes[_SIZE] > 1 else [_SIZE, *self._mapping]
            self._keys = [key for key in keys if self._changes[key] < 2]
            self.view = _Slots(get, self._keys)
        self.held = list(self.view)

    def _item(self, key: Any) -> Any:
        mapping: Any = self._mapping
        return sys.intern(str(len(mapping))) if key is _SIZE else mapping.get(key)


class _Group:
    def __init__(self, parts: list[_Part]) -> None:
        self._parts, self._views = parts, [part.view for part in parts]
        self._held = [value for part in parts for value in part.held]

    def has_changed(self) -> bool:
        return not _are_same(list(chain.from_iterable(self._views)), self._held)

    def accepted(self) -> "_Group":
        if not self.has_changed():
            return self
        for part in self._parts:
            part.accept()
        return _Group(self._parts)


def _are_same(first: list[Any], second: list[Any]) -> bool:
    return len(first) == len(second) and all(map(operator.is_, first, second))


def _parts(found: Inspection) -> Iterator[_Part]:
    """The globals and the steps' own attributes come first, so they are compared on every read."""
    bindings = [binding for reads in found.functions.values() for binding in reads.bindings]
    for space in {id(space): space for space, _ in bindings}.values():
        yield _Part(_Slots(space.get, list({name for owner, name in bindings if owner is space})))
    for value in sorted((value for value, _ in found.seen.values()), key=lambda item: not isinstance(item, Transform)):
        if isinstance(value, torch.Tensor) or (isinstance(value, np.ndarray) and not value.dtype.hasobject):
            size = (
                0 if isinstance(value, torch.Tensor) and torch.nn.parameter.is_lazy(value) else math.prod(value.shape)
            )
            yield _Part(_Slots(functools.partial(_digest_of, value), [None]), cost=300 + size // 8)
        elif isinstance(value, list | set | dict):
            yield _Part(value)
            yield from [_values(value)] if isinstance(value, dict) else ()
        elif isinstance(value, CellType):
            yield from () if repr(value).endswith("empty>") else [_attributes(value, "cell_contents")]
        elif isinstance(value, FunctionType):
            if value in found.functions:  # A notebook's autoreload replaces these.
                yield from (_attributes(value, "__code__", "__defaults__"), _values(vars(value)))
        elif isinstance(value, type | ModuleType):
            if not library(value.__module__ if isinstance(value, type) else value.__name__):
                yield _values(vars(value))
        elif not isinstance(value, tuple | Logger):
            yield from [_values(vars(value))] if hasattr(value, "__dict__") else ()
            if not library(type(value).__module__) and (names := getattr(value, "__slots__", ())):
                yield _attributes(value, *(name for name in names if not name.startswith("__")))


def _digest_of(array: Any, _key: None) -> str:
    return sys.intern(array_digest(array))


def _values(mapping: Mapping[Any, Any]) -> _Part:
    return _Part(mapping.values(), mapping)


def _attributes(value: Any, *names: str) -> _Part:
    return _Part(_Slots(lambda name: getattr(value, name, None), names))
