"""Time each step of a recipe where it runs. Ours leave their copying to whoever reads next, often the collation."""

import collections
import contextlib
import time
from unittest import mock

from benchmarks.harness import header, ms, row
from benchmarks.pipelines import drain
from benchmarks.recipes import LIBRARIES, RECIPES, loader_of


def profile(loader, library: str, rounds: int) -> dict[str, float]:
    """Seconds for an epoch, by class. A step inside another counts for the outer one."""
    times, depth = collections.Counter(), 0

    def timed(kind: type, method: str):
        original = getattr(kind, method)

        def call(*args, **kwargs):
            nonlocal depth
            depth, start = depth + 1, time.perf_counter()
            result = original(*args, **kwargs)
            depth -= 1
            times[kind.__name__] += 0 if depth else time.perf_counter() - start
            return result

        return mock.patch.object(kind, method, call)

    drain(loader)
    with contextlib.ExitStack() as stack:
        for kind in dict.fromkeys(map(type, loader.dataset.transform.transforms)):
            stack.enter_context(timed(kind, "__call__" if library == "monai" else "_defer"))
        start = time.perf_counter()
        for _ in range(rounds):
            drain(loader)
        times["Cache and collation"] = time.perf_counter() - start - times.total()
    return {name: seconds / rounds for name, seconds in times.items()}


def run(scans, names, rounds: int) -> None:
    for name in names:
        slow, fast = (profile(loader_of(name, library, scans), library, rounds) for library in LIBRARIES)
        header(name, "MONAI (ms)", "Ours (ms)")
        for step in slow:
            row(step, *(ms(times.get(step, 0) / RECIPES[name].reads) for times in (slow, fast)))
        print()
