"""Samples per second in the training process, which reads every voxel of each batch as a copy to a GPU would."""

import time

from benchmarks.harness import header, row
from benchmarks.recipes import LIBRARIES, RECIPES, loader_of

SECONDS = 4


def samples_per_second(loader) -> float:
    """Once the workers have started and the batches that they made ahead are used up."""
    count, start = 0, None
    for number, batch in enumerate(loader):
        tensors = list(batch.values()) if isinstance(batch, dict) else [batch]
        for tensor in tensors:
            tensor.numpy().max()
        if start is not None:
            count += len(tensors[0])
            if number % 2 and (elapsed := time.perf_counter() - start) > SECONDS:
                return count / elapsed
        elif number == 3:
            start = time.perf_counter()
    raise AssertionError("the epoch is too short")


def run(scans, names, rounds: int) -> None:
    header("Recipe", "MONAI (samples/s)", "Ours (samples/s)", "Ratio")
    for name in names:
        loaders = [loader_of(name, library, scans, 10**4 * RECIPES[name].reads, num_workers=2) for library in LIBRARIES]
        for _ in range(RECIPES[name].reads):  # So that the workers inherit compiled kernels.
            loaders[1].collate_fn([loaders[1].dataset[0]])
        rates = [list(map(samples_per_second, loaders)) for _ in range(max(rounds // 4, 1))]
        slow, fast = map(max, zip(*rates, strict=True))
        row(name, f"{slow:.1f}", f"{fast:.1f}", f"{fast / slow:.1f}×")
