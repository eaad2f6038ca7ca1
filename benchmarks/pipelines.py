"""Each recipe from dataset to collated batch, on one thread. The batches must be MONAI's."""

import collections
import functools

import numpy as np

from benchmarks.harness import header, median_times, ms, row, verdict
from benchmarks.recipes import LIBRARIES, RECIPES, epoch, loader_of


def check_equal(name: str, expected, found) -> float:
    """Labels equal, zeros in the same places, images within a thousandth. Returns the error as a share of the range."""
    expected, found = ({"image": batch} if not isinstance(batch, dict) else batch for batch in (expected, found))
    image, wanted = found["image"].numpy(), expected["image"].numpy()
    error = float(abs(image - wanted).max() / np.ptp(wanted))
    faults = {
        "types": any(found[key].dtype != expected[key].dtype for key in expected),
        "labels": "label" in expected and not np.array_equal(found["label"].numpy(), expected["label"].numpy()),
        "zeros": not np.array_equal(image == 0, wanted == 0),
        "images": not error <= 1e-3,
    }
    if any(faults.values()):
        raise SystemExit(f"{name}: the {' and '.join(kind for kind in faults if faults[kind])} differ from MONAI's")
    return error


def drain(loader) -> None:
    collections.deque(epoch(loader), maxlen=1)


def run(scans, names, rounds: int) -> None:
    header("Recipe", "MONAI (ms)", "Ours (ms)", "Ratio", "Target", "Largest error")
    for name in names:
        loaders, recipe = [loader_of(name, library, scans) for library in LIBRARIES], RECIPES[name]
        error = max(check_equal(name, *batches) for batches in zip(*map(epoch, loaders), strict=True))
        slow, fast = (
            time / recipe.reads for time in median_times([functools.partial(drain, x) for x in loaders], rounds)
        )
        row(name, ms(slow), ms(fast), f"{slow / fast:.1f}×", verdict(slow / fast, recipe.target), f"{error:.0e}")
