"""Split a loop over threads. Numba's own parallel pools are not safe across both fork and threads."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from monai_ext.resources import usable_cpus

_VOXELS_PER_THREAD = 50_000  # Waking a thread costs about as much as sampling this many voxels.
_SHARES_PER_THREAD = 4  # Several each balance the load if a thread starts late or has costlier work.


def run_split(loop: Callable[..., Any], arguments: tuple[Any, ...], count: int, voxels: int, threads: int) -> None:
    """Call ``loop(*arguments, start, stop)`` on shares of ``range(count)``, one of them on the calling thread."""
    threads = min(threads, count, voxels // _VOXELS_PER_THREAD)
    threads = min(threads, usable_cpus()) if threads > 1 else 1
    if threads == 1:
        loop(*arguments, 0, count)
        return
    shares = min(count, threads * _SHARES_PER_THREAD)
    waiting = iter([(count * share // shares, count * (share + 1) // shares) for share in range(shares)])

    def work() -> None:
        for start, stop in waiting:
            loop(*arguments, start, stop)

    others = [_pool().submit(work) for _ in range(threads - 1)]
    try:
        work()
    finally:
        wait(others)
    for other in others:
        other.result()


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="monai_ext")


if hasattr(os, "register_at_fork"):  # A forked child inherits the pool but none of its threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)
