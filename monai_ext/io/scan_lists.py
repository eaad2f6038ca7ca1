"""The scans that a table of any kind lists, with their labels, splits and groups."""

import os
from pathlib import Path
from typing import NamedTuple

from monai_ext.errors import InputError
from monai_ext.io.datalists import read_datalist
from monai_ext.io.formats import format_of
from monai_ext.io.tables import (
    TEXT_SUFFIXES,
    NoHeaderError,
    TableRow,
    column_name,
    path_from_cell,
    read_text,
    read_text_table,
)

SPLITS = ("train", "val", "test")
SPLIT_NAMES = {split: split for split in SPLITS} | {
    "training": "train",
    "valid": "val",
    "validation": "val",
    "testing": "test",
}
_OPTIONAL = ("split", "group")
_OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")


class Entry(NamedTuple):
    where: str
    image: str
    """As the table has it."""
    path: Path
    label: str = ""
    split: str | None = None
    group: str | None = None


def is_table(path: Path) -> bool:
    return path.suffix.lower() in (*TEXT_SUFFIXES, ".xlsx", ".json", *_OTHER_SPREADSHEETS)


def listed_scans(table: Path, image_column: str | None) -> list[Entry]:
    """Read the image column, or a text file that is nothing but a path on each line."""
    image = column_name(image_column or "image")
    try:
        rows = _rows(table, [image], [])
    except NoHeaderError:
        if image_column or table.suffix.lower() not in TEXT_SUFFIXES or not (rows := _bare_paths(table)):
            raise
    return [_entry(table, row, image) for row in rows]


def labelled_scans(table: Path, image_column: str | None, label_column: str | None) -> list[Entry]:
    """Read all the columns that training uses. Only a label may be empty, for a split that is merely predicted."""
    image, label = column_name(image_column or "image"), column_name(label_column or "label")
    if image == label:
        raise InputError(f"the image and the label cannot both be the column {image!r}")
    optional = [name for name in _OPTIONAL if name not in (image, label)]
    entries = []
    for row in _rows(table, [image, label], optional):
        entry = _entry(table, row, image)
        split, group = (_filled(row, name) if name in optional and name in row.cells else None for name in _OPTIONAL)
        if split is not None and split.casefold() not in SPLIT_NAMES:
            raise InputError(f"{row.where}: the split {split!r} is none of {', '.join(SPLITS)}")
        text = row.cells.get(label, "")
        if text.lower().endswith((".nii", ".nii.gz", ".nrrd", ".mha", ".mhd")):
            raise InputError(f"{row.where}: the label {text!r} is a mask; classification needs a class for each scan")
        entries.append(entry._replace(label=text, split=split and SPLIT_NAMES[split.casefold()], group=group))
    _check_last_row(entries)
    return entries


def _check_last_row(entries: list[Entry]) -> None:
    """A total under the table would otherwise become a missing scan, and its sum a class."""
    *others, last = entries
    if others and not _names_a_scan(last.path) and all(_names_a_scan(entry.path) for entry in others):
        raise InputError(f"{last.where}: {last.image!r} is neither a scan nor a folder; remove any total or note")


def _names_a_scan(path: Path) -> bool:
    return os.path.isdir(path) or format_of(path) is not None


def _rows(table: Path, required: list[str], optional: list[str]) -> list[TableRow]:
    suffix = table.suffix.lower()
    if suffix in _OTHER_SPREADSHEETS:
        raise InputError(f"{table}: {suffix} is not supported; save the table as .xlsx or CSV UTF-8")
    if suffix == ".json":
        return read_datalist(table, [*required, *optional], SPLIT_NAMES)
    if suffix == ".xlsx":
        from monai_ext.io.workbooks import read_workbook

        return read_workbook(table, required, optional)
    return read_text_table(table, required, optional)


def _bare_paths(table: Path) -> list[TableRow]:
    """Without a header, the first line must show that this is a list: it names a scan, or a folder that exists."""
    lines = enumerate((line.strip().strip('"') for line in read_text(table).split("\n")), start=1)
    rows = [TableRow(f"{table}, line {number}", {"image": line}) for number, line in lines if line]
    if not rows:
        return []
    first = rows[0].cells["image"]
    path = path_from_cell(first, table)
    is_one_cell = os.path.exists(path) or not any(delimiter in first for delimiter in ",;\t|")
    return rows if is_one_cell and _names_a_scan(path) else []


def _entry(table: Path, row: TableRow, image: str) -> Entry:
    cell = _filled(row, image)
    if "\0" in cell:
        raise InputError(f"{row.where}: the {image} has a null character, which no path can")
    return Entry(row.where, cell, path_from_cell(cell, table))


def _filled(row: TableRow, name: str) -> str:
    if not row.cells.get(name):
        raise InputError(f"{row.where} has no {name}")
    return row.cells[name]
