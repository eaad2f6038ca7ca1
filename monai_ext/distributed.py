"""The processes of a run, as ``torchrun`` starts them. With one process, each function hands back what it is given."""

import atexit
import gc
import hashlib
import os
import socket
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from datetime import timedelta
from importlib import import_module
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from monai_ext.errors import InputError

T = TypeVar("T")

_AVAILABLE = dist.is_available()
# A process with a short shard waits for the one with the longest. One that dies closes its sockets, which ends a wait.
_PATIENCE = timedelta(days=14)


def rank() -> int:
    return dist.get_rank() if _AVAILABLE and dist.is_initialized() else 0


def world_size() -> int:
    return dist.get_world_size() if _AVAILABLE and dist.is_initialized() else 1


def join(device: torch.device) -> None:
    """Join the process group, if there are any and the caller has not done so already.

    It uses gloo, even on GPUs, since NCCL would hold the cards through all of a long wait.
    """
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if int(os.environ.get("WORLD_SIZE", "1")) > 1 and "RANK" in os.environ and not dist.is_initialized():
        import_module("torch.distributed.nn")  # If DDP imported it later, its default arguments would hold the group.
        dist.init_process_group("gloo", timeout=_PATIENCE)
        atexit.register(_leave)


@contextmanager
def gradient_group(device: torch.device) -> Iterator[Any]:
    """Give the group over which to average gradients, or None for the default one.

    That is NCCL, with torch's timeout of ten minutes, if each process has a card to itself. NCCL needs that.
    """
    if world_size() == 1 or "nccl" in dist.get_backend_config() or not _have_own_cards(device):
        yield None
        return
    group = dist.new_group(backend="nccl")
    try:
        yield group
    except BaseException:
        group.abort()  # An orderly end would wait for the process that may have died.
        raise
    finally:
        dist.destroy_process_group(group)


def gathered(value: T) -> list[T]:
    """Return every process's value, in order of rank."""
    if world_size() == 1:
        return [value]
    values: list[Any] = [None] * world_size()
    dist.all_gather_object(values, value)
    return values


def on_each(work: Callable[[], T]) -> list[T]:
    """Run the work in every process and gather the results. A refusal or a full disk in one is raised in all."""
    if world_size() == 1:
        return [work()]
    outcome: tuple[Any, Any]
    try:
        outcome = work(), None
    except (InputError, OSError) as error:
        outcome = None, error
    outcomes: list[tuple[Any, Any]] = gathered(outcome)
    for _, failure in outcomes:
        if failure:
            raise failure
    return [result for result, _ in outcomes]


def on_first(work: Callable[[], T]) -> T:
    """Run the work in the first process alone, and give all of them its result."""
    results: list[Any] = on_each(lambda: work() if rank() == 0 else None)
    return results[0]


def shared(work: Callable[[Any], T], items: Sequence[Any], watch: Callable[[Any], Iterable[Any]] = iter) -> list[T]:
    """Each process works on a share of the items, which it takes through ``watch``, and gets all the results."""
    shards = on_each(lambda: [work(item) for item in watch(items[rank() :: world_size()])])
    return [shards[index % len(shards)][index // len(shards)] for index in range(len(items))]


@contextmanager
def held_by_first(lock: AbstractContextManager[None]) -> Iterator[None]:
    """Enter the context in the first process alone. If that is refused, all are."""
    with ExitStack() as stack:
        on_first(lambda: stack.enter_context(lock))
        yield


def on_any_rank(flag: bool) -> bool:
    if world_size() == 1:
        return flag
    # A group that was started with no arguments has the back end "undefined", and serves only the accelerator.
    devices = [pair.partition(":")[0] for pair in dist.get_backend_config().split(",")]
    flags = torch.tensor(int(flag), device="cpu" if "cpu" in devices else devices[0])
    dist.all_reduce(flags)
    return bool(flags)


def check_alike(what: str, value: object) -> None:
    values = gathered(hashlib.sha256(ascii(value).encode()).digest())
    for other, found in enumerate(values):
        if found != values[0]:
            raise InputError(f"ranks 0 and {other} differ in their {what}; give every machine the same files and flags")


def _have_own_cards(device: torch.device) -> bool:
    has_nccl = device.type == "cuda" and dist.is_nccl_available()
    cards = gathered((socket.gethostname(), str(torch.cuda.get_device_properties(device).uuid)) if has_nccl else None)
    return None not in cards and len(set(cards)) == len(cards)


def _leave() -> None:
    """The group's threads end once nothing holds it. One that is still freeing a tensor as Python ends would abort."""
    if dist.is_initialized():
        gc.collect()
        dist.destroy_process_group()
