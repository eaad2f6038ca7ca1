"""Tables of scans in Excel's ``.xlsx`` files."""

import datetime
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import openpyxl
from openpyxl.cell.read_only import EMPTY_CELL

from monai_ext.errors import InputError
from monai_ext.io.tables.delimited import Lines, TableRow, header_index, no_header, rows_under

_UNUSABLE = "\0"  # No cell can hold this character, so it marks what is wrong with one, should its column be read.
_MOST_BYTES = 256 * 2**20
_MOST_ROWS = 1_000_000
_MOST_COLUMNS = 10_000
_MOST_CELLS = 20_000_000
_LAST_ROW = 2**20

_Place = tuple[str, int, int]
"""A cell's sheet, row and column."""


def read_workbook(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> list[TableRow]:
    """Read the one visible sheet that has the required columns. A formula gives the value that was last saved."""
    sheets = _sheets(path)
    starts = {name: start for name, lines in sheets.items() if (start := header_index(lines, required)) is not None}
    if not starts:
        raise no_header(path, required, sheets.values())
    if len(starts) > 1:
        raise InputError(f"{path} has such a table on the sheets {', '.join(map(repr, starts))}; keep only one")
    ((sheet, start),) = starts.items()
    rows = rows_under(path, sheets[sheet], start, [*required, *optional], is_delimited=False)
    for where, cells, _ in rows:
        for name, cell in cells.items():
            if cell.startswith(_UNUSABLE):
                raise InputError(f"{where}: the {name} {cell[1:]}")
    return rows


def _sheets(path: Path) -> dict[str, Lines]:
    try:
        # openpyxl's warnings are about styles and validation rules that it would lose on saving.
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            texts = _texts(file)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except Exception as error:  # The zip and XML parsers raise many kinds of error.
        raise InputError(f"{path} is not a readable .xlsx workbook: {error}") from error
    rows: dict[tuple[str, int], list[str]] = {}
    for (sheet, row, column), text in texts.items():
        if text:
            cells = rows.setdefault((sheet, row), [])
            cells += [*[""] * (column - 1 - len(cells)), text]
    sheets: dict[str, Lines] = {}
    for (sheet, row), cells in rows.items():
        sheets.setdefault(sheet, []).append((f"{path}, sheet {sheet!r}, row {row}", cells))
    return sheets


def _texts(file: BinaryIO) -> dict[_Place, str]:
    """openpyxl gives either the formulas or their values, so a workbook that has any is read twice."""
    if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > _MOST_BYTES:
        raise InputError(f"unpacked, it is past the limit of {_MOST_BYTES >> 20} MiB; save the table as CSV UTF-8")
    texts, formulas = {}, set()
    for place, cell in _cells(file, saved_values=False):
        if cell.value is None:
            continue
        if place[1] > _MOST_ROWS or place[2] > _MOST_COLUMNS:
            limit = f"{_MOST_ROWS:,} rows and {_MOST_COLUMNS:,} columns"
            raise InputError(f"the cell {cell.coordinate} of the sheet {place[0]!r} is past the limit of {limit}")
        texts[place] = _text(cell.value)
        if cell.data_type == "f":
            formulas.add(place)
    for place, cell in _cells(file, saved_values=True) if formulas else ():
        if place in formulas:
            unsaved = f"is a formula with no saved value, in {cell.coordinate}; open the file in Excel and save it"
            is_unsaved = cell.value is None and cell.data_type == "n"  # One that gives empty text has the type str.
            texts[place] = _UNUSABLE + unsaved if is_unsaved else _text(cell.value)
    return texts


def _cells(file: BinaryIO, *, saved_values: bool) -> Iterator[tuple[_Place, Any]]:
    count = 0
    for sheet in openpyxl.load_workbook(file, read_only=True, data_only=saved_values, keep_links=False).worksheets:
        sheet.reset_dimensions()  # Some programs state too small a size, which would cut rows off.
        for number, row in enumerate(sheet.rows if sheet.sheet_state == "visible" else (), start=1):
            count += len(row)  # openpyxl fills the gaps.
            if count > _MOST_CELLS or number > _LAST_ROW:
                raise InputError(
                    f"with its empty cells, the sheet {sheet.title!r} is past the limit of {_MOST_CELLS:,} cells "
                    f"or {_MOST_ROWS:,} rows; delete the rows and columns beyond the table"
                )
            for cell in row:
                if cell is not EMPTY_CELL:
                    yield (sheet.title, number, cell.column), cell


def _text(value: object) -> str:
    """What the cell would be in a CSV that Excel saves, were it not formatted."""
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return f"{_UNUSABLE}is stored as the date or time {value}; format it as text"
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value).strip()
