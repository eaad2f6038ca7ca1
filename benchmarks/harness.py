"""Inputs, timing and printing."""

import math
import multiprocessing
import platform
import re
import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import nibabel
import numpy as np
import torch
from monai.data import MetaTensor

KEYS = ["image", "label"]
MODES = ("bilinear", "nearest")


def describe_machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    versions = ", ".join(f"{package} {version(package)}" for package in ("monai", "torch", "numba", "numpy"))
    cpu = f"{name[1] if name else platform.processor()} ({torch.backends.cpu.get_cpu_capability()})"
    return f"{cpu}, Python {platform.python_version()}, {versions}"


def as_sample(image: np.ndarray, label: np.ndarray, affine: np.ndarray) -> dict:
    arrays = np.ascontiguousarray(image, np.float32), np.ascontiguousarray(label, np.uint8)
    return {key: MetaTensor(array[None], affine=affine.copy()) for key, array in zip(KEYS, arrays, strict=True)}


def load_head(files: Sequence[str] | None) -> dict:
    """A float32 image and a uint8 mask."""
    if files:
        image, mask = map(nibabel.load, files)
    else:
        from nilearn import datasets

        image, mask = datasets.load_mni152_template(resolution=1), datasets.load_mni152_wm_mask(resolution=1)
    print(f"Head: {Path(files[0]).name if files else 'MNI152'}, {'×'.join(map(str, image.shape))}\n")
    return as_sample(np.asarray(image.dataobj), np.asarray(mask.dataobj), image.affine)


def noise(shape: Sequence[int]) -> dict:
    image = np.random.default_rng(0).random(shape, np.float32)
    return as_sample(image, image > 0.7, np.eye(4))


class SameDraw(NamedTuple):
    """A run that makes the same draw every time, so that its times can be compared."""

    transform: Callable
    sample: dict
    threads: int = 1

    def prepared(self) -> Callable[[], dict]:
        """Seeding takes up to a millisecond that no training loop pays for each sample, so it is not timed."""
        torch.set_num_threads(self.threads)
        if hasattr(self.transform, "set_random_state"):
            self.transform.set_random_state(1)
        return lambda: self.transform(self.sample)

    def __call__(self) -> dict:
        return self.prepared()()


def median_times(runs: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    """The median time of each, in seconds. They take turns, so that a slow spell of the machine hits them all."""
    times = np.empty((rounds, len(runs)))
    for turn in range(rounds):
        for index, run in enumerate(runs):
            if isinstance(run, SameDraw):
                run = run.prepared()
            start = time.perf_counter()
            run()
            times[turn, index] = time.perf_counter() - start
    return np.median(times, axis=0).tolist()


def header(*titles: str) -> None:
    row(*titles)
    row(*["---"] * len(titles))


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def ms(seconds: float) -> str:
    return (
        f"{seconds * 1e3:.0f}"
        if seconds >= 0.1
        else f"{seconds * 1e3:.1f}"
        if seconds >= 0.003
        else f"{seconds * 1e3:.2f}"
    )


def verdict(ratio: float, target: float) -> str:
    return f"{target:g}×" + ("" if ratio >= target else ", MISSED")


def _measured(work, *args, **kwargs) -> tuple[float, float]:
    warnings.simplefilter("ignore")
    start = time.perf_counter()
    work(*args, **kwargs)
    seconds, status = time.perf_counter() - start, Path("/proc/self/status")
    return seconds, int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) * 1024e-9 if status.exists() else math.nan


def apart(work, *args, **kwargs) -> tuple[float, float]:
    """The seconds that the work takes in a new process, and that one's peak gigabytes, which only Linux tells."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measured, work, *args, **kwargs).result()
