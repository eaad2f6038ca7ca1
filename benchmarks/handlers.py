"""What the handlers cost, as ratios to MONAI's from alternating runs: python -m benchmarks.handlers"""

import gc
import logging
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

import monai.handlers
import numpy as np
import psutil
import torch
from ignite.engine import Engine, Events, create_supervised_trainer
from monai.data import MetaTensor
from scipy import ndimage

import monai_ext.handlers

SIDE = 128
ROUNDS = 7
ITERATIONS = 3000
LONG_RUN = 100_000
STEP_SECONDS = 0.002
STEPS_AFTER_DRAWING = 300
LOGGER = "benchmarks.handlers"


def made_up_case() -> tuple[MetaTensor, MetaTensor, MetaTensor]:
    """A noisy head with lesions, its mask, and a prediction that is a little off, each as a batch of one."""
    random = np.random.default_rng(0)
    field = ndimage.gaussian_filter(random.standard_normal((SIDE,) * 3), 4)
    field /= field.std()
    head = np.linalg.norm(np.indices(field.shape) - SIDE / 2, axis=0) < 0.48 * SIDE
    label = head & (field > 1.8)
    volumes = (head * (500 + 100 * field + 20 * random.standard_normal(field.shape)), label, np.roll(label, 2, 0))
    affine = torch.diag(torch.tensor([-1.0, 1.0, 1.0, 1.0]))
    return tuple(MetaTensor(volume[None, None].astype(np.float32), affine=affine) for volume in volumes)


def drawing_costs(build: Callable[..., Any], case: tuple[MetaTensor, ...], steps: int) -> dict[str, float]:
    """Draw once. The steps that follow sleep, like a loop that waits for an accelerator."""
    marks = []

    with tempfile.TemporaryDirectory() as folder:
        engine, handler = Engine(lambda _engine, _batch: case[2]), build(log_dir=folder)
        engine.add_event_handler(Events.EPOCH_COMPLETED, lambda: marks.append(time.perf_counter()))
        handler.attach(engine)
        engine.add_event_handler(Events.EPOCH_COMPLETED, lambda: marks.append(time.perf_counter()))
        start = time.process_time()
        engine.add_event_handler(Events.EPOCH_COMPLETED, lambda: marks.append(sleepy_steps(steps)))
        engine.run([case[:2]])
        handler.close()
        return {"call": marks[1] - marks[0], "later": marks[2], "cpu": time.process_time() - start}


def sleepy_steps(count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        time.sleep(STEP_SECONDS)
    return time.perf_counter() - start


def held_up(build: Callable[..., Any], case: tuple[MetaTensor, ...]) -> float:
    """The handler's call, and all that its thread then takes from the loop by holding Python's lock."""
    costs = drawing_costs(build, case, STEPS_AFTER_DRAWING)
    return costs["call"] + costs["later"] - sleepy_steps(STEPS_AFTER_DRAWING)


def cost_per_iteration(build: Callable[[str], Any], output: Any) -> float:
    """CPU time of all threads, less that of an engine with no handler."""
    times = []
    with tempfile.TemporaryDirectory() as folder:
        for handler in (build(folder), None):
            engine = Engine(lambda _engine, _batch: output)
            if handler:
                handler.attach(engine)
            start = time.process_time()
            engine.run(range(ITERATIONS))
            times.append(time.process_time() - start)
            if hasattr(handler, "close"):
                handler.close()
    return (times[0] - times[1]) / ITERATIONS


def memory_growth() -> tuple[float, float]:
    """Return the resident MiB after a fifth of a long monitored run, and at its end."""
    network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(512, 2))
    optimizer = torch.optim.SGD(network.parameters(), 1e-3)
    batches = [(torch.rand(2, 1, 8, 8, 8), torch.tensor([0, 1]))] * (LONG_RUN // 50)
    trainer = create_supervised_trainer(network, optimizer, torch.nn.CrossEntropyLoss())
    evaluator = Engine(lambda _engine, batch: (network(batch[0]).detach(), batch[1]))
    trainer.add_event_handler(Events.EPOCH_COMPLETED, lambda: evaluator.run(batches[:8]))
    sizes = []

    @trainer.on(Events.EPOCH_STARTED(once=11) | Events.COMPLETED)
    def measure() -> None:
        time.sleep(1)  # For the pictures under way.
        gc.collect()
        sizes.append(psutil.Process().memory_info().rss / 2**20)

    with tempfile.TemporaryDirectory() as folder:
        monai_ext.handlers.monitor(trainer, evaluator, log_dir=folder, network=network, console=False)
        trainer.run(batches, max_epochs=50)
    return sizes[0], sizes[1]


def row(name: str, target: str, measure: Callable[[Any], float], theirs: Any, ours: Any, unit: str) -> None:
    measure(theirs), measure(ours)
    pairs = [(measure(theirs), measure(ours)) for _ in range(ROUNDS)]
    old, new = (statistics.median(times) * {"ms": 1e3, "µs": 1e6}[unit] for times in zip(*pairs, strict=True))
    ratio = statistics.median(new / old for old, new in pairs)
    print(f"| {name} | {old:.1f} {unit} | {new:.1f} {unit} | {ratio:.2f} | {target} |", flush=True)


def run() -> None:
    """Print the medians as a Markdown table."""
    print("| Cost | MONAI | monai_ext | Ratio | Target |\n|---|--:|--:|--:|--:|")
    case = made_up_case()
    theirs, ours = monai.handlers.TensorBoardImageHandler, monai_ext.handlers.TensorBoardImageHandler

    def part(name: str) -> Callable[[Any], float]:
        return lambda build: drawing_costs(build, case, 0)[name]

    row(f"Image handler, {SIDE}³: the loop waits for its call", "0.10", part("call"), theirs, ours, "ms")
    row("The same, with the delay to later steps", "0.10", partial(held_up, case=case), theirs, ours, "ms")
    row("CPU time, the overlay alone", "0.20", part("cpu"), theirs, partial(ours, views="overlay"), "ms")
    row("CPU time, all default views", "", part("cpu"), theirs, ours, "ms")

    logger = logging.getLogger(LOGGER)
    with open(os.devnull, "w") as nowhere:
        logger.handlers, logger.propagate = [logging.StreamHandler(nowhere)], False
        for form, output in (("number", [0.25]), ("dict", [{"loss": 0.25}]), ("tensor", [torch.tensor(0.25)])):
            measure = partial(cost_per_iteration, output=output)
            lines = [lambda _, m=m: m.StatsHandler(name=LOGGER) for m in (monai.handlers, monai_ext.handlers)]
            row(f"StatsHandler, an iteration, loss as a {form}", "1.00", measure, *lines, "µs")
    curves = [lambda f, m=m: m.TensorBoardStatsHandler(log_dir=f) for m in (monai.handlers, monai_ext.handlers)]
    row("TensorBoardStatsHandler, an iteration", "1.00", partial(cost_per_iteration, output=[0.25]), *curves, "µs")

    # In a new process, since memory that the rows above freed would come and go in this one.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), torch.set_num_threads, (1,)) as pool:
        early, late = pool.submit(memory_growth).result()
    name = f"Memory under `monitor`, iteration {LONG_RUN // 5:,} to {LONG_RUN:,}"
    print(f"| {name} | | {early:.0f} to {late:.0f} MiB | {late / early:.2f} | flat |")


if __name__ == "__main__":
    torch.set_num_threads(1)
    run()
