"""Read a pipeline's batches under both libraries, check that they are equal, and time them."""

import contextlib
import io
import random
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import torch
from monai.data import MetaTensor

from benchmarks.harness import header, ms, row, verdict
from benchmarks.recipes import LIBRARIES
from benchmarks.steps import print_profiles, step_times
from monai_ext.transforms.deferred.deferring import keep_monais_mode

# Batches in a round. There are as many as MONAI makes in these seconds, so that rare steps get their turn.
FEWEST, MOST, SECONDS = 6, 40, 5


class Pipeline(NamedTuple):
    """``build`` takes a library's name, and returns a loader of one batch and its chains of transforms."""

    name: str
    scan: str
    build: Callable


class Reader:
    """One library's loader. ``first`` is the time to build it and make one batch, which fills its cache."""

    def __init__(self, pipeline: Pipeline, library: str) -> None:
        start = time.perf_counter()
        with contextlib.redirect_stderr(io.StringIO()):  # Progress bars.
            self.loader, self.chains = pipeline.build(library)
        with contextlib.suppress(RuntimeError):  # `usable_seeds` deals with draws that fail.
            self.read(0)
        self.first = time.perf_counter() - start

    def read(self, seed: int) -> tuple[object, float]:
        """A batch, and the seconds for each of its scans. Seeding is not timed, as no training loop pays for it."""
        for reseed in (random.seed, np.random.seed, torch.manual_seed):
            reseed(seed)
        for part in (self.loader.dataset, *self.chains):
            if hasattr(part, "set_random_state"):
                part.set_random_state(seed)
        batches, start = iter(self.loader), time.perf_counter()
        batch = next(batches)
        return batch, (time.perf_counter() - start) / self.loader.batch_size

    def round(self, seeds: list[int]) -> float:
        return statistics.fmean(self.read(seed)[1] for seed in seeds)


def differences(expected: object, found: object, place: str = "batch") -> Iterator[str]:
    """Shapes, types, affines, labels and zeros must be equal, and images within a thousandth of their range."""
    if isinstance(expected, Mapping):
        for key in expected:
            if key not in found:
                yield f"{key} is missing"
            elif not str(key).endswith(("_meta_dict", "_transforms")):
                yield from differences(expected[key], found[key], str(key))
    elif isinstance(expected, list | tuple):
        for pair in zip(expected, found, strict=True):
            yield from differences(*pair, place)
    elif isinstance(expected, torch.Tensor | np.ndarray):
        if (type(found), found.shape, found.dtype) != (type(expected), expected.shape, expected.dtype):
            yield f"{place}'s type or shape"
            return
        if isinstance(expected, MetaTensor) and not torch.allclose(found.affine, expected.affine, atol=1e-4):
            yield f"{place}'s affine"
        wanted, got = (torch.as_tensor(array).as_subclass(torch.Tensor).float() for array in (expected, found))
        if not wanted.equal(got):
            if wanted.equal(wanted.round()) or not (got - wanted).abs().max() <= 1e-3 * (wanted.max() - wanted.min()):
                yield f"{place}'s values"
            elif not (wanted == 0).equal(got == 0):
                yield f"{place}'s zeros"
    elif expected != found:
        yield place


def usable_seeds(theirs: Reader, ours: Reader) -> tuple[list[int], str]:
    """The seeds of a round, and what the batches' comparison found. A draw that fails under MONAI is left out."""
    seeds, faults, failures, spent = [], [], [], 0.0
    while len(seeds) < FEWEST or (len(seeds) < MOST and spent < SECONDS):
        seed = len(seeds) + len(failures)
        try:
            expected, seconds = theirs.read(seed)
        except RuntimeError as error:
            failures.append(error)
            if len(failures) > MOST:
                raise
            continue
        seeds.append(seed)
        spent += seconds * theirs.loader.batch_size
        faults.append(set(differences(expected, ours.read(seed)[0])))
    return seeds, _summary(faults) + (f"; {len(failures)} more fail under MONAI" if failures else "")


def compare(pipelines: list[Pipeline], rounds: int, profiled: bool, mean_target: float, floor: float) -> None:
    header("Pipeline", "Scan", "MONAI (ms)", "Ours (ms)", "Ratio", "Floor", "First read", "Equal batches")
    ratios, profiles = [], {}
    for pipeline in pipelines:
        name, scan, _ = pipeline
        Reader(pipeline, LIBRARIES[1])  # Loads the compiled kernels and lazy imports, which a run pays for once.
        readers = [Reader(pipeline, library) for library in LIBRARIES]
        seeds, finding = usable_seeds(*readers)
        if not finding.startswith(f"{len(seeds)} of"):
            finding += f"; with MONAI's default modes {_equal_in_monais_modes(pipeline, readers[0], seeds)}"
        slow, fast = np.median([[reader.round(seeds) for reader in readers] for _ in range(rounds)], axis=0)
        ratios.append(ratio := slow / fast)
        first = f"{readers[0].first / readers[1].first:.1f}×"
        row(name, scan, ms(slow), ms(fast), f"{ratio:.1f}×", verdict(ratio, floor), first, finding)
        if profiled:
            profiles[name] = [_profile(reader, seeds) for reader in readers]
        del readers
    mean = statistics.geometric_mean(ratios)
    row(f"Geometric mean of {len(ratios)}", "", "", "", f"{mean:.1f}×", verdict(mean, mean_target), "", "")
    for name, times in profiles.items():
        print_profiles(name, *times)


def _equal_in_monais_modes(pipeline: Pipeline, theirs: Reader, seeds: list[int]) -> str:
    """A step with no ``mode`` samples labels by nearest under us, and blends them under MONAI."""
    ours = Reader(pipeline, LIBRARIES[1])
    for step in (step for chain in ours.chains for step in chain.transforms):
        keep_monais_mode(step)
    return _summary([set(differences(theirs.read(seed)[0], ours.read(seed)[0])) for seed in seeds])


def _summary(faults: list[set[str]]) -> str:
    """How many batches are equal, and what differs in the others."""
    kinds = ", ".join(sorted(set().union(*faults)))
    return f"{faults.count(set())} of {len(faults)}" + (f" (differing: {kinds})" if kinds else "")


def _profile(reader: Reader, seeds: list[int]) -> dict[str, float]:
    with step_times() as times:
        whole = reader.round(seeds)
    steps = {name: seconds / len(seeds) / reader.loader.batch_size for name, seconds in times.items()}
    return steps | {"Cache and collation": whole - sum(steps.values())}
