"""Named rows of numbers in a CSV file with no header."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from monai_ext.io.atomic import write_files
from monai_ext.io.tables.predictions import csv_bytes


class Row(NamedTuple):
    name: str | None
    values: np.ndarray


class Successor:
    """Where new rows go. If ``final`` holds earlier results, that is ``<name>.partial`` until they are whole."""

    def __init__(self, final: Path, replaces: bool = True) -> None:
        self.final = self.path = final
        if replaces and final.is_file() and final.stat().st_size:
            self.final = final.resolve()  # A link stays a link.
            self.path = self.final.with_name(f"{self.final.name}.partial")

    def finish(self, is_whole: bool) -> None:
        if self.path == self.final or not self.path.exists():
            return
        if is_whole:
            self.path = self.path.replace(self.final)
        else:
            warnings.warn(
                f"the run was cut short, so {self.final} is kept; the new rows are in {self.path}", stacklevel=2
            )


class RowFile:
    """The rows of one pass over the data. Each call closes the file, so its rows survive a crash of the process."""

    def __init__(self, path: Path, delimiter: str, overwrite: bool) -> None:
        self.path = path
        self._delimiter = delimiter
        self._kept: int | None = 0 if overwrite else None  # How many bytes earlier passes left.
        self._count = 0
        self._size: int | None = None

    def extend(self, rows: list[Row]) -> None:
        """Bring the file up to date with all rows so far. After a failed call, the next one makes up for it."""
        data = self._encode(rows[self._count :], self._count)
        if self._kept is None:
            data = self._take_over() + data
        size, self._size = self._size, None
        if size is None or not self.path.is_file() or self.path.stat().st_size < size:
            self.replace(rows)
            return
        with self.path.open("ab") as file:
            file.write(data)
        self._count, self._size = len(rows), size + len(data)

    def replace(self, rows: list[Row]) -> None:
        """Swap this pass's rows for others in one step."""
        earlier = self._earlier_rows()
        self._kept = len(earlier) if self._kept is None else self._kept
        data = earlier + _missing_newline(earlier) + self._encode(rows, 0)
        target = self.path.resolve()  # A link stays a link.
        write_files(target.parent, {target.name: data})
        self._count, self._size = len(rows), len(data)

    def _take_over(self) -> bytes:
        """Note where the earlier rows end, and return what must come before ours."""
        earlier = self._earlier_rows()
        self._kept = self._size = len(earlier)
        return _missing_newline(earlier)

    def _earlier_rows(self) -> bytes:
        return self.path.read_bytes()[: self._kept] if self._kept != 0 and self.path.is_file() else b""

    def _encode(self, rows: Iterable[Row], start: int) -> bytes:
        cells = (
            [str(number) if name is None else name, *values.astype(float).flat]
            for number, (name, values) in enumerate(rows, start)
        )
        return csv_bytes(cells, self._delimiter, newline="\n")


def _missing_newline(data: bytes) -> bytes:
    return b"\n" if data and not data.endswith(b"\n") else b""
