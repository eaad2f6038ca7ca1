"""Columns that nobody asked for, though they look as if they should keep scans apart."""

import re
import warnings
from collections.abc import Collection, Sequence
from pathlib import Path

from monai_ext.io.tables.delimited import TableRow

_SPLIT_HEADER = re.compile(r"(data|train(val)?test)?(split|set|subset|partition)|traintest|is(train|test)(ing)?")
_OTHER_SPLITS = {"tr", "ts", "dev", "holdout", "hold-out", "held-out", "external", "eval", "evaluation"}
_PATIENT_HEADER = re.compile(
    r"(patient|subject|participant|person|subj|pat|pt)(id|uid|identifier|no|nr|num|number|name|code)?|caseid|mrn|[pr]id"
)


def warn_of_overlooked(
    table: Path, rows: Sequence[TableRow], splits: Collection[str], *, has_splits: bool, has_groups: bool
) -> None:
    for header in dict.fromkeys(header for row in rows for header in row.others):
        word = re.sub(r"[\W_]+", "", header.casefold())
        values = {row.others.get(header, "").casefold() for row in rows} - {""}
        holds_splits = bool(values.intersection(splits)) and values <= {*splits, *_OTHER_SPLITS}
        if values and not has_splits and (holds_splits or _SPLIT_HEADER.fullmatch(word)):
            harm = "looks like a split, and is not used, so test scans are not kept apart; pass --split-column"
        elif values and not has_groups and _PATIENT_HEADER.fullmatch(word):
            harm = (
                "looks like a patient's ID, and is not used, so their scans are not kept together; pass --group-column"
            )
        else:
            continue
        warnings.warn(f"{table}: the column {header!r} {harm} {header!r}", stacklevel=2)
