"""Run several scans at once, each on one core. That is faster than one scan on all cores, and hides reading time."""

from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

import torch

from monai_ext.resources import usable_cpus

T = TypeVar("T")
R = TypeVar("R")


def usable_cores() -> int:
    """torch counts the machine's cores, even in a container that may use only a few."""
    return min(torch.get_num_threads(), usable_cpus())


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Keep torch to so many cores, in this thread and those that it starts."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def as_finished(work: Callable[[T], R], items: Iterable[T], workers: int) -> Generator[tuple[T, R], None, None]:
    """Yield each item with its result. No more than ``workers`` are under way, however many there are."""
    waiting = iter(items)
    running: dict[Future[R], T] = {}
    with ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(1,)) as pool:
        while True:
            running |= {pool.submit(work, item): item for item in islice(waiting, workers - len(running))}
            if not running:
                return
            finished = wait(running, return_when=FIRST_COMPLETED).done
            for future in [future for future in running if future in finished]:
                yield running.pop(future), future.result()
