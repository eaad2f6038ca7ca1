"""Hooks that ignite lacks: before all other handlers, at any end of a run, and before an optimizer's step."""

import threading
import weakref
from collections.abc import Callable
from typing import Any

from ignite.engine import Engine, Events
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.utils.hooks import RemovableHandle


def add_first(engine: Engine, event: Any, handler: Callable[..., None]) -> None:
    """Add an event handler ahead of those that the engine has."""
    engine.add_event_handler(event, handler)
    handlers = engine._event_handlers[event]
    handlers.insert(0, handlers.pop())


def on_run_end(engine: Engine, callback: Callable[[Engine], None]) -> None:
    """Call back at least once before ``run`` returns or raises, without changing whether an exception is raised."""
    for event in (Events.COMPLETED, Events.TERMINATE, Events.INTERRUPT):
        engine.add_event_handler(event, callback)
    # Ours goes first, because a handler that re-raises, as MONAI's do, keeps the later ones from running.
    add_first(engine, Events.EXCEPTION_RAISED, _OnException(engine, callback))


def is_whole_epoch(engine: Engine | None) -> bool:
    """At an epoch's end, tell whether all its batches were run."""
    if engine is None or not (engine.should_terminate or engine.should_terminate_single_epoch):
        return True
    state = engine.state
    return bool(state.epoch_length and state.iteration and state.iteration % state.epoch_length == 0)


class _OnException:
    """Holds the engine weakly, since ignite also fires the event while it frees an interrupted engine."""

    def __init__(self, engine: Engine, callback: Callable[[Engine], None]) -> None:
        self._engine = weakref.ref(engine)
        self._callback = callback

    def __call__(self, error: BaseException) -> None:
        if (engine := self._engine()) is None:
            return
        self._callback(engine)
        # Ignite re-raises only if the event has no handler, so we do it when all the handlers are ours.
        if engine._event_handlers[Events.EXCEPTION_RAISED][-1][0] is self:
            raise error


class BeforeStep:
    """Calls back just before any optimizer steps within one of the engine's iterations.

    It uses PyTorch's global hook, because a plain engine does not list its optimizers. A gradient scaler has
    unscaled the gradients by then, and does not step at all after an overflow, unless the optimizer is fused.
    A step with a closure, as Lightning takes it, has no gradients until the closure has run.
    """

    def __init__(self, engine: Engine, callback: Callable[[Optimizer], None]) -> None:
        self._callback = callback
        self._hook: RemovableHandle | None = None
        self._thread: int | None = None
        engine.add_event_handler(Events.ITERATION_STARTED, self._open)
        add_first(engine, Events.ITERATION_COMPLETED, self._close)
        on_run_end(engine, self._remove)

    def _open(self, _engine: Engine) -> None:
        self._thread = threading.get_ident()
        self._hook = self._hook or register_optimizer_step_pre_hook(self._before_step)

    def _close(self, _engine: Engine) -> None:
        self._thread = None

    def _remove(self, _engine: Engine) -> None:
        if self._hook:
            self._hook.remove()
        self._hook = self._thread = None

    def _before_step(self, optimizer: Optimizer, args: tuple, kwargs: dict[str, Any]) -> tuple | None:
        if self._thread != threading.get_ident():
            return None
        closure = args[1] if len(args) == 2 else kwargs.get("closure")
        if not callable(closure):
            self._callback(optimizer)
            return None

        def then_call_back() -> Any:
            loss = closure()
            self._callback(optimizer)
            return loss

        return ((args[0], then_call_back), kwargs) if len(args) == 2 else (args, kwargs | {"closure": then_call_back})


def overflowed(optimizer: Optimizer) -> bool:
    """Tell whether a gradient scaler has told this fused optimizer to pass over its step."""
    return bool(getattr(optimizer, "found_inf", False))
