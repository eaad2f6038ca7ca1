"""The scans that a table of any kind lists, with their labels, splits and groups."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from monai_ext.cohort.columns import NO_COLUMN, find_patient_column, find_split_column, one_column
from monai_ext.cohort.index_tables import (
    channel_columns,
    is_channel_column,
    is_from_index,
    of_modalities,
    without_descriptions,
)
from monai_ext.cohort.layout import Layout, as_list, image_names
from monai_ext.cohort.numbers import with_decimal_points
from monai_ext.cohort.samples import RoiMask, Sample, TableCell
from monai_ext.cohort.volume_tables import segmented_classes, segmented_files
from monai_ext.errors import InputError
from monai_ext.io.discovery.scan_paths import ScanPaths
from monai_ext.io.images.formats import format_of
from monai_ext.io.tables.datalists import read_datalist
from monai_ext.io.tables.delimited import (
    TEXT_SUFFIXES,
    NoHeaderError,
    TableRow,
    column_name,
    read_text,
    read_text_table,
)
from monai_ext.wording import counted

SPLITS = ("train", "val", "test")
SPLIT_NAMES = {split: split for split in SPLITS} | {
    "training": "train",
    "valid": "val",
    "validation": "val",
    "testing": "test",
}
_OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")


def is_table(path: Path) -> bool:
    return path.suffix.lower() in (*TEXT_SUFFIXES, ".xlsx", ".json", *_OTHER_SPREADSHEETS)


def listed_scans(table: Path, layout: Layout) -> list[Sample]:
    """Read the image column, or a text file that is nothing but a path on each line."""
    images, paths = image_names(layout.image_column), _paths(table, layout.scans)
    try:
        rows, channels = _with_channels(table, layout, images, [])
        rows, images = of_modalities(table, rows, layout.modalities), images + channels
    except NoHeaderError:
        if layout.image_column or table.suffix.lower() not in TEXT_SUFFIXES or not (rows := _bare_paths(table, paths)):
            raise
        layout.check_needs_no_table(table)
    return _samples(table, layout, rows, images)


def labelled_scans(table: Path, layout: Layout, masks: bool = False) -> list[Sample]:
    """Read all the columns that training uses. Only a label may be empty, for a split that is merely predicted.

    With ``masks``, each label names a file, and the rows of a table from `index` that have none are left out.
    """
    images, labels = image_names(layout.image_column), list(map(column_name, layout.labels))
    _check_apart(labels, layout)
    label = labels[0]
    paths, samples = _paths(table, layout.scans), []
    rows, channels = _grouped_rows(table, [*images, *labels], layout)
    if (
        masks
        and is_from_index(rows[0][0])
        and (drawn := [one for one in rows if one[0].cells[label]])
        and drawn != rows
    ):
        warnings.warn(f"{table}: left out {counted(len(rows) - len(drawn), 'row')} with no contours", stacklevel=2)
        rows = drawn
    listed = _samples(table, layout, [row for row, *_ in rows], [*images, *channels])
    numbers = _cells([row for row, *_ in rows], layout.labels)
    for (row, split, group), sample, cells in zip(rows, listed, numbers, strict=True):
        text = row.cells.get(label, "") if len(labels) == 1 else "; ".join(map(" ".join, cells))
        sample = replace(sample, label=text, labels=cells, split=split, group=group)
        if masks and sample.label:
            (mask,) = _sample(paths, row, label).files()
            sample = replace(sample, label=str(mask), masks=(mask,))
        elif sample.label.lower().endswith((".nii", ".nii.gz", ".nrrd", ".mha", ".mhd", ".mgz")):
            raise InputError(
                f"{row.where}: the label {sample.label!r} is a mask; classification needs a class for each scan"
            )
        samples.append(sample)
    _check_last_row(samples, paths)
    return samples


def first_labels(data: str | PathLike[str], layout: Layout) -> list[str]:
    """The filled cells of a table's first column of labels, which tell the task. A fault is left for its reader."""
    try:
        label = column_name(layout.labels[0])
        rows = _rows(Path(data), [*image_names(layout.image_column), label], []) if is_table(Path(data)) else []
    except InputError:
        return []
    return [cell for row in rows if (cell := row.cells.get(label))]


