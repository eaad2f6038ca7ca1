"""The predictions table: a header, then a row for each scan whose second cell is empty only if that scan failed."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from monai_ext.errors import InputError
from monai_ext.io.atomic import naming
from monai_ext.io.tables.cells import as_text_cell, from_text_cell

# The tables in a job's output folder: one result for each scan, the masks' volumes, and the masks' scores.
TABLE, VOLUMES, CASES = TABLES = ("predictions.csv", "volumes.csv", "cases.csv")
LABELLED = "predictions.labelled.csv"
_TEXT_COLUMNS = ("image", "prediction", "mask", "error", "warning")
_NEEDS_QUOTES = re.compile(r'["\r\n]')


def class_columns(classes: Sequence[str]) -> list[str]:
    return ["prediction", *(f"p_{name}" for name in classes)]


def job_folder(table: Path) -> Path:
    """The hidden folder that records the job which wrote the table."""
    return table.parent / f".{table.name}.job"


def csv_bytes(rows: Iterable[Iterable[object]], delimiter: str = ",", newline: str = "\r\n") -> bytes:
    """Text stays text in a spreadsheet, and None is an empty cell.

    The quoting is that of ``csv.writer``, which refuses the delimiters of several characters that MONAI takes.
    """

    def quoted(cell: object) -> str:
        text = as_text_cell(cell) if isinstance(cell, str) else "" if cell is None else str(cell)
        return '"' + text.replace('"', '""') + '"' if delimiter in text or _NEEDS_QUOTES.search(text) else text

    def line(row: Iterable[object]) -> str:
        cells = list(map(quoted, row))
        return ('""' if cells == [""] else delimiter.join(cells)) + newline  # Readers skip a blank line.

    return "".join(map(line, rows)).encode(errors="backslashreplace")


def write_rows(path: Path, mode: str, rows: Iterable[Iterable[object]]) -> None:
    # No file stays open between rows, so however the run ends, the finished ones are in it.
    with naming(path), path.open(f"{mode}b") as file:
        file.write(csv_bytes(rows))


def rows_of_own_table(path: Path, header: list[str]) -> Iterator[list[str]]:
    """Yield the rows of an earlier table at this path, if any, and refuse a file that is something else."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a CSV file")
    if not path.is_file() or not path.stat().st_size:
        return
    refusal = f"{path} exists and is not a predictions table for these classes; choose another path or pass --overwrite"
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        rows = csv.reader(file)
        try:
            if next(rows, None) != header:
                raise InputError(refusal)
            yield from ([*map(from_text_cell, row)] for row in rows)
        except csv.Error as error:
            raise InputError(refusal) from error


def as_dataframe(path: Path) -> Any:
    """Names stay text, be they ``001`` or ``NA``. A scan that failed has NaN for its numbers."""
    try:
        import pandas
    except ModuleNotFoundError as error:
        raise InputError("a DataFrame needs pandas; run: pip install pandas") from error
    table = pandas.read_csv(path, dtype=str, keep_default_na=False)
    holds_measurements = list(table)[1:3] == ["prediction", "error"]
    for name in table:
        table[name] = table[name].map(from_text_cell)
        if name not in _TEXT_COLUMNS or (name == "prediction" and holds_measurements):
            with suppress(ValueError):
                table[name] = table[name].map(lambda cell: float(cell or "nan"))
    return table
