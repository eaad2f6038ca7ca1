"""A job's table, and the details beside it."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from monai_ext.io.identity import Outputs
from monai_ext.io.tables.cells import as_text_cell
from monai_ext.io.tables.predictions import csv_bytes, rows_of_own_table, write_rows
from monai_ext.jobs.journal import Record
from monai_ext.jobs.task import Columns, Entry, Result


class Table:
    def __init__(self, path: Path, columns: Columns, outputs: Outputs) -> None:
        self.path, self.details = path, details_beside(path)
        self._columns, self._outputs = columns, outputs
        self._header = [*columns.header, "warning"]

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
        rows = [self._header, *(self._row(name, result) for name, result in results)]
        self._outputs.write(self.path.parent, {self.path.name: csv_bytes(rows)})

    def append(self, name: str, result: Result) -> None:
        write_rows(self.path, "a", [self._row(name, result)])

    def write_details(self, entries: Iterable[Entry]) -> None:
        """Write them unless no scan has any."""
        rows = list(map(self._columns.details, entries))
        if any(any(row[1:]) for row in rows):
            self._outputs.write(self.path.parent, {self.details.name: csv_bytes([self._columns.details_header, *rows])})

    def _row(self, name: str, result: Result) -> list[str]:
        return [*self._columns.row(name, result), as_text_cell("; ".join(result.doubts))]


def details_beside(table: Path) -> Path:
    return table.parent / f"{table.stem}.details{table.suffix}"
