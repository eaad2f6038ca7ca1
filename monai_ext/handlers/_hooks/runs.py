"""Hooks that ignite lacks: going first, the end of a run however it comes, and the optimizer's step."""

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
    """Call back at least once before ``run`` returns or raises, and leave the fate of an exception as it was."""
    for event in (Events.COMPLETED, Events.TERMINATE, Events.INTERRUPT):
        engine.add_event_handler(event, callback)
    # First, because a handler that re-raises, as MONAI's do, keeps the later ones from running.
    add_first(engine, Events.EXCEPTION_RAISED, _OnException(engine, callback))


def is_whole_epoch(engine: Engine | None) -> bool:
    """At an epoch's end, tell whether all its batches were run."""
    if engine is None or not (engine.should_terminate or engine.should_terminate_single_epoch):
        return True
    state = engine.state
    return bool(state.epoch_length and state.iteration and state.iteration % state.epoch_length == 0)


class _OnException:
    """Has its own weak reference, since ignite fires the event even while it discards an interrupted engine."""

    def __init__(self, engine: Engine, callback: Callable[[Engine], None]) -> None:
        self._engine = weakref.ref(engine)
        self._callback = callback

    def __call__(self, error: BaseException) -> None:
        if (engine := self._engine()) is None:
            return
        self._callback(engine)
        # Ignite raises only if there is no handler at all. Ours come first, so this tells whether there are others.
        if engine._event_handlers[Events.EXCEPTION_RAISED][-1][0] is self:
            raise error


class BeforeStep:
    """Calls back just before any optimizer steps within one of the engine's iterations.

    PyTorch's global hook serves, because a plain engine does not say which optimizers it has. A gradient scaler has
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
