"""Time each step of a recipe where it runs. Ours leave their copying to whoever reads next, often the collation."""

import collections
import contextlib
import time
from collections.abc import Iterator, Mapping
from unittest import mock

import monai.transforms

import monai_ext.transforms
from benchmarks.harness import header, ms, row
from benchmarks.pipelines import drain
from benchmarks.recipes import LIBRARIES, RECIPES, loader_of


@contextlib.contextmanager
def step_times() -> Iterator[collections.Counter]:
    """The seconds that any Compose's steps take meanwhile, by class. A step inside another counts for the outer one."""
    times, depth = collections.Counter(), 0

    def timed(owner, name: str, place: int):
        original = getattr(owner, name)

        def call(*args, **kwargs):
            nonlocal depth
            if isinstance(args[place], monai.transforms.Compose):
                return original(*args, **kwargs)
            depth, start = depth + 1, time.perf_counter()
            try:
                return original(*args, **kwargs)
            finally:
                depth -= 1
                times[type(args[place]).__name__] += 0 if depth else time.perf_counter() - start

        return mock.patch.object(owner, name, call)

    with timed(monai.transforms.compose, "apply_transform", 0), timed(monai_ext.transforms.Compose, "_apply", 1):
        yield times


def print_profiles(name: str, slow: Mapping[str, float], fast: Mapping[str, float]) -> None:
    print()
    header(name, "MONAI (ms)", "Ours (ms)")
    for step in slow:
        row(step, ms(slow[step]), ms(fast.get(step, 0)))


def profile(loader, reads: int, rounds: int) -> dict[str, float]:
    drain(loader)
    with step_times() as times:
        start = time.perf_counter()
        for _ in range(rounds):
            drain(loader)
        times["Cache and collation"] = time.perf_counter() - start - times.total()
    return {name: seconds / rounds / reads for name, seconds in times.items()}


def run(scans, names, rounds: int) -> None:
    for name in names:
        loaders = (loader_of(name, library, scans) for library in LIBRARIES)
        print_profiles(name, *(profile(loader, RECIPES[name].reads, rounds) for loader in loaders))
