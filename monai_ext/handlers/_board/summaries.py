"""The kinds of summary that a handler writes for an engine."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from monai_ext.handlers._board.board import Board
from monai_ext.handlers._board.steps import Steps
from monai_ext.visualize.record.tags import free_tag
from monai_ext.visualize.render.text import printable
from monai_ext.visualize.summaries import add_picture
from monai_ext.visualize.volumes import add_record

_BINS = 64


class Summaries(NamedTuple):
    board: Board
    steps: Steps | None = None

    def scalar(self, tag: str, value: Any, step: int) -> None:
        self.board.add(lambda writer, *point: writer.add_scalar(*point), tag, value, step, self.steps)

    def picture(self, tag: str, picture: np.ndarray | bytes, step: int) -> None:
        self.board.add(add_picture, tag, picture, step, self.steps)

    def volume(self, tag: str, record: bytes, step: int) -> None:
        with self.board.writing():
            self.board.add(add_record, free_tag(self.board.placed(tag, step), tag), record, step, self.steps)

    def histogram(self, tag: str, values: np.ndarray, step: int) -> None:
        self.board.add(lambda writer, *point: writer.add_histogram(*point, bins=_BINS), tag, values, step, self.steps)

    def text(self, tag: str, lines: Iterable[str], step: int) -> None:
        """Write lines as a block of code, which TensorBoard does not read as Markdown or HTML."""
        block = "\n".join(f"    {printable(line)}" for line in lines)
        self.board.add(lambda writer, *point: writer.add_text(*point), tag, block, step, self.steps)
