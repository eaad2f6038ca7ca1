"""A stand-in for a CUDA card. It shows which code runs and how much work that is, but no time and no rounding.

Its tensors are CPU tensors with a tag on their storage. They report the device ``cuda:0``, refuse to become NumPy
arrays, and refuse to meet untagged tensors wherever CUDA would.
"""

import contextlib
import importlib
import threading
from types import SimpleNamespace
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode

NAME = "a stand-in for a card"
CARD = torch.device("cuda", 0)

_REPORTED = {"device": CARD, "is_cuda": True, "is_cpu": False, "get_device": 0}
_HOST_ONLY = {"numpy", "__array__", "__dlpack__", "pin_memory"}
_LIKE_ANOTHER = {"to", "type_as"}
# These read only the shape or type of their other tensors, or copy between devices.
_MAY_MIX = {
    "copy_",
    "__set__",
    "_has_compatible_shallow_copy_type",
    "view_as",
    "expand_as",
    "reshape_as",
    "result_type",
}
_INDEXING = {"__getitem__", "__setitem__"}

running = threading.local()
"""While a function runs, ``running.copies`` says whether it copies between the host and the card."""


def is_tagged(tensor):
    with torch._C.DisableTorchFunction():
        return tensor.layout is torch.strided and hasattr(tensor.untyped_storage(), "is_on_stand_in")


def _tag(tensor):
    with torch._C.DisableTorchFunction():
        tensor.untyped_storage().is_on_stand_in = True


def _storage(tensor):
    with torch._C.DisableTorchFunction():
        return tensor.untyped_storage()


def tensors_in(value):
    if isinstance(value, torch.Tensor):
        return [value]
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return []


def _is_device(value):
    return isinstance(value, torch.device | str | int) and not isinstance(value, bool)


def _is_card(device):
    return isinstance(device, int) or torch.device(device).type == "cuda"


def _destination(name, args, kwargs):
    """Whether the call asks for the card, or None if it names no device; and its arguments for the CPU."""
    if name in ("cuda", "cpu"):
        return name == "cuda", args[:1], {}
    if kwargs.get("device") is not None and _is_card(kwargs["device"]):
        return True, args, kwargs | {"device": "cpu"}
    if kwargs.get("device") is not None:
        return False, args, kwargs
    if name in _LIKE_ANOTHER and len(args) > 1:
        if isinstance(args[1], torch.Tensor):
            return is_tagged(args[1]), args, kwargs
        if _is_device(args[1]):
            return (True, (args[0], "cpu", *args[2:]), kwargs) if _is_card(args[1]) else (False, args, kwargs)
    return None, args, kwargs


def _check_devices(name, args, tensors):
    if name in _MAY_MIX:
        return
    if name in _INDEXING:  # The host may index the card, and a value may come from either side.
        mixes = not is_tagged(args[0]) and any(is_tagged(index) and index.ndim for index in tensors_in(args[1]))
    else:  # A number in a CPU tensor goes with any device.
        mixes = any(not is_tagged(tensor) and (tensor.ndim or name in ("cat", "stack")) for tensor in tensors)
    if mixes:
        raise RuntimeError(f"Expected all tensors to be on the same device, but {name} found cuda:0 and cpu")


@contextlib.contextmanager
def _copying(copies):
    running.copies = copies
    try:
        yield
    finally:
        running.copies = False


def _moved(func, args, kwargs, to_card):
    """A tensor that changes sides gets memory of its own."""
    sources = tensors_in(args[:1])
    crosses = any(is_tagged(source) != to_card for source in sources)
    with _copying(crosses and not func.__name__.endswith("_like") and not func.__name__.startswith("new_")):
        result = func(*args, **kwargs)
        if not isinstance(result, torch.Tensor):
            return result
        shares = crosses and any(_storage(result) is _storage(source) for source in sources)
    with _copying(True):
        if shares or (to_card and not sources and func.__name__ in ("as_tensor", "asarray", "tensor")):
            result = result.clone()
    if to_card:
        _tag(result)
    return result


class StandIn(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        name = func.__self__.__name__ if name == "__get__" else name
        if name == "_parse_to":
            return func(*args, **kwargs)
        to_card, args, kwargs = _destination(name, args, kwargs)
        if to_card is not None:
            return _moved(torch.Tensor.cpu if name == "cuda" else func, args, kwargs, to_card)
        tensors = tensors_in([args, list(kwargs.values())])
        if not any(map(is_tagged, tensors)):
            return func(*args, **kwargs)
        if name in _REPORTED:
            return _REPORTED[name]
        if name == "numpy" and kwargs.get("force"):
            return _moved(torch.Tensor.cpu, (args[0].detach(),), {}, False).numpy()
        if name in _HOST_ONLY:
            raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first")
        _check_devices(name, args, tensors)
        autocast = contextlib.nullcontext()
        if torch.is_autocast_enabled("cuda"):
            autocast = torch.autocast("cpu", torch.get_autocast_dtype("cuda"), cache_enabled=False)
        writes_across = name in ("copy_", "__setitem__") and isinstance(args[-1], torch.Tensor)
        with autocast, _copying(name == "tolist" or (writes_across and is_tagged(args[0]) != is_tagged(args[-1]))):
            result = func(*args, **kwargs)
        hosts = [_storage(tensor) for tensor in tensors if not is_tagged(tensor)]
        for tensor in tensors_in(result):
            if not any(_storage(tensor) is host for host in hosts):
                _tag(tensor)
        return result


def _nothing(*args, **kwargs):
    pass


_CUDA_MODULE = {
    "is_available": lambda: True,
    "is_initialized": lambda: True,
    "is_bf16_supported": lambda *args, **kwargs: True,
    "is_current_stream_capturing": lambda: False,
    "device_count": lambda: 1,
    "current_device": lambda: 0,
    "get_device_name": lambda device=None: NAME,
    "get_device_capability": lambda device=None: (8, 0),
    "get_device_properties": lambda device=None: SimpleNamespace(
        name=NAME, uuid="0", major=8, minor=0, total_memory=2**34
    ),
    "max_memory_allocated": lambda device=None: 2**20,
    # Its random numbers come from the CPU's generator.
    "get_rng_state": lambda device=None: torch.get_rng_state(),
    "set_rng_state": lambda state, device=None: torch.set_rng_state(state),
    **dict.fromkeys(["set_device", "synchronize", "empty_cache", "reset_peak_memory_stats"], _nothing),
    **dict.fromkeys(["manual_seed", "manual_seed_all"], _nothing),
}


@contextlib.contextmanager
def stand_in():
    """torch finds one card, on this thread and on those that start meanwhile."""
    importlib.import_module("torch._dynamo")  # It lists the real functions of torch.cuda as it loads.
    start = threading.Thread.start

    def start_with_card(thread):
        run = thread.run

        def run_with_card():
            with StandIn():
                run()

        thread.run = run_with_card
        start(thread)

    with (
        mock.patch.multiple(torch.cuda, **_CUDA_MODULE),
        mock.patch.object(threading.Thread, "start", start_with_card),
        StandIn(),
    ):
        yield
