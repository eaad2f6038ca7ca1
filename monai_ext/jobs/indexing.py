"""`index`, from its arguments to its files."""

import os
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path

from monai_ext.cohort.exports import Reason, Scan, read_export
from monai_ext.cohort.index_tables import BETWEEN_CHANNELS, channel_column
from monai_ext.errors import InputError
from monai_ext.io.atomic import write_files
from monai_ext.io.discovery.pairing import Wanted, modality_code
from monai_ext.io.identity import keep_as_backup
from monai_ext.io.images.folders import listings
from monai_ext.io.tables.predictions import csv_bytes
from monai_ext.jobs.outcome import Outcome
from monai_ext.jobs.progress import progress_bars
from monai_ext.wording import counted

_COLUMNS = ("label", "group", "study", "date", "modality", "description", "size", "structures")

Texts = str | Sequence[str] | None


def index(
    export: str | PathLike[str],
    out: str | PathLike[str],
    *,
    modality: Texts = None,
    description: Texts = None,
    channel: Texts = None,
    structure: Texts = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Outcome:
    """Write a table of the DICOM scans in a folder tree, which `train`, `predict` and `evaluate` take as it is.

    Only headers are read. What is in no row goes to a second table beside it, with the reason. Texts match in any
    case and spacing, and a ``*`` in one stands for anything.

    Args:
        export: the folder, with its series at any depth.
        out: the CSV file.
        modality: keep only series of these, such as ``CT`` or ``PT``.
        description: keep only series whose description has one of these texts in it.
        channel: pair a study's series as one scan's channels. Each is a modality, perhaps with a colon and a text of
            the description, as in ``["MR:t1", "MR:flair"]``.
        structure: take as a label only an RTSTRUCT or DICOM SEG that has one of these structures.
        overwrite: write the tables although others are there. Those are kept under other names.
        progress: show a progress bar on standard error.

    Returns:
        An `Outcome` with the number of rows. Its ``warnings`` have a line for each thing that was passed over.

    Raises:
        InputError: the folder has no such scan, or ``out`` holds another table.

    Example:
        >>> done = index("export", "export.csv", modality="CT")
        >>> done.out.read_text().splitlines()[0]
        'image,label,group,study,date,modality,description,size,structures'
    """
    root, table = Path(export), Path(out)
    if not str(export) or not root.is_dir():
        raise InputError(f"{str(export) or 'an empty path'} is not a folder; name the one that holds the export")
    if table.suffix.lower() != ".csv" or table.is_dir():
        raise InputError(f"{table}: the table is a CSV file, so its name must end in .csv")
    wanted = Wanted([modality_code(one) for text in _listed(modality) for one in text.split(",")], _listed(description))
    channels = [one for text in _listed(channel) for one in _channels(text)]
    with progress_bars(progress) as bars:
        bar, folders = bars.add_task("Listing", total=None), []
        for listing in listings(root):
            folders.append(listing)
            bars.advance(bar, len(listing.dicom))
        bars.reset(bar, description="Reading headers", total=sum(len(listing.dicom) for listing in folders))
        scans, passed_over = read_export(folders, wanted, channels, _listed(structure), lambda: bars.advance(bar))
    if not scans:
        raise InputError(" ".join([f"{root} holds no DICOM scan to list.", *_reasons(passed_over)]))
    header = ["image", *map(channel_column, range(2, len(channels) + 1)), *_COLUMNS]
    others, home = table.with_name(f"{table.stem}.passed_over.csv"), os.path.realpath(table.parent)
    lines = [[_cell(path, root, home), *reason] for path, reason in passed_over.items()]
    contents = {others: csv_bytes([["path", "reason", "detail"], *lines])}
    _write(contents | {table: csv_bytes([header, *(_row(scan, root, home) for scan in scans)])}, overwrite)
    patients, labelled = {_group(scan) for scan in scans}, sum(bool(scan.contours) for scan in scans)
    found = f"{counted(len(scans), 'scan')} of {counted(len(patients), 'patient')}"
    summary = [f"Wrote {table}: {found}, {labelled} with contours."]
    summary += [*_reasons(passed_over), f"{others} lists them all."] if passed_over else []
    doubts = tuple(": ".join([str(path), *filter(None, reason)]) for path, reason in passed_over.items())
    return Outcome(out=table, count=len(scans), warnings=doubts, summary="\n".join(summary))


def _listed(texts: Texts) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts or ())


def _channels(text: str) -> list[Wanted]:
    modalities, _, described = text.partition(":")
    codes = [modality_code(one) for one in modalities.split(",")]
    if not all(code.isalnum() for code in codes):
        raise InputError(f"channel should be a modality, perhaps with a text, as in PT or MR:flair, not {text!r}")
    return [Wanted([code], [described] if described.strip() else []) for code in codes]


def _group(scan: Scan) -> str:
    header = scan.channels[0].header
    return header.patient or header.study or str(scan.channels[0].path)


def _row(scan: Scan, root: Path, home: str) -> list[str]:
    headers = [series.header for series in scan.channels]
    return [
        *(_cell(series.path, root, home) for series in scan.channels),
        _cell(scan.contours.file, root, home) if scan.contours else "",
        *(_group(scan), headers[0].study, headers[0].date),
        BETWEEN_CHANNELS.join(header.modality for header in headers),
        BETWEEN_CHANNELS.join(" ".join(header.description.split()) for header in headers),
        BETWEEN_CHANNELS.join("x".join(map(str, size)) for size in scan.sizes),
        ", ".join(" ".join(name.split()) for name in scan.contours.names) if scan.contours else "",
    ]


def _cell(path: Path, root: Path, home: str) -> str:
    """Relative to the table, and proof against stripped spaces and a spreadsheet's formulas."""
    text = Path(os.path.relpath(root.resolve() / path.relative_to(root), home)).as_posix()
    return "./" * (not text[0].isalpha() and not text.startswith("../")) + text + "/" * text[-1].isspace()


def _reasons(passed_over: Mapping[Path, Reason]) -> Iterator[str]:
    kinds: dict[str, list[Path]] = {}
    for path, reason in passed_over.items():
        kinds.setdefault(reason.kind, []).append(path)
    for kind, (first, *others) in kinds.items():
        detail = f" ({passed_over[first].detail})" * bool(passed_over[first].detail)
        yield f"Passed over {len(others) + 1}, {'such as ' * bool(others)}{first}: {kind}{detail}."


def _write(contents: Mapping[Path, bytes], overwrite: bool) -> None:
    """People add splits and labels to the table, so one that differs is never destroyed."""
    different = [path for path, content in contents.items() if path.exists() and path.read_bytes() != content]
    if different and not overwrite:
        raise InputError(f"{different[-1]} exists with other rows; choose another --out or pass --overwrite")
    for path in different:
        keep_as_backup(path)
    write_files(next(iter(contents)).parent, {path.name: content for path, content in contents.items()})
