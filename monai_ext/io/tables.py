"""Tables of scans, as people and spreadsheets save them."""

import csv
from collections.abc import Sequence
from io import StringIO
from pathlib import Path
from typing import NamedTuple

from monai_ext.errors import InputError

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_DELIMITERS = ",;\t|"
# An open quote swallows the rest of a file without an error. It then swallows this last row too, which shows.
_END = "end of table"


class TableRow(NamedTuple):
    where: str
    """The file and line, for messages."""
    cells: dict[str, str]
    """The stripped text under each column that was asked for and exists."""


def read_table(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> list[TableRow]:
    """Read the named columns, none of whose cells may be empty. Names are given in lower case and match any case.

    The header is the first row that has the required columns; the delimiter is the one that makes it so.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text ({error.reason}); save it as CSV UTF-8") from error
    for delimiter in _DELIMITERS:
        lines = _split(text, delimiter, path)
        for index, (_, cells) in enumerate(lines):
            header = [cell.casefold() for cell in cells]
            if set(required) <= set(header):
                *body, (line, last) = lines[index + 1 :] or [(0, [])]
                if last != [_END]:
                    raise InputError(f"{path}, line {line}: a quote is opened and never closed")
                return _rows(path, header, body, [*required, *optional])
    first = next((line for line in text.splitlines() if line.strip()), None)
    found = "the file is empty" if first is None else f"its first line is {first[:80]!r}"
    raise InputError(f"{path} needs a header with the column(s) {', '.join(required)}; {found}")


def _split(text: str, delimiter: str, path: Path) -> list[tuple[int, list[str]]]:
    """Return the first line and the stripped cells of each row that is not empty, and then a row of `_END`."""
    reader = csv.reader(StringIO(f"{text}\n{_END}"), delimiter=delimiter, skipinitialspace=True)
    rows, line = [], 1
    try:
        for cells in reader:
            rows.append((line, [cell.strip() for cell in cells]))
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}; is a quote left open?") from error
    return [(line, cells) for line, cells in rows if any(cells)]


def _rows(path: Path, header: list[str], lines: list[tuple[int, list[str]]], wanted: list[str]) -> list[TableRow]:
    for name in wanted:
        if header.count(name) > 1:
            raise InputError(f"{path} has more than one column named {name!r}")
    columns = {name: header.index(name) for name in wanted if name in header}
    rows = []
    for line, cells in lines:
        where = f"{path}, line {line}"
        if [cell.casefold() for cell in cells] == header:  # Two tables joined end to end.
            continue
        if any(cells[len(header) :]):
            raise InputError(f"{where} has more cells than the header; put quotes around a cell that has a delimiter")
        row = {name: cells[column] if column < len(cells) else "" for name, column in columns.items()}
        for name, cell in row.items():
            if not cell:
                raise InputError(f"{where} has no {name}")
        rows.append(TableRow(where, row))
    if not rows:
        raise InputError(f"{path} has a header but no rows")
    return rows


def path_from_cell(cell: str, table: Path) -> Path:
    """Resolve a path against the table's folder, reading backslashes as Windows does unless such a file exists."""
    path = table.parent / (Path(cell).expanduser() if cell.startswith("~/") else cell)
    return table.parent / cell.replace("\\", "/") if "\\" in cell and not path.exists() else path
