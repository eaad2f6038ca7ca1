"""The files of a folder tree, sorted by what they are."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from monai_ext.io.images.formats import DICOM, format_of, is_companion, is_hidden


class Listing(NamedTuple):
    """What one folder holds, apart from folders, hidden files and sidecars."""

    folder: Path
    scans: list[Path]
    dicom: list[Path]
    unknown: list[Path]
    error: OSError | None = None


def listings(folder: Path, *, deep: bool = True, above: frozenset[Path] = frozenset()) -> Iterator[Listing]:
    """Yield the folder and then those in it, by name. Links are followed unless they lead back up."""
    try:
        entries = sorted(entry for entry in folder.iterdir() if not is_hidden(entry))
    except OSError as error:
        yield Listing(folder, [], [], [], error)
        return
    listing, folders = Listing(folder, [], [], []), []
    for entry in entries:
        if os.path.isdir(entry):
            folders.append(entry)
        elif not is_companion(entry):
            kind = format_of(entry)
            (listing.dicom if kind == DICOM else listing.scans if kind else listing.unknown).append(entry)
    yield listing
    above |= {folder.resolve()}
    for entry in folders if deep else ():
        if entry.resolve() not in above:
            yield from listings(entry, above=above)
