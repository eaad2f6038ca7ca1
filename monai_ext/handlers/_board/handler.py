"""What the TensorBoard handlers share."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from ignite.engine import Engine

from monai_ext.distributed import rank
from monai_ext.handlers._board.board import Board, board_for
from monai_ext.handlers._board.drawing_thread import drawing_thread
from monai_ext.handlers._board.steps import Steps
from monai_ext.handlers._board.summaries import Summaries
from monai_ext.handlers._hooks.guard import Guard

Folder = str | os.PathLike[str]
Pictures = Callable[[], Iterable[tuple[str, np.ndarray | bytes]]]


class BoardMixin:
    """Goes before one of MONAI's TensorBoard handlers, which must be given the board's writer."""

    def _join(self, board: Board, summary_writer: Any, all_ranks: bool) -> None:
        self.all_ranks = all_ranks
        self.internal_writer = summary_writer is None
        self._board, self._summaries = board, Summaries(board)
        board.handler_count += 1
        self._guard = Guard()

    def _steps(self, engine: Engine) -> Steps:
        """Return the engine's steps, and make `_summaries` write on behalf of this engine."""
        self._summaries = Summaries(self._board, steps := self._board.steps(engine))
        return steps

    def _writes(self) -> bool:
        # Asked at each write, because the process group may start after the handler is built.
        return self.all_ranks or rank() == 0

    def _submit(self, job: Callable[[], None], task: str) -> None:
        """Run a job on the drawing thread, and then flush. Nothing else may change the job's data."""

        def run() -> None:
            try:
                job()
            finally:
                self._board.flush()

        drawing_thread.submit(run, self._guard, task)

    def _draw(self, pictures: Pictures, step: int, subject: str) -> None:
        """Draw and write tagged pictures on the drawing thread."""
        job = partial(_write_pictures, self._summaries, pictures, step)
        self._submit(job, f"draw {subject} in {type(self).__name__}")


class BoardHandler(BoardMixin):
    """The base of the handlers that MONAI lacks."""

    def __init__(self, summary_writer: Any, log_dir: Folder) -> None:
        self._join(board_for(summary_writer, log_dir), summary_writer, all_ranks=False)


def _write_pictures(summaries: Summaries, pictures: Pictures, step: int) -> None:
    for tag, picture in pictures():
        summaries.picture(tag, picture, step)
