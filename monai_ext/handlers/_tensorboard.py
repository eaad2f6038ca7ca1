"""What the TensorBoard handlers share."""

from typing import Any
from weakref import WeakKeyDictionary

from ignite.engine import Engine

from monai_ext.handlers._board import Board
from monai_ext.handlers._guard import Guard
from monai_ext.handlers._ranks import rank
from monai_ext.handlers._steps import Steps


class BoardMixin:
    """Goes before one of MONAI's TensorBoard handlers, which must be given the board's writer."""

    def _join(self, board: Board, summary_writer: Any, all_ranks: bool) -> None:
        self.all_ranks = all_ranks
        self.internal_writer = summary_writer is None
        self._board = board
        board.handler_count += 1
        self._guard = Guard()
        self._steps_by_engine: WeakKeyDictionary[Engine, Steps] = WeakKeyDictionary()

    def _steps(self, engine: Engine) -> Steps:
        if engine not in self._steps_by_engine:
            self._steps_by_engine[engine] = Steps(engine, self._board.resumes)
        return self._steps_by_engine[engine]

    def _writes(self) -> bool:
        # Asked at each write, because the process group may start after the handler is built.
        return self.all_ranks or rank() == 0
