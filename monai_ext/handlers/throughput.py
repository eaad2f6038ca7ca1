"""Where a run's time goes."""

import logging
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import psutil
import torch
from ignite.engine import Engine, Events
from torch.optim import Optimizer

from monai_ext.checks import at_least
from monai_ext.handlers._board.handler import BoardHandler, Folder
from monai_ext.handlers._hooks.networks import network_of
from monai_ext.handlers._hooks.runs import BeforeStep, add_first
from monai_ext.handlers._state.batches import batch_size
from monai_ext.registry import register

_LOGGER = logging.getLogger("monai_ext.handlers")
_BOTTLENECK_SHARE = 1 / 3
_FEWEST_ITERATIONS = 10
_FEWEST_SECONDS = 0.2
_MEBIBYTE = 2**20


@dataclass
class _Tally:
    iterations: int = 0
    samples: int = 0
    waiting: float = 0.0
    total: float = 0.0

    def add(self, samples: int, waiting: float, total: float) -> None:
        self.iterations += 1
        self.samples += samples
        self.waiting += waiting
        self.total += total


@register
class ThroughputHandler(BoardHandler):
    """Write the share of time spent waiting for data, samples per second, time left, learning rates and memory.

    If more than a third of the time goes to waiting, it says so once, on the logger ``monai_ext.handlers``. The figures
    are those of the process that writes them.

    Args:
        log_dir: the folder of the event files.
        summary_writer: a ``SummaryWriter`` to use instead of ``log_dir``.
        interval: write after so many iterations, and at the end of each epoch.
        tag: what all tags start with.

    Example:
        >>> ThroughputHandler(log_dir="runs/first", interval=20).attach(trainer)
    """

    def __init__(
        self, *, log_dir: Folder = "./runs", summary_writer: Any = None, interval: int = 50, tag: str = "throughput"
    ) -> None:
        self._interval = at_least("interval", interval, 1)
        super().__init__(summary_writer, log_dir)
        self._tag = tag
        self._advised = False
        self._started()

    def attach(self, engine: Engine) -> None:
        """Time the engine's batches and iterations."""
        if engine.has_event_handler(self._started):
            return
        self._steps(engine)
        BeforeStep(engine, self._note_optimizer)
        engine.add_event_handler(Events.STARTED, self._started)
        engine.add_event_handler(Events.GET_BATCH_STARTED, self._batch_asked)
        add_first(engine, Events.GET_BATCH_COMPLETED, self._batch_came)
        add_first(engine, Events.ITERATION_COMPLETED, self._iteration_completed)  # Before any validation.
        add_first(engine, Events.EPOCH_COMPLETED, self._write)

    def _started(self) -> None:
        self._recent, self._run = _Tally(), _Tally()
        self._asked = self._came = self._finished = perf_counter()
        self._first_finished: float | None = None
        self._samples = 0
        self._rates: dict[int, list[Any]] = {}
        self._gpus: set[torch.device] | None = None

    def _batch_asked(self) -> None:
        self._asked = perf_counter()

    def _batch_came(self, engine: Engine) -> None:
        self._came = perf_counter()
        with self._guard.attempt("count the batch's samples in ThroughputHandler"):
            self._samples = batch_size(engine.state.batch)

    def _note_optimizer(self, optimizer: Optimizer) -> None:
        self._rates[id(optimizer)] = [group["lr"] for group in optimizer.param_groups if "lr" in group]
        if self._gpus is None:
            self._gpus = _gpus_of(each for group in optimizer.param_groups for each in group["params"])

    def _iteration_completed(self, engine: Engine) -> None:
        now = self._finished = perf_counter()
        self._recent.add(self._samples, self._came - self._asked, now - self._asked)
        if self._first_finished is None:  # The first iteration pays for starting workers and for compiling.
            self._first_finished = now
        else:
            self._run.add(self._samples, self._came - self._asked, now - self._asked)
        self._asked = self._came = now  # An engine with no loader fires no events for its batches.
        if self._recent.iterations >= self._interval:
            self._write(engine)

    def _write(self, engine: Engine) -> None:
        recent, self._recent = self._recent, _Tally()
        if not (recent.total and self._writes()):
            return
        with self._guard.attempt("measure the run in ThroughputHandler"):
            step = self._steps(engine).iteration(engine)
            for name, value in self._figures(engine, recent).items():
                self._summaries.scalar(f"{self._tag}/{name}", value, step)
            self._advise(engine, step)
            self._board.flush()

    def _figures(self, engine: Engine, recent: _Tally) -> dict[str, float]:
        state = engine.state
        figures = {
            "data_wait_share": recent.waiting / recent.total,
            "samples_per_second": recent.samples / recent.total,
            "memory_mib": psutil.Process().memory_info().rss / _MEBIBYTE,
        }
        last = getattr(state, "max_iters", None) or (state.max_epochs or 0) * (state.epoch_length or 0)
        if last and self._run.iterations and self._first_finished is not None:
            pace = (self._finished - self._first_finished) / self._run.iterations  # Validation included.
            figures["seconds_left"] = max(0, last - state.iteration) * pace
        rates = [float(rate) for groups in self._rates.values() for rate in groups]
        self._rates = {}
        figures |= {"learning_rate" + f"/{number}" * (len(rates) > 1): rate for number, rate in enumerate(rates)}
        if gpus := self._gpus_in_use(engine):
            figures["gpu_peak_memory_mib"] = max(map(torch.cuda.max_memory_allocated, gpus)) / _MEBIBYTE
        return figures

    def _gpus_in_use(self, engine: Engine) -> Collection[torch.device | int]:
        """Return the network's GPUs, else the optimizer's, else all of them: the current device may be unused."""
        if isinstance(network := network_of(engine, None), torch.nn.Module):
            return _gpus_of(network.parameters())
        if self._gpus is not None:
            return self._gpus
        return range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()

    def _advise(self, engine: Engine, step: int) -> None:
        run = self._run
        if self._advised or run.iterations < _FEWEST_ITERATIONS or run.waiting < _FEWEST_SECONDS:
            return
        if run.waiting > _BOTTLENECK_SHARE * run.total:
            self._advised = True
            workers = getattr(engine.state.dataloader, "num_workers", None)
            more = "" if workers is None else f"Raise num_workers (now {workers}), or cache or lighten the transforms."
            lines = [
                f"The data loader is the bottleneck: {run.waiting / run.total:.0%} of the time goes to waiting for it.",
                more,
            ]
            _LOGGER.warning(" ".join(lines).strip())
            self._summaries.text(f"{self._tag}/advice", lines, step)


def _gpus_of(parameters: Iterable[torch.Tensor]) -> set[torch.device]:
    return {each.device for each in parameters if each.is_cuda}
