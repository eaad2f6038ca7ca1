"""The scans in a folder tree, each under a path that `read_scan` takes for it."""

import os
import warnings
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from monai_ext.io.images.folders import listings

if TYPE_CHECKING:
    from monai_ext.io.images.dicom.series import Part


def find_scans(folder: Path) -> list[Path]:
    """List the scans at any depth in order of name, with those in formats that `read_scan` will refuse.

    A DICOM series goes by its folder if it has that to itself, and otherwise by its first file. A folder that cannot
    be listed counts as a scan, so that it is reported. Localizers and the like are named in a warning.
    """
    scans: list[Path] = []
    unknown: list[Path] = []
    parts: list[Part] = []
    for listing in listings(folder):
        scans += [listing.folder] if listing.error else listing.scans
        unknown += listing.unknown
        if listing.dicom:
            from monai_ext.io.images.dicom.series import parts_among

            parts += [part._replace(files=part.files[:1]) for part in parts_among(listing)]
    if unknown:
        warnings.warn(f"left out {len(unknown)} file(s) in no known scan format, such as {unknown[0]}", stacklevel=2)
    return sorted({*scans, *_series_names(parts)}) if parts else sorted(scans)


def _series_names(parts: "list[Part]") -> list[Path]:
    from monai_ext.io.images.dicom.series import joined, kind_of

    scans, others = [], dict[str, list[Path]]()
    for series in joined(parts):
        if kind := kind_of(series):
            others.setdefault(kind, []).append(series[0].files[0])
        else:
            scans.append(series)
    for kind, files in others.items():
        warnings.warn(f"passed over {len(files)} DICOM series, each {kind}, such as that of {files[0]}", stacklevel=3)
    parts_below = Counter(folder for series in scans for part in series for folder in part.files[0].parents)
    names = []
    for series in scans:
        first = series[0].files[0]
        if len(series) > 1:  # If another series shares this folder, reading the folder fails and says so.
            names.append(Path(os.path.commonpath([part.files[0] for part in series])))
        else:
            names.append(first.parent if parts_below[first.parent] == 1 and not series[0].is_whole_file else first)
    return names
