"""Time each step of a recipe where it runs. Ours leave their copying to whoever reads next, often the collation."""

import collections
import contextlib
import time
from collections.abc import Iterator, Mapping, Sequence
from unittest import mock

from monai.transforms import Compose

from benchmarks.harness import header, ms, row
from benchmarks.pipelines import drain
from benchmarks.recipes import LIBRARIES, RECIPES, loader_of
from monai_ext.transforms.deferred.deferring import defers


def leaves(steps: Sequence) -> Iterator:
    for step in steps:
        yield from leaves(step.transforms) if isinstance(step, Compose) else [step]


@contextlib.contextmanager
def step_times(chains: Sequence[Compose]) -> Iterator[collections.Counter]:
    """The seconds that the chains' steps take meanwhile, by class. A step inside another counts for the outer one."""
    times, depth = collections.Counter(), 0

    def timed(kind: type, method: str):
        original = getattr(kind, method)

        def call(*args, **kwargs):
            nonlocal depth
            depth, start = depth + 1, time.perf_counter()
            try:
                return original(*args, **kwargs)
            finally:
                depth -= 1
                times[kind.__name__] += 0 if depth else time.perf_counter() - start

        return mock.patch.object(kind, method, call)

    methods = {type(step): "_defer" if defers(step) else "__call__" for step in leaves(chains)}
    with contextlib.ExitStack() as stack:
        for kind, method in methods.items():
            stack.enter_context(timed(kind, method))
        yield times


def print_profiles(name: str, slow: Mapping[str, float], fast: Mapping[str, float]) -> None:
    print()
    header(name, "MONAI (ms)", "Ours (ms)")
    for step in slow:
        row(step, ms(slow[step]), ms(fast.get(step, 0)))


def profile(loader, reads: int, rounds: int) -> dict[str, float]:
    drain(loader)
    with step_times([loader.dataset.transform]) as times:
        start = time.perf_counter()
        for _ in range(rounds):
            drain(loader)
        times["Cache and collation"] = time.perf_counter() - start - times.total()
    return {name: seconds / rounds / reads for name, seconds in times.items()}


def run(scans, names, rounds: int) -> None:
    for name in names:
        loaders = (loader_of(name, library, scans) for library in LIBRARIES)
        print_profiles(name, *(profile(loader, RECIPES[name].reads, rounds) for loader in loaders))
