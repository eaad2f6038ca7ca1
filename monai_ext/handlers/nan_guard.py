"""Catch a non-finite loss before it reaches the weights, and say where it came from."""

import functools
import itertools
import logging
import math
import os
from collections.abc import Iterator
from io import BytesIO
from typing import Any

import torch
from ignite.engine import Engine, Events
from monai.engines import IterationEvents
from tensorboard.compat import tf
from torch.nn import Module
from torch.optim import Optimizer
from torch.utils.hooks import RemovableHandle

from monai_ext.checks import one_of
from monai_ext.distributed import on_any_rank, rank, world_size
from monai_ext.handlers._board.handler import BoardHandler, Folder
from monai_ext.handlers._hooks import diagnosis
from monai_ext.handlers._hooks.networks import checked_network, dense_values, network_of, unwrapped
from monai_ext.handlers._hooks.runs import BeforeStep, add_first, on_run_end, overflowed
from monai_ext.handlers._state.batches import sample_names
from monai_ext.handlers._state.keys import Picker, loss_picker
from monai_ext.handlers._state.scalars import find_losses, is_number, named_losses
from monai_ext.handlers._state.shards import RankGroup
from monai_ext.registry import register

_LOGGER = logging.getLogger("monai_ext.handlers")
_MOST_CALLS = 16
_MOST_DIAGNOSES = 5  # Later alarms only name their files, so that a bad data set fills no disk.


class _Iteration:
    """What is known of the iteration under way."""

    def __init__(self, batch: Any, network: Module | None) -> None:
        self.batch = batch
        self.network = network
        self.calls: list[diagnosis.Call] = []
        self.loss: str | None = None
        self.gradient: tuple[torch.Tensor, str] | None = None
        self.stepped = self._training = False
        buffers = [] if network is None else network.named_buffers()
        self._buffers = [(name, each, each.clone()) for name, each in buffers if not torch.nn.parameter.is_lazy(each)]

    def note_call(self, network: Module, args: tuple, kwargs: dict[str, Any]) -> None:
        if torch.compiler.is_compiling():  # Noting the call would break the compiled graph.
            return
        # A hand-written loop may validate within an iteration.
        if not self.calls or (network.training == self._training and len(self.calls) < _MOST_CALLS):
            self._training = network.training
            self.calls.append(diagnosis.Call.now(network, args, kwargs))

    @torch.no_grad()
    def restore_buffers(self) -> None:
        """Undo the iteration's changes to buffers, since batch normalisation would keep a NaN in them for ever."""
        for path, buffer, before in self._buffers:
            *parents, name = path.split(".")
            setattr(functools.reduce(getattr, parents, self.network), name, buffer)  # A layer may have replaced it.
            if buffer.is_sparse or not torch.equal(buffer, before):  # An expanded constant cannot be written to.
                buffer.resize_as_(before).copy_(before)


