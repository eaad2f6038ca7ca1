"""The ``volumes.csv`` that a segmenter wrote, as a list of scans with their masks."""

import os
from pathlib import Path

from monai_ext.io.identity import Log
from monai_ext.io.tables.cells import as_text_cell
from monai_ext.io.tables.delimited import TableRow, column_name
from monai_ext.io.tables.predictions import VOLUMES, job_folder


def segmented_classes(row: TableRow) -> int:
    """0 if the row is of no such table. That may have another name, and columns that someone has added."""
    headers = {*row.cells, *map(column_name, row.others)}
    return sum(header.startswith("ml_") for header in headers) if {"image", "mask"} <= headers else 0


def segmented_files(folder: Path) -> dict[str, list[Path]]:
    """By its cell, the files of each scan that has a mask here. That cell is relative to where `predict` ran."""
    root, found = os.path.realpath(folder), {}
    for entry in Log(job_folder(folder / VOLUMES), ".jsonl"):
        inputs = entry["inputs"] if isinstance(entry.get("inputs"), list) else []
        files = [Path(os.path.normpath(Path(root, str(path)))) for path in inputs]
        if files and all(map(os.path.exists, files)):  # A scan that has moved leaves an old record.
            found[as_text_cell(str(entry.get("image")))] = files
    return found
