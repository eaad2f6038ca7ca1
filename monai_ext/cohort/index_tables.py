"""What a table from `index` says beyond its scans, labels and groups."""

import itertools
import re
import warnings
from collections.abc import Collection, Sequence
from pathlib import Path

from monai_ext.errors import InputError
from monai_ext.io.discovery.pairing import modality_code
from monai_ext.io.structures.names import plain
from monai_ext.io.tables.delimited import TableRow, column_name
from monai_ext.wording import counted

BETWEEN_CHANNELS = " + "
_DESCRIPTIVE = {"study", "date", "modality", "description", "size", "structures"}

Modalities = Sequence[Collection[str]]
"""Those that each channel's file may have."""


def channel_column(number: int) -> str:
    return f"image_channel_{number}"


def channel_columns(row: TableRow) -> list[str]:
    """Those after ``image``."""
    headers = {plain(header): column_name(header) for header in row.others}
    return list(itertools.takewhile(bool, (headers.get(plain(channel_column(n)), "") for n in itertools.count(2))))


def is_channel_column(header: str) -> bool:
    return bool(re.fullmatch(r"imagechannel\d+", plain(header)))


def is_from_index(row: TableRow) -> bool:
    return {"modality", "structures"} <= set(map(column_name, row.others))


def without_descriptions(rows: list[TableRow]) -> list[TableRow]:
    """A series that is described as ``test`` is no split."""
    if not is_from_index(rows[0]):
        return rows
    kept = [header for header in rows[0].others if column_name(header) not in _DESCRIPTIVE]
    return [row._replace(others={header: row.others.get(header, "") for header in kept}) for row in rows]


def of_modalities(table: Path, rows: list[TableRow], wanted: Modalities | None) -> list[TableRow]:
    """Such a table lists a whole export, so its rows of other modalities are passed over."""
    if not wanted or not is_from_index(rows[0]):
        return rows
    kept, others = [], []
    for row in rows:
        cell = next((cell for header, cell in row.others.items() if column_name(header) == "modality"), "")
        own = [modality_code(part) for part in cell.split(BETWEEN_CHANNELS.strip())]
        if not cell or (
            len(own) == len(wanted) and all(one in any_of for one, any_of in zip(own, wanted, strict=True))
        ):
            kept.append(row)
        else:
            others.append(cell)
    takes, has = BETWEEN_CHANNELS.join(map("/".join, wanted)), ", ".join(sorted(set(others)))
    if not kept:
        flags = " ".join(f"--{'channel' if len(wanted) > 1 else 'modality'} {min(own)}" for own in wanted)
        raise InputError(f"the model takes {takes}, and {table} has only {has}; run index with {flags}")
    if others:
        warnings.warn(
            f"{table}: passed over {counted(len(others), 'row')} of {has}, since the model takes {takes}", stacklevel=2
        )
    return kept
