"""A job's table and the details beside it, and which files it may replace."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from monai_ext.errors import InputError
from monai_ext.io.atomic import write_files
from monai_ext.io.tables.predictions import rows_of_own_table, write_rows
from monai_ext.jobs.journal import Journal, Record
from monai_ext.jobs.task import Columns, Entry, Result

_WAY_OUT = "choose another path or pass --overwrite"


class Table:
    def __init__(self, path: Path, columns: Columns) -> None:
        self.path = path
        self.details = details_beside(path)
        self._columns = columns

    def earlier_records(self, journal: Journal, names: Iterable[str]) -> list[Record] | None:
        """Return the results to go on from, or None if there is no table yet. Refuse one that is not this job's."""
        self._check_details()
        rows = list(rows_of_own_table(self.path, self._columns.header))
        if not self.path.exists() or not self.path.stat().st_size:
            return None
        stored = journal.stored_settings()
        if stored is None:
            raise InputError(f"{self.path} exists, with no record of the model that it came from; {_WAY_OUT}")
        if stored.get("model") != journal.settings["model"]:
            raise InputError(f"{self.path} holds results from another model; {_WAY_OUT}")
        for key, now in journal.settings.items():
            if stored.get(key) != now:
                raise InputError(f"{self.path} holds results for {key} {stored.get(key)}, not {now}; {_WAY_OUT}")

        records, written, wanted = list(journal.records()), set(), set(names)
        for _, name, result, _ in records:
            if name not in wanted:
                raise InputError(f"{self.path} holds results for other scans, such as {name}; {_WAY_OUT}")
            written.add(_encoded([self._columns.row(name, result)]))
        for number, row in enumerate(rows, 1):
            text = _encoded([row])
            if row[1:2] in ([], [""]) or text in written:
                continue
            torn = number == len(rows) and any(whole.startswith(text.rstrip(b'"\r\n')) for whole in written)
            if not torn:
                raise InputError(
                    f"{self.path} has been changed: this job did not write its row for {row[0]}; {_WAY_OUT}"
                )
        return records

    def write(self, results: Iterable[tuple[str, Result]]) -> None:
        """Replace the table in one step, so that a full disk leaves the rows that were there."""
        rows = [self._columns.header, *(self._columns.row(name, result) for name, result in results)]
        write_files(self.path.parent, {self.path.name: _encoded(rows)})

    def append(self, name: str, result: Result) -> None:
        write_rows(self.path, "a", [self._columns.row(name, result)])

    def write_details(self, entries: Iterable[Entry]) -> None:
        """Write them unless no scan has any."""
        rows = list(map(self._columns.details, entries))
        if any(any(row[1:]) for row in rows):
            write_files(self.path.parent, {self.details.name: _encoded([self._columns.details_header, *rows])})

    def _check_details(self) -> None:
        start = _encoded([self._columns.details_header])
        if self.details.exists():
            with self.details.open("rb") as file:
                if file.read(len(start)) != start:
                    raise InputError(f"{self.details} exists and is not the details of a prediction; {_WAY_OUT}")


def details_beside(table: Path) -> Path:
    return table.parent / f"{table.stem}.details{table.suffix}"


def _encoded(rows: Iterable[Sequence[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode(errors="backslashreplace")