@register
class NanGuardHandler(BoardHandler):
    """On a loss or gradient that is not finite, keep the weights as they were, explain it, and stop or skip.

    The explanation names the batch's files and the first input, weight or layer that went bad. It goes to the logger
    ``monai_ext.handlers`` and to TensorBoard. Gradients that overflow under a gradient scaler are no alarm.

    Args:
        network: by default the ``network`` of a MONAI engine. Without one, no layer can be named, and no running
            statistics can be put back.
        action: ``stop`` terminates the engine, and ``skip`` goes on with the next batch.
        log_dir: the folder of the event files. The first five bad batches are saved there as ``nan_batch_<step>.pt``,
            with a further number if that name is taken.
        summary_writer: a ``SummaryWriter`` to use, with its folder, instead of ``log_dir``.
        output_transform: a function or key that gives the loss, if it is not found unaided.

    Attributes:
        count: how many iterations have raised the alarm.
        report: the last explanation, or None.

    Example:
        >>> guard = NanGuardHandler(network, action="skip", log_dir="runs/first")
        >>> guard.attach(trainer)
    """

    def __init__(
        self,
        network: Module | None = None,
        *,
        action: str = "stop",
        log_dir: Folder = "./runs",
        summary_writer: Any = None,
        output_transform: Picker = find_losses,
    ) -> None:
        self.count = 0
        self.report: str | None = None
        self._network = checked_network(network)
        self._stops = one_of("action", action, ("stop", "skip")) == "stop"
        self._output_transform = loss_picker(output_transform)
        super().__init__(summary_writer, log_dir)
        self._folder = self._board.folder or os.fspath(getattr(self._board.writer, "log_dir", log_dir))
        self._now: _Iteration | None = None
        self._hook: RemovableHandle | None = None
        self._has_stale_nan = False

    def attach(self, engine: Engine) -> None:
        """Guard the engine's iterations. In a distributed run, attach on every rank; they stop or skip together."""
        if engine.has_event_handler(self._iteration_started):
            return
        self._steps(engine)
        BeforeStep(engine, self._before_step)
        engine.add_event_handler(Events.ITERATION_STARTED, self._iteration_started)
        if IterationEvents.LOSS_COMPLETED in engine._allowed_events:
            engine.add_event_handler(IterationEvents.LOSS_COMPLETED, self._loss_completed)
        add_first(engine, Events.ITERATION_COMPLETED, self._iteration_completed)  # Before any checkpoint is saved.
        on_run_end(engine, self._remove_hook)

    def _iteration_started(self, engine: Engine) -> None:
        self._remove_hook(engine)  # An iteration that was cut short never completes.
        network = network_of(engine, self._network)
        self._now = _Iteration(engine.state.batch, network)
        if network is not None:
            # The hook lasts one iteration, so that no copy or pickle of the network holds it.
            with self._guard.attempt("watch the network's layers in NanGuardHandler"):
                self._hook = network.register_forward_pre_hook(self._now.note_call, with_kwargs=True)

    def _remove_hook(self, _engine: Engine) -> None:
        if self._hook:
            self._hook.remove()
        self._hook = self._now = None

    def _loss_completed(self, engine: Engine) -> None:
        if self._now:
            self._now.loss = _not_finite(find_losses(engine.state.output))

    def _before_step(self, optimizer: Optimizer) -> None:
        now = self._now
        if now is None or overflowed(optimizer):
            return
        parameters = [each for group in optimizer.param_groups for each in group["params"] if each.grad is not None]
        gradients = [dense_values(each.grad) for each in parameters]
        bad = None
        if not torch.nn.utils.get_total_norm(gradients).isfinite():  # Finite gradients can overflow their norm.
            bad = next((each for each in reversed(parameters) if diagnosis.is_bad(each.grad)), None)
        if bad is not None and not self._has_stale_nan:
            now.gradient = (bad, diagnosis.described(bad.grad))
        self._has_stale_nan = False
        # The ranks share their gradients but not their losses, and must all do the same.
        if bad is not None or (now.loss and world_size() == 1):
            optimizer.zero_grad(set_to_none=True)  # An optimizer leaves a parameter with no gradient alone.
        else:
            now.stepped = True

    def _iteration_completed(self, engine: Engine) -> None:
        now = self._now
        self._remove_hook(engine)
        if now is None:
            return
        with self._guard.attempt("read the loss in NanGuardHandler"):
            now.loss = now.loss or _not_finite(self._output_transform(engine.state.output))
        if not on_any_rank(bool(now.loss or now.gradient)):
            return
        self.count += 1
        # With gradient accumulation, this batch's NaN reaches a later step, which must not raise a second alarm.
        self._has_stale_nan = not (now.gradient or now.stepped) and _holds_bad_gradients(now.network)
        if self._stops:
            engine.terminate()
        step, lines = self._steps(engine).iteration(engine), []
        with self._guard.attempt("explain the alarm in NanGuardHandler"):
            for line in self._explanation(now, step):
                lines.append(line)  # Appending one by one keeps the lines found before a failure.
        with self._guard.attempt("put the network's buffers back in NanGuardHandler"):
            now.restore_buffers()
        lines = RankGroup(None).gather(lines)
        lines.append("The run stops." if self._stops else "The run goes on with the next batch.")
        self.report = "\n".join(lines)
        if self._writes():
            _LOGGER.error(self.report)
            self._summaries.text("nan_guard", lines, step)
            self._board.flush()

    def _explanation(self, now: _Iteration, step: int) -> Iterator[str]:
        names = sample_names(now.batch)
        where = f"At iteration {step}" + f" on rank {rank()}" * (world_size() > 1)
        yield f"{where}, {now.loss or ('a gradient is not finite' if now.gradient else 'all is finite')}."
        if any(names):
            yield f"Files in the batch: {', '.join(map(str, names))}"
        if now.stepped:
            yield "The gradients were finite, and the optimizer has taken its step."
        if self.count > _MOST_DIAGNOSES:
            return
        stem = os.path.join(self._folder, f"nan_batch_{step}" + f"_rank{rank()}" * (world_size() > 1))
        with self._guard.attempt(f"save the batch in {self._folder}"):
            saved = {"batch": diagnosis.plain_data(now.batch, copy=True), "files": names, "iteration": step}
            torch.save(saved, content := BytesIO())
            tf.io.gfile.makedirs(self._folder)  # TensorBoard's file API also handles a remote folder.
            paths = (stem + f"_{number}" * (number > 1) + ".pt" for number in itertools.count(1))
            path = next(path for path in paths if not tf.io.gfile.exists(path))  # Keep an earlier run's file.
            with tf.io.gfile.GFile(path, "wb") as file:
                file.write(content.getvalue())
            yield f"The batch is saved in {path}"
        if cause := diagnosis.bad_input(now.batch, names):
            yield cause
        if later := self._cause_in_network(now, explained=bool(cause)):
            yield later

    def _cause_in_network(self, now: _Iteration, *, explained: bool) -> str | None:
        if now.network is None:
            return None if explained else "The batch is finite. Pass the network to have the layer named."
        network = unwrapped(now.network)
        now.restore_buffers()
        layer, output = diagnosis.bad_layer(network, now.calls) if now.calls else (None, None)
        if explained:
            return None
        if cause := diagnosis.bad_weight(network) or layer:
            return cause
        if output is None:
            return "The batch and the weights are finite. No layer can be named, since the network's call was not seen."
        if now.loss:
            return f"The batch and the network's output are finite ({output}), so look at the loss function."
        if now.gradient:
            name = next((name for name, each in network.named_parameters() if each is now.gradient[0]), "a parameter")
            return f"The forward pass is finite. The last layer with a bad gradient is {name}: {now.gradient[1]}."
        return None


def _not_finite(losses: Any) -> str | None:
    named = dict(named_losses(losses, "loss"))
    # The output may also hold a metric that is rightly NaN, such as the Dice of an empty mask.
    watched = {name: value for name, value in named.items() if "loss" in name.lower()} or named
    bad = (f"{name} is {value}" for name, value in watched.items() if is_number(value) and not math.isfinite(value))
    return next(bad, None)


def _holds_bad_gradients(network: Module | None) -> bool:
    return network is None or any(
        each.grad is not None and diagnosis.is_bad(each.grad) for each in network.parameters()
    )
