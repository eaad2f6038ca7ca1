"""Which files are scans, and in what format."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

NIFTI = "NIfTI"
DICOM = "DICOM"
NRRD = "NRRD"
METAIMAGE = "MetaImage"
MGH = "MGH"
PAIR = "Analyze or two-file NIfTI"

_READ = {
    NIFTI: (".nii", ".nii.gz"),
    DICOM: (".dcm", ".dicom", ".ima"),
    NRRD: (".nrrd", ".nhdr"),
    METAIMAGE: (".mha", ".mhd"),
    MGH: (".mgh", ".mgz"),
    PAIR: (".img", ".img.gz"),
}
_PAIR_HEADERS = (".hdr", ".hdr.gz")
_HALF = re.compile(r"(hdr|img)(?=(\.gz)?$)", re.IGNORECASE)
_REFUSED = {
    "MINC": (".mnc", ".mnc.gz"),
    "NumPy": (".npy", ".npz"),
    "compressed NIfTI other than gzip": (".nii.bz2", ".nii.zst", ".nii.xz", ".nii.zip"),
    "gzipped DICOM, NRRD or MetaImage": (".dcm.gz", ".nrrd.gz", ".mha.gz"),
}
_SIDECARS = (
    *(".json", ".csv", ".tsv", ".txt", ".xlsx", ".md", ".yaml", ".yml", ".xml", ".bval", ".bvec"),
    *("thumbs.db", "desktop.ini", "dicomdir"),
)
_DETACHED_DATA = (".raw", ".zraw", ".raw.gz")
# Old DICOM files lack the preamble, and start with one of the first elements of group 8.
_BARE_DICOM = tuple(bytes([8, 0, element, 0]) for element in (0x00, 0x01, 0x05, 0x08, 0x12, 0x16))


def format_of(path: Path) -> str | None:
    """Name the file's scan format from its suffix, or for DICOM from its first bytes; None if it is no scan."""
    name = path.name.lower()
    if name.endswith(_SIDECARS + _DETACHED_DATA):
        return None
    kind = _by_suffix(name, _READ) or _by_suffix(name, {PAIR: _PAIR_HEADERS})
    if kind in (None, PAIR) and _starts_as_dicom(path):  # Some scanners call their slices .img.
        return DICOM
    return kind or _by_suffix(name, _REFUSED)


def other_half(path: Path) -> Path:
    """The ``.img`` of an ``.hdr``, and the other way round."""
    return path.with_name(
        _HALF.sub(lambda half: half[0].translate(str.maketrans("hdrimgHDRIMG", "imghdrIMGHDR")), path.name)
    )


def stem_of(name: str) -> str | None:
    """Return a file's name without the suffix of a format that can be read; None if it has no such suffix."""
    ends = (suffix for suffixes in _READ.values() for suffix in suffixes)
    return next((name[: -len(suffix)] for suffix in ends if name.lower().endswith(suffix)), None)


def is_companion(path: Path) -> bool:
    """Whether this is a sidecar, or the part of a two-file scan that the scan is not listed by."""
    if path.name.lower().endswith(_DETACHED_DATA):
        stem = path.with_suffix("") if path.suffix.lower() == ".gz" else path
        return any(stem.with_suffix(suffix).exists() for suffix in (".mhd", ".nhdr", ".MHD", ".NHDR"))
    if path.name.lower().endswith(_PAIR_HEADERS):  # A pair is listed by its .img.
        return other_half(path).exists()
    return path.name.lower().endswith(_SIDECARS) or (path.suffix == ".mat" and path.with_suffix(".img").exists())


def is_hidden(path: Path) -> bool:
    return path.name.startswith(".") or path.name == "__MACOSX"


def _by_suffix(name: str, formats: Mapping[str, tuple[str, ...]]) -> str | None:
    return next((kind for kind, suffixes in formats.items() if name.endswith(suffixes)), None)


def _starts_as_dicom(path: Path) -> bool:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        start = file.read(132)
    return start[128:] == b"DICM" or start.startswith(_BARE_DICOM)
