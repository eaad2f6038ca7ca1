"""Which files are scans, and in what format."""

import os
import warnings
from pathlib import Path

NIFTI = "NIfTI"
DICOM = "DICOM"

_FORMATS = {
    NIFTI: (".nii", ".nii.gz"),
    DICOM: (".dcm", ".dicom", ".ima"),
    "NRRD": (".nrrd", ".nhdr"),
    "MetaImage": (".mha", ".mhd"),
    "Analyze or two-file NIfTI": (".img", ".img.gz"),
    "MGH": (".mgh", ".mgz"),
    "MINC": (".mnc", ".mnc.gz"),
    "NumPy": (".npy", ".npz"),
    "compressed NIfTI other than gzip": (".nii.bz2", ".nii.zst", ".nii.xz", ".nii.zip"),
}
_SIDECARS = (".json", ".csv", ".tsv", ".txt", ".md", ".yaml", ".yml", ".bval", ".bvec", "thumbs.db", "desktop.ini")


def format_of(path: Path) -> str | None:
    """Name the file's scan format from its suffix, or for DICOM from its first bytes; None if it is no scan."""
    for name, suffixes in _FORMATS.items():
        if path.name.lower().endswith(suffixes):
            return name
    if path.is_file() and os.access(path, os.R_OK):
        with path.open("rb") as file:
            if file.read(132)[128:] == b"DICM":
                return DICOM
    return None


def is_hidden(path: Path) -> bool:
    return path.name.startswith(".") or path.name == "__MACOSX"


def find_scans(folder: Path) -> list[Path]:
    """List the scans at any depth in order of name, with those in formats that `read_scan` will refuse.

    A folder of DICOM files counts as one scan, and so does a folder that cannot be listed, so that it is reported.
    """
    scans: list[Path] = []
    others: list[Path] = []

    def visit(here: Path, above: frozenset[Path]) -> None:
        try:
            entries = sorted(entry for entry in here.iterdir() if not is_hidden(entry))
        except OSError:
            scans.append(here)
            return
        has_dicom = False
        for entry in entries:
            if entry.is_dir():
                if (real := entry.resolve()) not in above:
                    visit(entry, above | {real})
            elif (kind := format_of(entry)) == DICOM:
                has_dicom = True
            elif kind:
                scans.append(entry)
            elif not entry.name.lower().endswith(_SIDECARS):
                others.append(entry)
        if has_dicom:
            scans.append(here)

    visit(folder, frozenset({folder.resolve()}))
    if others:
        warnings.warn(f"left out {len(others)} file(s) in no known scan format, such as {others[0]}", stacklevel=2)
    return scans
