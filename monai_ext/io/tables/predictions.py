"""The predictions table: a header, then a row for each scan whose second cell is empty only if that scan failed."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from monai_ext.errors import InputError
from monai_ext.io.atomic import naming, write_files
from monai_ext.io.tables.cells import as_text_cell, from_text_cell

# Their names where a job writes a whole folder: of classes, of masks' volumes, and of masks' scores.
TABLE, VOLUMES, CASES = TABLES = ("predictions.csv", "volumes.csv", "cases.csv")
_NUMBERS = ("p_", "ml_", "dice_", "hd95_", "surface_dice_")


def header_for(classes: Sequence[str]) -> list[str]:
    return ["image", "prediction", *(f"p_{name}" for name in classes), "error"]


def row_for(
    name: str, classes: Sequence[str], probabilities: Sequence[float], error: str, chosen: int | None = None
) -> list[str]:
    """The prediction is the ``chosen`` class, or else the likeliest."""
    if error:
        return [as_text_cell(name), *[""] * (1 + len(classes)), as_text_cell(error)]
    prediction = classes[probabilities.index(max(probabilities)) if chosen is None else chosen]
    return [as_text_cell(name), as_text_cell(prediction), *map(repr, probabilities), ""]


def write_rows(path: Path, mode: str, rows: Iterable[Sequence[str]]) -> None:
    # No file stays open between rows, so however the run ends, the finished ones are in it.
    with naming(path), path.open(mode, encoding="utf-8", errors="backslashreplace", newline="") as file:
        csv.writer(file).writerows(rows)


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """In one step, and so that text stays text."""
    write_files(path.parent, {path.name: table_bytes(header, rows)})


def table_bytes(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    return csv_bytes([header, *([as_text_cell(c) if isinstance(c, str) else c for c in row] for row in rows)])


def csv_bytes(rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode(errors="backslashreplace")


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
            yield from rows
        except csv.Error as error:
            raise InputError(refusal) from error


def as_dataframe(path: Path) -> Any:
    """Names stay text, be they ``001`` or ``NA``. A scan that failed has NaN for its numbers."""
    try:
        import pandas
    except ModuleNotFoundError as error:
        raise InputError("a DataFrame needs pandas; run: pip install pandas") from error
    table = pandas.read_csv(path, dtype=str, keep_default_na=False)
    for name in table:
        is_number = name.startswith(_NUMBERS)
        table[name] = table[name].map((lambda cell: float(cell or "nan")) if is_number else from_text_cell)
    return table
