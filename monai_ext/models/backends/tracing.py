"""Tracing a network, and refusing one whose trace would be right for some images only.

A trace replays the operations of one call. Every call runs the same ones unless a value of the image reaches Python, a
shape depends on one, a random number is drawn, or a call depends on those before it.
"""

import copy
import pickle
import random
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from monai_ext.data.fingerprint import fingerprint

# These read a tensor's memory with no operation that the dispatcher sees, or hide the result from the tracer.
_READERS = frozenset({
    *("__array__", "__bool__", "__complex__", "__dlpack__", "__float__", "__format__", "__index__", "__int__"),
    *("__deepcopy__", "__reduce_ex__", "__repr__", "apply_", "data_ptr", "item", "map_", "map2_", "new_tensor"),
    *("numpy", "storage", "tensor", "tensor_split", "tolist"),
})  # fmt: skip
_DATA = torch.Tensor.data.__get__  # type: ignore[attr-defined]
_VALUES = "it reads values of the image, so it may branch on them"
_STATE = "it keeps state from one call to the next"
_RANDOM = "it draws random numbers"


class Untraceable(Exception):
    """Says why one trace cannot stand for every call."""


@torch.no_grad()
def traced(network: nn.Module, images: torch.Tensor) -> Any:
    """Watch a copy of the network on these images and then trace it, or raise `Untraceable`."""
    network, flow, generators = copy.deepcopy(network), _DataFlow(), _generator_states()
    states = [fingerprint(network)]
    for _ in range(2):  # The first call may fill a cache, or leave results that no later call reads.
        flow.follow(network, images.clone())
        if flow.faults or _generator_states() != generators:
            raise Untraceable(next(iter(flow.faults), _RANDOM))
        states.append(fingerprint(network))
        if states[-1] == states[-2] and not flow.has_left_values:
            break
    if states[-1] != states[-2]:
        raise Untraceable(_STATE)
    trace = torch.jit.trace(network, images.clone(), check_trace=False)
    if trace.inlined_graph.findAllNodes("prim::tolist"):  # In a scripted module, where neither mode sees it.
        raise Untraceable(_VALUES)
    return trace


class _DataFlow(TorchDispatchMode):
    """Follows which memory holds values computed from the image, in scripted modules too."""

    def __init__(self) -> None:
        super().__init__()
        self.faults: list[str] = []  # Not raised where they are found, since the network could catch that.
        self._current: weakref.WeakSet[Any] = weakref.WeakSet()
        self._earlier: weakref.WeakSet[Any] = weakref.WeakSet()

    def follow(self, network: nn.Module, images: torch.Tensor) -> None:
        self._earlier |= self._current
        self._current = weakref.WeakSet(_storages([images]))
        with self, _Readers(self), torch.jit.optimized_execution(False):  # Fused operations would pass unseen.
            network(images)

    @property
    def has_left_values(self) -> bool:
        return bool(self._current)

    def has_image(self, values: Any) -> bool:
        return any(storage in self._current for storage in _storages(values))

    def __torch_dispatch__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        given, name = [*args, *(kwargs or {}).values()], func.overloadpacket.__name__
        result = func(*args, **(kwargs or {}))
        if any(storage in self._earlier for storage in _storages(given)):
            self.faults.append(_STATE)
        if any(isinstance(value, torch.Generator) for value in given):
            self.faults.append(_RANDOM)
        if self.has_image(given):
            self._current.update(_storages([result, *(given[:1] if name.endswith("_") else ())]))
            if torch.Tag.data_dependent_output in func.tags or isinstance(result, bool | float):
                self.faults.append(_VALUES)
            elif torch.Tag.dynamic_output_shape in func.tags and self._decides_shape(name, given):
                self.faults.append(f"a shape in it depends on the values of the image, through {name}")
        return result

    def _decides_shape(self, name: str, given: Sequence[Any]) -> bool:
        if name == "index":
            return self.has_image([i for i in given[1] if i is not None and i.dtype in (torch.bool, torch.uint8)])
        return True


class _Readers(TorchFunctionMode):
    def __init__(self, flow: _DataFlow) -> None:
        super().__init__()
        self._flow = flow

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        given, name = [*args, *(kwargs or {}).values()], getattr(func, "__name__", "")
        if name in ("as_tensor", "asarray") and not isinstance(given[0], torch.Tensor):
            name = "tensor"
        is_reader = name in _READERS or func == _DATA
        if is_reader and self._flow.has_image(given[1:] if name in ("new_tensor", "tensor_split") else given):
            self._flow.faults.append(_VALUES)
        return func(*args, **(kwargs or {}))


def _storages(values: Any) -> Iterator[Any]:
    for value in values:
        if isinstance(value, list | tuple):
            yield from _storages(value)
        elif isinstance(value, torch.Tensor):
            yield value.untyped_storage()


def _generator_states() -> bytes:
    return pickle.dumps([torch.get_rng_state().tolist(), np.random.get_state(), random.getstate()])
