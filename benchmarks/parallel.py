"""A second core, as a second thread and as a second DataLoader worker."""

import time

import monai.transforms
import torch
from monai.data import DataLoader, Dataset

import monai_ext.transforms
from benchmarks.harness import best_times, header, ms, row, same_draw, verdict
from benchmarks.transforms import WORK


def with_threads(count: int, run):
    return lambda: (torch.set_num_threads(count), run())


def samples_per_second(transform, head: dict, count: int) -> float:
    """Over a whole epoch, the start of the workers included."""
    loader = DataLoader(Dataset([head] * count, transform), num_workers=2, batch_size=2)
    start = time.perf_counter()
    total = sum(len(batch["image"]) for batch in loader)
    return total / (time.perf_counter() - start)


def run(head: dict, rounds: int) -> None:
    header("Work", "1 thread (ms)", "2 threads (ms)", "Ratio", "Target")
    for name, _, build in WORK:
        once = same_draw(build(monai_ext.transforms), head)
        one, two = best_times([with_threads(1, once), with_threads(2, once)], 4 * rounds)
        row(name, ms(one), ms(two), f"{one / two:.2f}×", verdict(one / two, 1.6))

    torch.set_num_threads(1)
    print()
    header("Samples per second, 2 workers, batches of 2", "MONAI", "Ours", "Ratio")
    for name, _, build in (WORK[2], WORK[-1]):
        slow = samples_per_second(build(monai.transforms), head, 32)
        fast = samples_per_second(build(monai_ext.transforms), head, 320)
        row(name.split(",")[0], f"{slow:.1f}", f"{fast:.1f}", f"{fast / slow:.1f}×")
