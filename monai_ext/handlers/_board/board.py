"""The one place in this process through which handlers write to a TensorBoard folder."""

import os
import threading
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np
from ignite.engine import Engine
from tensorboard.compat import tf
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from torch.utils.tensorboard import SummaryWriter

from monai_ext.errors import InputError, one_line
from monai_ext.handlers._board.event_file import DirectWriter, is_remote
from monai_ext.handlers._board.painter import painter
from monai_ext.handlers._board.steps import Resumes, Steps
from monai_ext.handlers._hooks.guard import Guard
from monai_ext.handlers._hooks.runs import on_run_end
from monai_ext.visualize.record.tags import free_tag
from monai_ext.visualize.render.text import printable
from monai_ext.visualize.summaries import add_picture
from monai_ext.visualize.volumes import add_record

_BINS = 64


class Board:
    """A writer, and what the handlers that share it must agree on. A failed write costs one warning in all."""

    def __init__(self, writer: Any) -> None:
        self.writer = writer
        self.resumes = Resumes()
        self._guard = Guard()
        self._task = f"write to TensorBoard's folder {getattr(writer, 'log_dir', writer)}"
        self.handler_count = 0
        self._last_writes: dict[str, tuple[int, int]] = {}
        self._steps: WeakKeyDictionary[Engine, Steps] = WeakKeyDictionary()
        self._lock = threading.Lock()
        self._has_history: bool | None = None

    def writing(self) -> AbstractContextManager[None]:
        return self._guard.attempt(self._task)

    def steps(self, engine: Engine) -> Steps:
        """Return the engine's steps, and from the first call on follow its runs."""
        if engine not in self._steps:
            self._steps[engine] = Steps(engine, self.resumes)
            painter.finish_with(engine)
            if isinstance(self.writer, DirectWriter) and is_remote(str(self.writer.log_dir)):
                on_run_end(engine, self._upload)
        return self._steps[engine]

    def scalar(self, tag: str, value: Any, step: int) -> None:
        self._add(self.writer.add_scalar, tag, value, step)

    def picture(self, tag: str, picture: np.ndarray | bytes, step: int) -> None:
        self._add(partial(add_picture, self.writer), tag, picture, step)

    def volume(self, tag: str, record: bytes, step: int) -> None:
        with self.writing():
            self._add(partial(add_record, self.writer), free_tag(self.writer, tag), record, step)

    def histogram(self, tag: str, values: np.ndarray, step: int) -> None:
        self._add(partial(self.writer.add_histogram, bins=_BINS), tag, values, step)

    def text(self, tag: str, lines: Iterable[str], step: int) -> None:
        """Write lines as a block of code, which TensorBoard does not read as Markdown or HTML."""
        block = "\n".join(f"    {printable(line)}" for line in lines)
        self._add(self.writer.add_text, tag, block, step)

    def _add(self, add: Callable[[str, Any, int], None], tag: str, value: Any, step: int) -> None:
        # The painter's events must not come between those that make room and this one.
        with self.writing(), self._lock:
            self._make_room(tag, step)
            add(tag, value, step)

    def flush(self) -> None:
        with self.writing():
            self.writer.flush()

    def _upload(self, _engine: Engine) -> None:
        with self.writing():
            self.writer.close()

    def _make_room(self, tag: str, step: int) -> None:
        """Have TensorBoard forget the tag's points from this step on, which a resumed run is about to write again.

        Its fast loader does so unasked. Its Python loader offers two ways. ``purge_step`` cuts all tags at one step,
        though some count epochs and others iterations. In a file of version 1, a point whose step is below the
        previous event's cuts only its own tag, so we declare that version and put an empty summary one step ahead.
        """
        if isinstance(self.writer, SummaryWriter) and self._goes_back(tag, int(step)):
            events = self.writer._get_file_writer()
            events.add_event(Event(file_version="brain.Event:1"))
            events.add_event(Event(summary=Summary()), step + 1)

    def _goes_back(self, tag: str, step: int) -> bool:
        if self._has_history is None:
            own_files = 0 if isinstance(self.writer, DirectWriter) else 1
            self._has_history = _count_event_files(str(self.writer.log_dir)) > own_files
        # Within one run a trainer and an evaluator may share a tag and a step. That is no resume.
        run = self.handler_count + self.resumes.count
        last = self._last_writes.get(tag)
        self._last_writes[tag] = (step, run)
        return self._has_history if last is None else step < last[0] or (step == last[0] and run != last[1])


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


def _count_event_files(folder: str) -> int:
    return sum("tfevents" in name for name in tf.io.gfile.listdir(folder)) if tf.io.gfile.isdir(folder) else 0
