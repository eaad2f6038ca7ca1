"""The scans in a folder tree, each under a path that `read_scan` takes for it."""

import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from monai_ext.io.images.folders import Listing, listings
from monai_ext.wording import counted

if TYPE_CHECKING:
    from monai_ext.io.images.dicom.series import Part


class Survey(NamedTuple):
    """All that a folder tree holds, as far as names and the starts of DICOM headers tell."""

    scans: list[Path]
    """Those that are not DICOM, and each folder that cannot be listed."""
    series: "list[tuple[Path, list[Part]]]"
    """The DICOM scans. One goes by its folder if it has that to itself, and otherwise by its first file."""
    others: "list[Part]"
    """The first part of each series of images that is no scan, with its ``kind``."""
    documents: "list[Part]"
    """The DICOM files that are no images, and each DICOM SEG."""
    unknown: list[Path]

    def warn(self, *, of_segmentations: bool = True) -> None:
        if unknown := self.unknown:
            warnings.warn(
                f"left out {counted(len(unknown), 'file')} in no known scan format, such as {unknown[0]}", stacklevel=3
            )
        kinds: dict[str | None, list[Path]] = {}
        for part in (*self.others, *(one for one in self.documents if one.modality == "SEG" and of_segmentations)):
            kinds.setdefault(part.kind, []).append(part.files[0])
        for kind, (first, *rest) in kinds.items():
            warnings.warn(
                f"passed over {len(rest) + 1} DICOM series, each {kind}, such as that of {first}", stacklevel=3
            )


def find_scans(folder: Path) -> list[Path]:
    """List the scans at any depth in order of name, with those in formats that `read_scan` will refuse.

    A folder that cannot be listed counts as a scan, so that it is reported. Localizers and the like are named in a
    warning.
    """
    (found := survey(listings(folder))).warn()
    return sorted({*found.scans, *(path for path, _ in found.series)})


def find_masks(folder: Path) -> list[Path]:
    """As `find_scans`, with each RTSTRUCT and DICOM SEG. One that has a subfolder to itself goes by that."""
    every = list(listings(folder))
    (found := survey(every)).warn(of_segmentations=False)
    alone = {own.dicom[0]: own.folder for own in every[1:] if len(own.dicom) == 1 and not own.scans}
    files = (part.files[0] for part in found.documents if part.holds_structures)
    return sorted({*found.scans, *(path for path, _ in found.series), *(alone.get(file, file) for file in files)})


def survey(folders: Iterable[Listing], after_each: Callable[[], None] | None = None) -> Survey:
    """``after_each`` is called for each DICOM file. With it, the series keep the places of their slices."""
    found, parts = Survey([], [], [], [], []), list["Part"]()
    for listing in folders:
        found.scans.extend([listing.folder] if listing.error else listing.scans)
        found.unknown.extend(listing.unknown)
        if listing.dicom:
            from monai_ext.io.images.dicom.series import described, parts_among

            images: list[Part] = []
            for part in map(described, listing.dicom):
                (images if part.is_image and not part.holds_structures else found.documents).append(part)
                if after_each:
                    after_each()
            own = parts_among(listing, images)
            parts += own if after_each else [part._replace(files=part.files[:1], places=()) for part in own]
    return _with_series(found, parts) if parts else found


def _with_series(found: Survey, parts: "Sequence[Part]") -> Survey:
    from monai_ext.io.images.dicom.series import joined, kind_of

    scans = []
    for series in joined(parts):
        if kind := kind_of(series):
            found.others.append(series[0]._replace(kind=kind))
        else:
            scans.append(series)
    parts_below = Counter(folder for series in scans for part in series for folder in part.files[0].parents)
    for series in scans:
        first = series[0].files[0]
        if len(series) > 1:  # If another series shares this folder, reading the folder fails and says so.
            path = Path(os.path.commonpath([part.files[0] for part in series]))
            series[0] = series[0]._replace(is_entangled=parts_below[path] > len(series))
        else:
            path = first.parent if parts_below[first.parent] == 1 and not series[0].is_whole_file else first
        found.series.append((path, series))
    return found
