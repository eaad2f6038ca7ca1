"""Lists of scans in JSON, as the Medical Segmentation Decathlon and MONAI write them."""

import json
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from monai_ext.errors import InputError
from monai_ext.io.documents import read_document
from monai_ext.io.tables.delimited import TableRow, column_name


def read_datalist(path: Path, columns: Sequence[str], splits: Collection[str]) -> list[TableRow]:
    """Read a list of entries, or a mapping with such a list under the name of each split.

    Args:
        path: the file.
        columns: the keys to read. An entry that is only text is the value of the first.
        splits: the names that a list may stand under. Its entries get that name as their ``split``.
    """
    document = read_document(path)
    lists = _lists(path, document, splits) if isinstance(document, dict) else {"": document}
    rows = []
    for split, entries in lists.items():
        if not isinstance(entries, list):
            raise InputError(f"{path}: {split or 'the file'} should be a list of scans, not {_shown(entries)}")
        for number, entry in enumerate(entries, start=1):
            where = f"{path}, {split} entry {number}" if split else f"{path}, entry {number}"
            cells = _cells(entry if isinstance(entry, dict) else {columns[0]: entry}, columns, where)
            if split and "split" in columns and "split" in cells:
                raise InputError(f"{where} has a split of its own as well as that of its list; keep one")
            given = entry.items() if isinstance(entry, dict) else ()
            others = {
                key: "" if value is None else str(value).strip()
                for key, value in given
                if column_name(key) not in columns
            }
            rows.append(TableRow(where, cells | {"split": split} if split and "split" in columns else cells, others))
    if not rows:
        raise InputError(f"{path} lists no scans")
    present = {name for row in rows for name in row.cells}
    return [TableRow(where, dict.fromkeys(present, "") | cells, others) for where, cells, others in rows]


def _lists(path: Path, document: dict[str, Any], splits: Collection[str]) -> dict[str, Any]:
    lists = {key: value for key, value in document.items() if column_name(key) in splits}
    for key, value in document.items():
        if key not in lists and isinstance(value, list) and any(map(_names_a_scan, value)):
            raise InputError(f"{path} has a list of scans under {key!r}, which is none of training, validation, test")
    if not lists:
        raise InputError(f"{path} has no list under training, validation or test; its keys are {list(document)[:8]}")
    return lists


def _names_a_scan(entry: Any) -> bool:
    return isinstance(entry, dict) and "image" in map(column_name, entry)


def _cells(entry: dict[str, Any], columns: Sequence[str], where: str) -> dict[str, str]:
    cells: dict[str, str] = {}
    for key, value in entry.items():
        if (name := column_name(key)) not in columns:
            continue
        if name in cells:
            raise InputError(f"{where} has more than one key named {name!r}")
        if isinstance(value, list) and len(value) == 1:
            (value,) = value
        if isinstance(value, list | dict):
            raise InputError(f"{where}: the {name} is {_shown(value)}; it must be one value")
        cells[name] = value.strip() if isinstance(value, str) else "" if value is None else json.dumps(value)
    return cells


def _shown(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)[:80]
