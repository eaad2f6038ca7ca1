"""A second core, as a second thread and as a second DataLoader worker."""

import time
from concurrent.futures import ThreadPoolExecutor

import monai.transforms
import torch
from monai.data import DataLoader, Dataset
from monai.transforms import create_rotate

import monai_ext.transforms
from benchmarks.harness import SameDraw, header, median_times, ms, row, verdict
from benchmarks.transforms import WORK
from monai_ext.kernels import sample


def show_ceiling(head: dict, rounds: int) -> None:
    """Two calls of the kernel that share nothing but the machine: the most that splitting one call could gain."""
    image, matrix = head["image"].numpy(), create_rotate(3, (0.2, 0.2, 0.2))

    def call(_: int) -> None:
        sample(image, matrix, image.shape[1:], padding="reflection")

    with ThreadPoolExecutor(2) as pool:
        one, two = median_times([lambda: list(map(call, range(2))), lambda: list(pool.map(call, range(2)))], rounds)
    row("For scale: two separate kernel calls", ms(one), ms(two), f"{one / two:.2f}×", "")


def samples_per_second(transform, head: dict, count: int) -> float:
    """Over a whole epoch, the start of the workers included."""
    loader = DataLoader(Dataset([head] * count, transform), num_workers=2, batch_size=2)
    start = time.perf_counter()
    total = sum(len(batch["image"]) for batch in loader)
    return total / (time.perf_counter() - start)


def run(head: dict, rounds: int) -> None:
    header("Work", "1 thread (ms)", "2 threads (ms)", "Ratio", "Target")
    for name, _, build in WORK:
        transform = build(monai_ext.transforms)
        one, two = median_times([SameDraw(transform, head, threads) for threads in (1, 2)], 4 * rounds)
        row(name, ms(one), ms(two), f"{one / two:.2f}×", verdict(one / two, 1.6))
    show_ceiling(head, 4 * rounds)

    torch.set_num_threads(1)
    print()
    header("Samples per second, 2 workers, batches of 2", "MONAI", "Ours", "Ratio")
    for name, _, build in (WORK[2], WORK[-1]):
        slow = samples_per_second(build(monai.transforms), head, 32)
        fast = samples_per_second(build(monai_ext.transforms), head, 320)
        row(name.split(",")[0], f"{slow:.1f}", f"{fast:.1f}", f"{fast / slow:.1f}×")