def labels_as_paths(table: Path, layout: Layout) -> list[Path]:
    paths = _paths(table, layout.scans)
    return [paths.as_written(cell) for cell in dict.fromkeys(first_labels(table, layout)) if "\0" not in cell]


def grouped_scans(table: Path, layout: Layout) -> list[Sample]:
    """As `listed_scans`, with any splits and groups."""
    images = image_names(layout.image_column)
    try:
        rows, channels = _grouped_rows(table, images, layout)
    except NoHeaderError:
        if layout.group_column or layout.split_column:
            raise
        return listed_scans(table, layout)
    samples = _samples(table, layout, [row for row, *_ in rows], [*images, *channels])
    return [replace(sample, split=split, group=group) for sample, (_, split, group) in zip(samples, rows, strict=True)]


def _check_apart(labels: list[str], layout: Layout) -> None:
    others = {role: [one_column(getattr(layout, f"{role}_column"), role)] for role in ("group", "split", "roi")}
    others["variable"] = [*map(column_name, as_list(layout.feature_column))]
    others["image"] = [
        *image_names(layout.image_column),
        *filter(is_channel_column, labels * (not layout.image_column)),
    ]
    for role, label in ((role, label) for role, own in others.items() for label in labels if label in own):
        raise InputError(f"the {role} and the label cannot both be the column {label!r}")


def _samples(table: Path, layout: Layout, rows: list[TableRow], images: list[str]) -> list[Sample]:
    """With the cells of the layout's further columns."""
    paths, segmented = _paths(table, layout.scans), segmented_classes(rows[0])
    samples = [_sample(paths, row, *images) for row in rows]
    if segmented and images == ["image"] and layout.scans is None:
        found = segmented_files(table.parent)
        files = (found.get(sample.name) or sample.files() for sample in samples)
        samples = [replace(s, source=own[0], channels=tuple(own[1:])) for s, own in zip(samples, files, strict=True)]
    if not layout.further_columns():
        return samples
    rows, masks = _with_further(table, layout, rows), ScanPaths(table.parent) if segmented else paths
    classes = () if segmented == 1 else tuple(as_list(layout.roi_class))  # One class is the region, by any name.
    for number, (row, features) in enumerate(zip(rows, _cells(rows, as_list(layout.feature_column)), strict=True)):
        subgroups = tuple(TableCell(name, row.cells[column_name(name)]) for name in as_list(layout.by))
        samples[number] = replace(samples[number], features=features, subgroups=subgroups)
        if layout.roi_column and row.cells[roi := column_name(layout.roi_column)]:
            (mask,) = _sample(masks, row, roi).files()
            if mask in samples[number].files():
                raise InputError(f"{row.where}: the {roi} is the scan itself, and a region of interest is a mask")
            samples[number] = replace(samples[number], roi=RoiMask(mask, classes))
    return samples


def _with_further(table: Path, layout: Layout, rows: list[TableRow]) -> list[TableRow]:
    """They are read apart, since one may also be the column in which patients, splits or modalities are found."""
    has = dict.fromkeys(header for row in rows for header in (*row.cells, *row.others) if header)
    wanted: list[str] = []
    for role, names in layout.further_columns().items():
        wanted += map(column_name, names)
        for name in (name for name in names if column_name(name) not in map(column_name, has)):
            raise InputError(f"{table} has no column {name!r} for {role}; it has {', '.join(has)[:200]}")
    again = {row.where: row for row in _rows(table, list(dict.fromkeys([*rows[0].cells, *wanted])), [])}
    return [again[row.where] for row in rows]


def _cells(rows: list[TableRow], names: Sequence[str]) -> list[tuple[TableCell, ...]]:
    columns = {name: with_decimal_points([row.cells.get(column_name(name), "") for row in rows]) for name in names}
    return [tuple(TableCell(name, own[number]) for name, own in columns.items()) for number in range(len(rows))]


def _with_channels(
    table: Path, layout: Layout, required: list[str], optional: list[str]
) -> tuple[list[TableRow], list[str]]:
    """The rows, and the columns of the channels that `index` has paired. Those count unless a flag names the images."""
    rows = _rows(table, required, optional)
    channels = [] if layout.image_column or table.suffix.lower() == ".json" else channel_columns(rows[0])
    return _rows(table, [*required, *channels], optional) if channels else rows, channels


