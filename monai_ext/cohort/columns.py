"""Which of a table's columns hold its splits and its patients, when no flag names them."""

import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from monai_ext.cohort.samples import Sample
from monai_ext.errors import InputError
from monai_ext.io.tables.delimited import TableRow, column_name

NO_COLUMN = "none"

_SPLIT_HEADER = re.compile(r"(data|train(val)?test)?(split|set|subset|partition)|traintest|is(train|test)(ing)?")
_OTHER_SPLITS = {"tr", "ts", "dev", "holdout", "hold-out", "held-out", "external", "eval", "evaluation"}
_PATIENT_HEADER = re.compile(
    r"(patient|subject|participant|person|subj|pat|pt)(id|uid|identifier|no|nr|num|number|name|code)?|caseid|mrn|[pr]id"
)


def one_column(given: str | None, role: str) -> str | None:
    if given is not None and not isinstance(given, str):
        raise InputError(f"{role}_column takes one header, not {given!r}")
    return column_name(given) if given else None


def find_split_column(table: Path, rows: Sequence[TableRow], splits: Mapping[str, str]) -> str | None:
    """By its header or by its values. ``splits`` maps each spelling of a split to its name."""
    found = {}
    for header, cells in _columns(rows).items():
        values = {cell.casefold() for cell in cells} - {""}
        known = {splits[value] for value in values if value in splits}
        are_splits = len(known) > 1 or (known - {"val"} and (values <= {*splits, *_OTHER_SPLITS} or _is_fold(header)))
        if are_splits or _SPLIT_HEADER.fullmatch(_word(header)):
            found[header] = [splits.get(cell.casefold()) for cell in cells]
    wanted = f"one of {', '.join(dict.fromkeys(splits.values()))}"
    return _chosen(table, rows, found, "split", "splits", wanted)


def find_patient_column(table: Path, rows: Sequence[TableRow], *, has_group: bool) -> str | None:
    """A column named ``group`` goes first, so long as it divides no patient."""
    columns = {header: cells for header, cells in _columns(rows).items() if _PATIENT_HEADER.fullmatch(_word(header))}
    found = {header: _numbered(cells) for header, cells in columns.items()}
    if not has_group:
        return _chosen(table, rows, found, "group", "patients", "an ID")
    groups = _numbered([row.cells["group"] for row in rows])
    for header, patients in found.items():
        first: dict[int | None, int | None] = {}
        for row, patient, group in zip(rows, patients, groups, strict=True):
            if patient and group and first.setdefault(patient, group) != group:
                raise InputError(
                    f"{row.where}: {row.others[header]!r} of the column {header!r} is in two groups of the column "
                    "'group'; name the one that holds the patients with --group-column"
                )
    return None


def _chosen(
    table: Path, rows: Sequence[TableRow], found: Mapping[str, Sequence[Any]], role: str, what: str, wanted: str
) -> str | None:
    """``found`` has each candidate's values, with None for a cell that cannot be used."""
    if not found:
        return None
    first, advice = next(iter(found)), f"--{role}-column {NO_COLUMN} if the table has no {what}"
    for header, values in found.items():
        for row, value, other in zip(rows, values, found[first], strict=True):
            if value is None:
                cell = row.others.get(header, "")
                raise InputError(
                    f"{row.where}: the column {header!r} seems to hold the {what}, but has "
                    f"{repr(cell) if cell else 'an empty cell'} in place of {wanted}; correct it, or pass {advice}"
                )
            if value != other:
                raise InputError(
                    f"{row.where}: the columns {first!r} and {header!r} both seem to hold the {what}, and disagree; "
                    f"name one with --{role}-column, or pass {advice}"
                )
    warnings.warn(f"{table}: taking the {what} from the column {first!r}; pass {advice}", stacklevel=3)
    return column_name(first)


def _columns(rows: Sequence[TableRow]) -> dict[str, list[str]]:
    """The columns that no flag or default has claimed, unless they are empty."""
    headers = dict.fromkeys(header for row in rows for header, cell in row.others.items() if cell and header)
    return {header: [row.others.get(header, "") for row in rows] for header in headers}


def _numbered(ids: Sequence[str]) -> list[int | None]:
    """Count from 1 in order of appearance, so that two columns which group the rows alike are equal."""
    numbers: dict[str | None, int] = {}
    keys = (Sample("", Path(), group=text).group_key() for text in ids)
    return [numbers.setdefault(key, len(numbers) + 1) if key else None for key in keys]


def _is_fold(header: str) -> bool:
    return "fold" in _word(header)


def _word(header: str) -> str:
    return re.sub(r"[\W_]+", "", header.casefold())
