"""The thread on which all handlers draw."""

import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from weakref import WeakKeyDictionary

from ignite.engine import Engine, Events

from monai_ext.handlers._hooks.guard import Guard
from monai_ext.handlers._hooks.runs import on_run_end

MOST_JOBS = 6


class DrawingThread:
    """Runs jobs in their order. A full queue makes the caller wait, so no picture is lost and memory is bounded.

    A job computes with NumPy, never torch. A parallel operation would start a second team of OpenMP threads. After
    that, libgomp no longer lets any team spin, and a small network's steps on a CPU take half as long again.
    """

    def __init__(self) -> None:
        self._reset()
        self._running: WeakKeyDictionary[Engine, int] = WeakKeyDictionary()

    def _reset(self) -> None:
        self._pool = ThreadPoolExecutor(1, "monai_ext-drawing")
        self._jobs: deque[tuple[Future[None], Guard, str]] = deque()
        self._lock = threading.Lock()

    def submit(self, job: Callable[[], None], guard: Guard, task: str) -> None:
        """Queue a job that owns its data. If it fails, the guard warns "cannot <task>" on the caller's thread."""
        with self._lock:
            self._collect(MOST_JOBS - 1)
            self._jobs.append((self._pool.submit(job), guard, task))
        if threading.get_ident() not in self._running.values():  # Outside a run, nothing would wait for the job later.
            self.finish()

    def finish(self) -> None:
        with self._lock:
            self._collect(0)

    def finish_with(self, engine: Engine) -> None:
        """Finish all jobs before the engine's run ends or, if it runs inside another such engine, that one's."""
        if not engine.has_event_handler(self._started):
            engine.add_event_handler(Events.EPOCH_STARTED, self._started)
            on_run_end(engine, self._ended)

    def engine_around(self, engine: Engine) -> Engine | None:
        """The last engine that was started on this thread before this one, and is still running."""
        running = [other for other, thread in self._running.items() if thread == threading.get_ident()]
        return next(reversed(running[: running.index(engine)] if engine in running else running), None)

    def _started(self, engine: Engine) -> None:
        self._running[engine] = threading.get_ident()

    def _ended(self, engine: Engine) -> None:
        self._running.pop(engine, None)
        if threading.get_ident() not in self._running.values():
            self.finish()

    def _collect(self, most_left: int) -> None:
        while self._jobs and (len(self._jobs) > most_left or self._jobs[0][0].done()):
            self._jobs[0][0].exception()  # Wait while the job is still queued, so that a Ctrl-C does not lose it.
            future, guard, task = self._jobs.popleft()
            with guard.attempt(task):
                future.result()


drawing_thread = DrawingThread()
if hasattr(os, "register_at_fork"):  # A child has none of its parent's threads.
    os.register_at_fork(after_in_child=drawing_thread._reset)
