"""The one place in this process through which handlers write to a TensorBoard folder."""

import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any
from weakref import WeakKeyDictionary, WeakSet, WeakValueDictionary

from ignite.engine import Engine, Events
from tensorboard.compat import tf
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from torch.utils.tensorboard import SummaryWriter

from monai_ext.errors import InputError, one_line
from monai_ext.handlers._board.drawing_thread import drawing_thread
from monai_ext.handlers._board.event_file import DirectWriter, is_remote
from monai_ext.handlers._board.run import Run
from monai_ext.handlers._board.steps import Resumes, Steps
from monai_ext.handlers._hooks.guard import Guard
from monai_ext.handlers._hooks.runs import on_run_end


class Board:
    """A folder's writer, with the run and the steps that its handlers share. Failed writes warn only once."""

    def __init__(self, writer: Any) -> None:
        self.writer = writer
        self.target = writer  # Where events go. It differs if the user's writer is on an earlier run's folder.
        self.resumes = Resumes()
        self._guard = Guard()
        self._task = f"write to TensorBoard's folder {getattr(writer, 'log_dir', writer)}"
        self.folder = str(writer.log_dir) if isinstance(writer, SummaryWriter) else None
        self.handler_count = 0
        self._last_writes: dict[str, tuple[int, int]] = {}
        self._steps: WeakKeyDictionary[Engine, Steps] = WeakKeyDictionary()
        self._lock = threading.RLock()
        self._run: Run | None = None
        self._waiting: WeakSet[Steps] = WeakSet()  # The engines that were attached after the run began.
        if isinstance(writer, DirectWriter):  # A user's own code may write to it too.
            writer.events.before_write = self._place

    def writing(self) -> AbstractContextManager[None]:
        return self._guard.attempt(self._task)

    def steps(self, engine: Engine) -> Steps:
        """Return the engine's steps, and from the first call on follow its runs."""
        if engine not in self._steps:
            self._steps[engine] = steps = Steps(engine, self.resumes)
            self._waiting.add(steps)
            engine.add_event_handler(Events.EPOCH_STARTED, self._epoch_started)
            drawing_thread.finish_with(engine)
            if self.folder and is_remote(self.folder):
                on_run_end(engine, self._upload)
        return self._steps[engine]

    def add(self, add: Callable[[Any, str, Any, int], None], tag: str, value: Any, step: int, by: Steps | None) -> None:
        # The lock keeps the drawing thread from writing between `_purge_from`'s events and this one.
        with self.writing(), self._lock:
            tag = self._place(tag, step).name(by, tag, int(step))
            self._purge_from(tag, step)
            add(self.target, tag, value, step)

    def placed(self, tag: str, step: int) -> Any:
        """The writer that this point will go to."""
        self._place(tag, step)
        return self.target

    def flush(self) -> None:
        with self.writing():
            self.target.flush()

    def _upload(self, _engine: Engine) -> None:
        if isinstance(self.target, DirectWriter):
            with self.writing():
                self.target.close()

    def _epoch_started(self, engine: Engine) -> None:
        """Start a new run, unless the engine was attached before this run began or runs inside one of its engines."""
        steps = self._steps[engine]
        outer = None if steps.is_trainer else drawing_thread.engine_around(engine)
        steps.is_evaluator = steps.is_evaluator or outer is not None
        leader = None if outer is None else _runs.get(outer)
        if self._run and (steps not in self._waiting or (leader and leader in (self._run, self._run.leader))):
            steps.is_late = steps.is_late or steps in self._waiting
            self._waiting.discard(steps)
        else:
            with self.writing(), self._lock:
                self._run, self._last_writes = Run(self.folder, steps, leader), {}
                self._waiting.clear()
        if leader and leader is not self._run:
            leader.followers.add(self)
        if self._run and (engine not in _runs or not _runs[engine].number):
            _runs[engine] = self._run

    def _place(self, tag: str, step: int) -> Run:
        with self._lock:
            run = self._run = self._run or Run(self.folder, None, None)
            if run.number is None and (folder := run.place(tag, int(step))):
                if isinstance(self.writer, DirectWriter):
                    self.writer.move_to(folder)
                else:
                    self.target = self.writer if folder == self.folder else DirectWriter(folder)
            return run

    def _purge_from(self, tag: str, step: int) -> None:
        """Have TensorBoard forget the tag's points from this step on, which a resumed run is about to write again.

        The fast loader does this by itself. For the Python loader, ``purge_step`` will not do: it cuts all tags at one
        step, but some count epochs and others iterations. In a file of version 1, a point whose step is below the
        previous event's cuts only its own tag, so we declare that version and put an empty summary one step ahead.
        """
        if self.folder and self._goes_back(tag, int(step)):
            events = self.target._get_file_writer()
            events.add_event(Event(file_version="brain.Event:1"))
            events.add_event(Event(summary=Summary()), step + 1)

    def _goes_back(self, tag: str, step: int) -> bool:
        # Two handlers of one engine may share a tag and a step. That is no resume.
        run = self.handler_count + self.resumes.count
        last = self._last_writes.get(tag)
        self._last_writes[tag] = (step, run)
        if last is None:
            return bool(self._run and self._run.continues)
        return step < last[0] or (step == last[0] and run != last[1])


_runs: WeakKeyDictionary[Engine, Run] = WeakKeyDictionary()
_boards: WeakValueDictionary[str | int, Board] = WeakValueDictionary()


def board_for(writer: Any, log_dir: str | os.PathLike[str] | None) -> Board:
    """Return the board of the user's writer or, without one, of the folder."""
    if writer is not None:
        return _boards.setdefault(id(writer), Board(writer))
    folder = str(DirectWriter(log_dir).log_dir)  # With no folder given, torch makes up a name.
    if not is_remote(folder):
        folder = os.path.realpath(folder)
    try:
        tf.io.gfile.makedirs(folder)
    except (OSError, ValueError, ImportError) as error:  # The last two are for a kind of remote store that is unknown.
        cause = getattr(error, "strerror", None) or one_line(error)
        raise InputError(f"cannot create the log folder {folder}: {cause}") from error
    return _boards.setdefault(folder, Board(DirectWriter(folder)))