def _grouped_rows(
    table: Path, required: list[str], layout: Layout
) -> tuple[list[tuple[TableRow, str | None, str | None]], list[str]]:
    """Each row with its split and group, and the further channels' columns.

    A flag names the column of splits or groups, or else it has that name, or else we find it.
    """
    given = {"group": one_column(layout.group_column, "group"), "split": one_column(layout.split_column, "split")}
    columns = {role: name for role, name in given.items() if name and name != NO_COLUMN}
    required = list(dict.fromkeys([*required, *columns.values()]))
    optional = [role for role, name in given.items() if name is None and role not in required]
    rows, channels = _with_channels(table, layout, required, optional)
    columns |= {role: role for role in optional if role in rows[0].cells}
    found, plain = {}, without_descriptions(rows)
    if not given["split"] and "split" not in columns and (name := find_split_column(table, plain, SPLIT_NAMES)):
        found["split"] = name
    if not given["group"] and (name := find_patient_column(table, rows, has_group="group" in columns)):
        found["group"] = name
    if found:  # The readers check only the columns that they are asked for.
        rows, columns = _rows(table, [*required, *channels], [*optional, *found.values()]), columns | found
    grouped = []
    for row in of_modalities(table, rows, layout.modalities):
        split, group = (_filled(row, columns[role]) if role in columns else None for role in ("split", "group"))
        if split is not None and split.casefold() not in SPLIT_NAMES:
            raise InputError(f"{row.where}: the split {split!r} is none of {', '.join(SPLITS)}")
        grouped.append((row, split and SPLIT_NAMES[split.casefold()], group))
    return grouped, channels


def _paths(table: Path, scans: str | PathLike[str] | None) -> ScanPaths:
    if scans is not None and not os.path.isdir(scans):
        raise InputError(f"{scans} is not a folder; --scans names the one that holds the table's scans")
    return ScanPaths(table.parent if scans is None else Path(scans))


def _check_last_row(samples: list[Sample], paths: ScanPaths) -> None:
    """A total under the table would otherwise become a missing scan, and its sum a class."""
    *others, last = samples
    if not others or _names_a_scan(last.files()[0]):
        return
    if any(sample.source != paths.as_written(sample.name) for sample in others):
        # Among bare IDs, only its label tells a total from a scan that is missing.
        is_total = last.label not in {sample.label for sample in others}
    else:
        is_total = all(_names_a_scan(sample.files()[0]) for sample in others)
    if is_total:
        raise InputError(f"{last.where}: {last.name!r} is neither a scan nor a folder; remove any total or note")


def _names_a_scan(path: Path) -> bool:
    return os.path.isdir(path) or format_of(path) is not None


def _rows(table: Path, required: list[str], optional: list[str]) -> list[TableRow]:
    suffix = table.suffix.lower()
    if suffix in _OTHER_SPREADSHEETS:
        raise InputError(f"{table}: {suffix} is not supported; save the table as .xlsx or CSV UTF-8")
    if suffix == ".json":
        return read_datalist(table, [*required, *optional], SPLIT_NAMES)
    if suffix == ".xlsx":
        from monai_ext.io.tables.workbooks import read_workbook

        return read_workbook(table, required, optional)
    return read_text_table(table, required, optional)


def _bare_paths(table: Path, paths: ScanPaths) -> list[TableRow]:
    """Without a header, the first line must show that this is a list: it names a scan, or a folder that exists."""
    lines = enumerate((line.strip().strip('"') for line in read_text(table).split("\n")), start=1)
    rows = [TableRow(f"{table}, line {number}", {"image": line}) for number, line in lines if line]
    if not rows:
        return []
    first = rows[0].cells["image"]
    path = paths.find(first, rows[0].where)
    is_one_cell = os.path.exists(path) or not any(delimiter in first for delimiter in ",;\t|")
    return rows if is_one_cell and _names_a_scan(path) else []


def _sample(paths: ScanPaths, row: TableRow, *images: str) -> Sample:
    for name in images:
        if "\0" in _filled(row, name):
            raise InputError(f"{row.where}: the {name} has a null character, which no path can")
    first, *others = (paths.find(row.cells[name], row.where) for name in images)
    return Sample(row.cells[images[0]], first, where=row.where, channels=tuple(others))


def _filled(row: TableRow, name: str) -> str:
    if not row.cells.get(name):
        raise InputError(f"{row.where} has no {name}")
    return row.cells[name]
