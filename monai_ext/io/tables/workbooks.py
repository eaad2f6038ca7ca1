"""Tables of scans in Excel's ``.xlsx`` files."""

import datetime
import warnings
from collections.abc import Sequence
from pathlib import Path

import openpyxl

from monai_ext.errors import InputError
from monai_ext.io.tables.delimited import Lines, TableRow, header_index, no_header, rows_under

_DATE = "\0"  # No cell can hold this character, so it marks those that hold a date.


def read_workbook(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> list[TableRow]:
    """Read the one visible sheet that has the required columns. A formula gives the value that was last saved."""
    sheets = _sheets(path)
    starts = {name: header_index(lines, required) for name, lines in sheets.items()}
    tables = {name: sheets[name][start:] for name, start in starts.items() if start is not None}
    if not tables:
        raise no_header(path, required, sheets.values())
    if len(tables) > 1:
        raise InputError(f"{path} has such a table on the sheets {', '.join(map(repr, tables))}; keep only one")
    (lines,) = tables.values()
    rows = rows_under(path, lines, [*required, *optional], is_delimited=False)
    for where, cells in rows:
        for name, cell in cells.items():
            if cell.startswith(_DATE):
                raise InputError(f"{where}: the {name} is stored as the date or time {cell[1:]}; format it as text")
    return rows


def _sheets(path: Path) -> dict[str, Lines]:
    sheets = {}
    try:
        # Its warnings are about styles and validation rules that it would lose on saving.
        with path.open("rb") as file, warnings.catch_warnings(action="ignore", category=UserWarning):
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False).worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # Some programs state too small a size, which would cut rows off.
                    rows = enumerate((list(map(_text, row)) for row in sheet.values), start=1)
                    sheets[sheet.title] = [
                        (f"{path}, sheet {sheet.title!r}, row {number}", cells) for number, cells in rows if any(cells)
                    ]
    except Exception as error:  # Whatever the zip and XML parsers stumble into.
        raise InputError(f"{path} is not a readable .xlsx workbook: {error}") from error
    return sheets


def _text(value: object) -> str:
    """What the cell would be in a CSV that Excel saves, were it not formatted."""
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return f"{_DATE}{value}"
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value).strip()
