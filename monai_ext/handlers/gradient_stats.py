"""The size of each layer's gradients and weights."""

import itertools
import math
from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events
from torch.nn import Module
from torch.optim import Optimizer

from monai_ext.checks import at_least
from monai_ext.errors import InputError
from monai_ext.handlers._board.handler import BoardHandler, Folder
from monai_ext.handlers._hooks.networks import checked_network, dense_values, network_of, unwrapped
from monai_ext.handlers._hooks.runs import BeforeStep, overflowed
from monai_ext.registry import register
from monai_ext.visualize.inputs.arrays import as_array

_MOST_VALUES = 2**14  # A larger tensor is subsampled evenly for its histogram.


@register
class GradientStatsHandler(BoardHandler):
    """Write the L2 norms of each layer's gradients and weights, their totals, and histograms.

    It looks just before the optimizer's step, so gradients are unscaled, accumulated and clipped as the optimizer
    gets them, whenever the loop clears them. The tags are ``gradient_norm`` and ``weight_norm``, in total and by layer,
    and ``gradients/<parameter>`` and ``weights/<parameter>`` for the histograms.

    Args:
        network: by default the ``network`` of a MONAI engine.
        log_dir: the folder of the event files.
        summary_writer: a ``SummaryWriter`` to use instead of ``log_dir``.
        interval: look at the first step, and then at the first one after so many iterations.
        histograms: whether to write them, one for each parameter and one for its gradient.

    Example:
        >>> GradientStatsHandler(network, log_dir="runs/first", interval=20).attach(trainer)
    """

    def __init__(
        self,
        network: Module | None = None,
        *,
        log_dir: Folder = "./runs",
        summary_writer: Any = None,
        interval: int = 100,
        histograms: bool = True,
    ) -> None:
        self._network = checked_network(network)
        self._interval = at_least("interval", interval, 1)
        super().__init__(summary_writer, log_dir)
        self._histograms = histograms
        self._expects_network = True
        self._countdown = 0
        self._due: tuple[Module, int] | None = None
        self._norms: dict[str, dict[str, float]] = {}
        self._samples: dict[str, torch.Tensor] = {}

    def attach(self, engine: Engine) -> None:
        """Watch the optimizers that step within the engine's iterations."""
        if not engine.has_event_handler(self._iteration_started):
            self._steps(engine)
            BeforeStep(engine, self._before_step)
            engine.add_event_handler(Events.ITERATION_STARTED, self._iteration_started)
            engine.add_event_handler(Events.ITERATION_COMPLETED, self._iteration_completed)

    def _iteration_started(self, engine: Engine) -> None:
        self._countdown -= 1
        self._due = None
        if self._countdown <= 0 and self._writes():
            if (network := network_of(engine, self._network)) is not None:
                self._due = (network, self._steps(engine).iteration(engine))
            elif self._expects_network:
                self._guard.failed(
                    "write gradients", InputError("this engine names no network; pass it to GradientStatsHandler")
                )

    def _before_step(self, optimizer: Optimizer) -> None:
        if self._due and not overflowed(optimizer):
            with self._guard.attempt("measure the gradients in GradientStatsHandler"), torch.no_grad():
                self._measure(unwrapped(self._due[0]), optimizer)

    def _measure(self, network: Module, optimizer: Optimizer) -> None:
        stepped = {id(parameter) for group in optimizer.param_groups for parameter in group["params"]}
        scale = getattr(optimizer, "grad_scale", None)  # A fused optimizer does its own unscaling.
        for name, parameter in network.named_parameters():
            if id(parameter) not in stepped:
                continue
            tensors = {"weight": (parameter.detach(), 1.0)}
            if parameter.grad is not None:
                tensors["gradient"] = (dense_values(parameter.grad), 1.0 if scale is None else float(scale))
            for kind, (values, divisor) in tensors.items():
                wide = torch.promote_types(values.dtype, torch.float32)
                self._norms.setdefault(kind, {})[name] = float(torch.linalg.vector_norm(values, dtype=wide)) / divisor
                if self._histograms:
                    # A stride divisible by 2 or 3 would sample the same positions of every convolution kernel.
                    stride = next(n for n in itertools.count(values.numel() // _MOST_VALUES + 1) if n % 2 and n % 3)
                    self._samples[f"{kind}s/{name}"] = values.flatten()[::stride].to(wide) / divisor

    def _iteration_completed(self) -> None:
        if not (self._due and self._norms):
            return
        job = partial(self._write, self._norms, self._samples, self._due[1])
        self._norms, self._samples, self._countdown = {}, {}, self._interval
        self._submit(job, "write the gradients in GradientStatsHandler")

    def _write(self, norms: dict[str, dict[str, float]], samples: dict[str, torch.Tensor], step: int) -> None:
        for kind, by_parameter in norms.items():
            layers = defaultdict(list)
            for name, norm in by_parameter.items():
                layers[name.rpartition(".")[0] or name].append(norm)
            self._summaries.scalar(f"{kind}_norm", math.hypot(*by_parameter.values()), step)
            for layer, parts in layers.items():
                self._summaries.scalar(f"{kind}_norm/{layer}", math.hypot(*parts), step)
        for tag, values in zip(samples, map(as_array, samples.values()), strict=True):
            if (finite := values[np.isfinite(values)]).size:
                self._summaries.histogram(tag, finite, step)
