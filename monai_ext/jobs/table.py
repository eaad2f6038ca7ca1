"""A job's table, and the details beside it."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from monai_ext.io.identity import Outputs
from monai_ext.io.tables.predictions import csv_bytes, rows_of_own_table, write_rows
from monai_ext.jobs.journal import Record
from monai_ext.tasks.predictor import Predictor, Result, Row


class Table:
    def __init__(self, path: Path, predictor: Predictor, outputs: Outputs) -> None:
        self.path, self.details = path, details_beside(path)
        self._predictor, self._outputs = predictor, outputs
        self._header = ["image", *predictor.columns, "error", "warning"]

    def rows(self) -> list[list[str]]:
        """Those that are there now. A file with another header is refused."""
        return list(rows_of_own_table(self.path, self._header))

    def first_edited(self, records: Sequence[Record]) -> str | None:
        """Return the scan of a row that no record accounts for. Rows may be missing, and the last may be torn."""
        rows, written = self.rows(), {csv_bytes([self._row(record.name, record.result)]) for record in records}
        for number, row in enumerate(rows, 1):
            text = csv_bytes([row])
            if row[1:2] in ([], [""]) or text in written:
                continue
            if number < len(rows) or not any(whole.startswith(text.rstrip(b'"\r\n')) for whole in written):
                return row[0]
        return None

    def write(self, results: Iterable[tuple[str, Result]]) -> None:
        """Replace the table in one step, so that a full disk leaves the rows that were there."""
        rows = [self._row(name, result) for name, result in results]
        self._outputs.write(self.path.parent, {self.path.name: csv_bytes([self._header, *rows])})

    def append(self, name: str, result: Result) -> None:
        write_rows(self.path, "a", [self._row(name, result)])

    def write_details(self, rows: Iterable[Row]) -> None:
        """Write them unless no scan has any."""
        details = [[row.sample.name, *self._predictor.details(row), "; ".join(row.result.doubts)] for row in rows]
        if any(cell not in (None, "") for row in details for cell in row[1:]):
            header = ["image", *self._predictor.detail_columns, "warning"]
            self._outputs.write(self.path.parent, {self.details.name: csv_bytes([header, *details])})

    def _row(self, name: str, result: Result) -> list[object]:
        cells = self._predictor.cells(result.values) if result.values else [None] * len(self._predictor.columns)
        return [name, *cells, result.error, "; ".join(result.doubts)]


def details_beside(table: Path) -> Path:
    return table.parent / f"{table.stem}.details{table.suffix}"
