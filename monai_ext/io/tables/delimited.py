"""Tables of scans, as people and spreadsheets save them."""

import csv
from collections.abc import Collection, Iterable, Mapping, Sequence
from io import StringIO
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from monai_ext.errors import InputError
from monai_ext.io.images.formats import stem_of
from monai_ext.wording import counted

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_DELIMITERS = ",;\t|"
# The csv module reads an unclosed quote to the end of the file without an error. This sentinel row reveals that.
_END = "end of table"
_TOP_ROWS = 10

Lines = list[tuple[str, list[str]]]
"""Where each row that is not empty stands, and its stripped cells."""


class TableRow(NamedTuple):
    where: str
    """The file and line, for messages."""
    cells: dict[str, str]
    """The stripped text under each column that was asked for and exists."""
    others: Mapping[str, str] = {}
    """The same for the other columns, by their headers as written."""


class NoHeaderError(InputError):
    """No row has the required columns."""


def column_name(text: str) -> str:
    """Headers match in any letter case, with any spacing, and however an accent is encoded."""
    return " ".join(normalize("NFC", text).replace("\ufeff", "").split()).casefold()


def read_text_table(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> list[TableRow]:
    """Read the columns with these `column_name`s.

    The header is the first row that has the required columns; the delimiter is the one that makes it so.
    """
    text, tried = read_text(path), []
    for delimiter in _DELIMITERS:
        lines, wrapped, complaint = _split(text, delimiter, path)
        if (start := header_index(lines, required)) is not None:
            if complaint:
                raise InputError(complaint)
            for where, _ in lines[start + 1 :] if wrapped else ():
                if where in wrapped and _swallows_rows(wrapped[where], delimiter, len(lines[start][1])):
                    raise InputError(
                        f"{where}: a stray quote joins the next {counted(len(wrapped[where]) - 1, 'line')} to it"
                    )
            return rows_under(path, lines, start, [*required, *optional])
        tried.append(lines)
    raise no_header(path, required, tried)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text ({error.reason}); save it as CSV UTF-8") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def header_index(lines: Lines, required: Collection[str]) -> int | None:
    return next((i for i, (_, cells) in enumerate(lines) if set(required) <= set(map(column_name, cells))), None)


def no_header(path: Path, required: Sequence[str], tables: Iterable[Lines]) -> NoHeaderError:
    """Show what was probably meant as the header: the first of the fullest rows near the top, which a title is not."""
    rows = [[cell for cell in cells if cell] for lines in tables for _, cells in lines[:_TOP_ROWS]]
    found = "the file is empty"
    if rows:
        flags = ", ".join(("--image-column", "--label-column", "--group-column or --split-column")[: len(required)])
        header = max(rows, key=len)
        found = f"its header seems to be {', '.join(header)[:200]!r}; name yours with {flags}"
    return NoHeaderError(
        f"{path} needs a header with the column{'s' * (len(required) > 1)} {', '.join(required)}; {found}"
    )


def rows_under(
    path: Path, lines: Lines, start: int, wanted: Sequence[str], *, is_delimited: bool = True
) -> list[TableRow]:
    """Read the rows that follow the header, which is at ``start``. The first wanted column is that of the scans."""
    header = list(map(column_name, lines[start][1]))
    for name in wanted:
        if header.count(name) > 1:
            raise InputError(f"{path} has more than one column named {name!r}")
    columns = {name: header.index(name) for name in wanted if name in header}
    for where, cells in lines[:start]:  # As after sorting a table with its header.
        if any(map(_names_a_scan, cells[columns[wanted[0]] :][:1])):
            raise InputError(f"{where} names a scan above the header; move the header to the top")
    rows = []
    for where, cells in lines[start + 1 :]:
        names = list(map(column_name, cells))
        if names == header:  # Two tables joined end to end.
            continue
        if is_delimited and any(cells[len(header) :]):
            raise InputError(f"{where} has more cells than the header; put quotes around a cell that has a delimiter")
        if len(columns) > 1 and columns.keys() <= set(names):
            raise InputError(f"{where} is a second header that differs from the first; give the table one header")
        filled = cells + [""] * (len(header) - len(cells))  # Spreadsheets leave out a row's last cells if empty.
        row = {name: filled[column] for name, column in columns.items()}
        pairs = zip(lines[start][1], header, filled, strict=False)
        rows.append(TableRow(where, row, {title: cell for title, name, cell in pairs if name not in columns}))
    if not rows:
        raise InputError(f"{path} has a header but no rows")
    return rows


def _split(text: str, delimiter: str, path: Path) -> tuple[Lines, dict[str, list[str]], str | None]:
    """Return the rows, the lines of each that has several, and what is wrong if this is the text's delimiter."""
    source = list(StringIO(f"{text}\n{_END}"))
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True)
    rows, wrapped, line = [], {}, 1
    try:
        for cells in reader:
            rows.append((f"{path}, line {line}", [cell.strip() for cell in cells]))
            if reader.line_num > line:
                wrapped[rows[-1][0]] = source[line - 1 : reader.line_num]
            line = reader.line_num + 1
    except csv.Error as error:
        return rows, wrapped, f"{path}, line {line}: {error}; is a quote left open?"
    where, last = rows.pop()
    complaint = None if last == [_END] else f"{where}: a quote is opened and never closed"
    return [(where, cells) for where, cells in rows if any(cells)], wrapped, complaint


def _swallows_rows(lines: list[str], delimiter: str, width: int) -> bool:
    """A note may run over several lines. Its quote then ends with its cell, and its lines do not read as rows."""
    try:
        list(csv.reader(map(str.rstrip, lines), delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    rows = [[cell.strip(' "\n') for cell in line.split(delimiter)] for line in lines if line.strip()]
    places = [place for place, cell in enumerate(rows[0]) if _names_a_scan(cell)]
    has_scan = any(place < len(row) and _names_a_scan(row[place]) for row in rows[1:] for place in places)
    is_stray = "".join(lines).count('"') == 2 and (
        lines[-1].rstrip().endswith('"') or '"' in lines[-1].split(delimiter)
    )
    return has_scan or (is_stray and all(len(row) == width for row in rows))


def _names_a_scan(cell: str) -> bool:
    return bool(stem_of(cell))
