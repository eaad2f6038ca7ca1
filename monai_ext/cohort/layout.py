"""Which of a table's columns a command reads."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from monai_ext.cohort.index_tables import Modalities
from monai_ext.errors import InputError
from monai_ext.io.tables.delimited import column_name
from monai_ext.wording import counted

Columns = str | Sequence[str] | None
"""One header or several."""


class Layout(NamedTuple):
    """Where a table has its columns and its scans. None leaves each to the usual names."""

    image_column: Columns = None
    """Several are one scan's channels."""
    label_column: Columns = None
    group_column: str | None = None
    split_column: str | None = None
    scans: str | PathLike[str] | None = None
    modalities: Modalities | None = None
    """Those of the model, by which an export's series are chosen."""
    roi_column: str | None = None
    roi_class: Columns = None
    feature_column: Columns = None
    by: Columns = None

    @property
    def labels(self) -> list[str]:
        return headers(self.label_column, "a label") or ["label"]

    def further_columns(self) -> dict[str, list[str]]:
        """Those that only a table can have, by what they are for."""
        roles = {"the region of interest": self.roi_column, "a variable": self.feature_column, "--by": self.by}
        return {role: headers(given, "a") for role, given in roles.items() if given}

    def check_needs_no_table(self, data: Path) -> None:
        several = {"a label": self.labels} if len(self.labels) > 1 else {}
        for role, (column, *_) in (several | self.further_columns()).items():
            raise InputError(f"{data} is not a table, so it has no column {column!r} for {role}; list the scans in one")


def as_list(given: Columns) -> list[str]:
    return [given] if given and isinstance(given, str) else [*(given or ())]


def headers(given: Columns, kind: str) -> list[str]:
    """As they were typed."""
    names = [name.strip() for name in as_list(given)]
    if len(set(map(column_name, names))) < len(names):
        raise InputError(f"{kind} column is named twice in {given}")
    return names


def image_names(given: Columns) -> list[str]:
    return list(map(column_name, headers(given, "an image"))) or ["image"]


def in_place_of(own: Sequence[str], given: Columns, flag: str) -> list[str]:
    """A model's columns, or this table's headers for them. Those that keep their names may come in any order."""
    names = headers(given, "a")
    if names and len(names) != len(own):
        raise InputError(
            f"{flag} is given {counted(len(names), 'time')}, and the model takes {', '.join(own) or 'none'}"
        )
    kept = set(map(column_name, own)) & set(map(column_name, names or own))
    renamed = (name for name in names if column_name(name) not in kept)
    return [name if column_name(name) in kept else next(renamed) for name in own]
