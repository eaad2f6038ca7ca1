"""What a header says of its own affine: the unit, whether the sides are known, and where it contradicts itself."""

import re
import warnings
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import nibabel
import numpy as np
from nibabel.freesurfer.mghformat import header_dtype
from nibabel.spatialimages import HeaderDataError

from monai_ext.io.images.compression import first_bytes
from monai_ext.io.images.formats import METAIMAGE, MGH, NRRD, PAIR
from monai_ext.io.images.nifti import has_placeholder_sform
from monai_ext.io.images.payloads import find_payload

_NIFTI_UNITS = {1: "metres", 2: "millimetres", 3: "microns"}
_UNIT_NAMES = {
    "metres": "m|met(er|re)s?",
    "centimetres": "cm|centimet(er|re)s?",
    "millimetres": "mm|millimet(er|re)s?",
    "microns": "[uµμ]m|microns?|micromet(er|re)s?",
    "nanometres": "nm|nanomet(er|re)s?",
}
_NO_UNIT = ("", "?", "???", "pixel", "pixels", "voxel", "voxels")
# The spaces that ITK turns to LPS. It takes any other for LPS as it stands.
_ANATOMICAL = re.compile(r"ras|las|lps|(right-?anterior|left-?anterior|left-?posterior)-?superior")


class Claims(NamedTuple):
    unit: str | None = None
    no_orientation: str | None = None
    """Why the sides are unknown, if they are."""
    conflict: str | None = None
    """How the header gives two geometries, of which either could be the true one."""
    remark: str | None = None

    def warn(self, path: str | PathLike[str], affine: np.ndarray, *, is_converted: bool) -> None:
        doubts = [self.remark, self.conflict and f"{self.conflict}; the sform is kept"]
        if self.no_orientation:
            assumed = "".join(map(str, nibabel.aff2axcodes(affine)))
            doubts.append(f"{self.no_orientation}, so the orientation is unknown; {assumed} is assumed")
        if not is_converted and self.unit not in (None, "millimetres"):
            doubts.append(f"the header gives lengths in {self.unit}; the affine is kept and not converted to mm")
        for doubt in filter(None, doubts):
            warnings.warn(f"{path}: {doubt}", stacklevel=3)


def claims_of(path: Path, kind: str | None, affine: np.ndarray) -> Claims:
    """The claims of a scan that has been read, in any format but single-file NIfTI."""
    if kind == NRRD:
        return _of_nrrd(find_payload(path, kind).fields)
    if kind == METAIMAGE:
        fields = find_payload(path, kind).fields
        has_matrix = not fields.keys().isdisjoint(("transformmatrix", "orientation", "rotation"))
        is_oriented = has_matrix or fields.get("anatomicalorientation") == "RAI"
        unit = _one_unit([fields.get("distanceunits", "")])
        return Claims(unit, None if is_oriented else "the header has no TransformMatrix")
    if kind == MGH:
        with path.open("rb") as file:
            is_oriented = np.frombuffer(first_bytes(file, header_dtype.itemsize), header_dtype)["goodRASFlag"][0]
        return Claims("millimetres", None if is_oriented else "the header has no directions")
    if kind == PAIR:
        image: Any = nibabel.load(path)
        if isinstance(image, nibabel.Nifti1Pair):
            return nifti_claims(image.header, affine)
        unit = _unit_named(image.header["vox_units"].item().decode(errors="replace"))
        has_matrix = Path(image.file_map["mat"].filename).exists()
        return Claims(unit, None if has_matrix else "the Analyze header has no .mat beside it")
    return Claims("millimetres")


def nifti_unit(header: Any) -> str | None:
    return _NIFTI_UNITS.get(int(header["xyzt_units"]) & 7)


def nifti_claims(header: nibabel.Nifti1Header, affine: np.ndarray) -> Claims:
    claims = Claims(nifti_unit(header))
    if not header["sform_code"]:
        return claims._replace(no_orientation=None if header["qform_code"] else "the header has no sform or qform")
    if has_placeholder_sform(header):
        return claims._replace(remark="the sform is the identity, so the qform and the spacing in pixdim are used")
    if not np.array_equal(header.get_sform(), affine):
        return claims._replace(remark="the sform is singular or not finite, so the qform is used")
    if header["qform_code"] and _is_mirrored(header, affine):
        return claims._replace(conflict="the qform is a mirror image of the sform, so its sides are in doubt")
    pixdim = np.array(header.get_zooms()[:3], dtype=float)
    spacing = np.linalg.norm(affine[:3, : len(pixdim)], axis=0)
    if np.allclose(spacing, pixdim, rtol=1e-3, atol=0):
        return claims
    differs = f"the sform's spacing {spacing.round(4)} differs from pixdim {pixdim.round(4)}"
    # Some writers leave pixdim at 1, and for tilted slices it may hold the gap along their normal.
    volumes = [spacing.prod(), abs(np.linalg.det(affine[:3, :3]))]
    if (pixdim == 1).all() or np.isclose(volumes, pixdim.prod(), rtol=0.01, atol=0).any():
        return claims._replace(remark=f"{differs}; the sform is kept")
    return claims._replace(conflict=differs)


def _is_mirrored(header: nibabel.Nifti1Header, affine: np.ndarray) -> bool:
    """The qform and sform may differ by a registration, but that never changes the handedness or reverses an axis."""
    try:
        used, other = affine[:3, :3], header.get_qform()[:3, :3]
    except (ValueError, HeaderDataError):
        return False
    opposed = (used * other).sum(axis=0) < -0.9 * np.linalg.norm(used, axis=0) * np.linalg.norm(other, axis=0)
    return bool(np.isfinite(other).all() and (np.linalg.det(used @ other) < 0 or opposed.any()))


def _of_nrrd(fields: dict[str, str]) -> Claims:
    of_space, of_axes = (re.findall(r'"([^"]*)"', fields.get(key, "")) for key in ("spaceunits", "units"))
    unit = _one_unit(of_space or [word for word in of_axes if _unit_named(word)])  # An axis may be one of time.
    is_oriented = (
        _ANATOMICAL.fullmatch(fields.get("space", "").lower().replace(" ", "-")) and "spacedirections" in fields
    )
    return Claims(unit, None if is_oriented else "the header names no anatomical space and directions")


def _one_unit(words: list[str]) -> str | None:
    words = [word for word in words if word.lower() not in _NO_UNIT]
    units = set(map(_unit_named, words))
    if None in units or len(units) > 1:
        return ", ".join(words)
    return next(iter(units), None)


def _unit_named(word: str) -> str | None:
    return next((unit for unit, names in _UNIT_NAMES.items() if re.fullmatch(names, word.strip().lower())), None)
