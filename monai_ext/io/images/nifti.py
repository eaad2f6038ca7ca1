"""NIfTI-1 and NIfTI-2 files to voxels and an affine, with the header's claims checked against the file."""

import logging
import math
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from nibabel.nifti1 import Nifti1Header
from nibabel.nifti2 import Nifti2Header
from nibabel.spatialimages import HeaderDataError, SpatialHeader
from numpy.lib.recfunctions import structured_to_unstructured

from monai_ext.errors import InputError
from monai_ext.io.images.compression import first_bytes, whole_content
from monai_ext.io.images.grids import c_ordered, is_usable

FORM_CODES = ("qform_code", "sform_code")

_LONGEST_EXTENSIONS = 1 << 30
_SILENT = logging.Logger(__name__, level=logging.CRITICAL + 1)


class NiftiFile(NamedTuple):
    header: Nifti1Header
    voxels: np.ndarray
    """Scaled, in the header's shape and the file's memory order. Colours are a last axis after at least three."""
    affine: np.ndarray


def read_nifti(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return C-contiguous float32 voxels of shape (channel, i, j, k) and the 4×4 affine from (i, j, k) to RAS.

    An `InputError` gives the cause without the path, which the caller adds.
    """
    _, voxels, affine = open_nifti(path)
    return c_ordered(channels_first(voxels), np.float32, middle=2), affine


def open_nifti(path: Path) -> NiftiFile:
    """Read and check a whole file, leaving its voxels as they are stored but for slope and intercept."""
    try:
        with path.open("rb") as file:
            header = _parse_header(first_bytes(file, Nifti2Header.sizeof_hdr))
            offset = max(header.get_data_offset(), header.single_vox_offset)
            voxels = read_voxels(file, header, offset, *header.get_slope_inter())
        return NiftiFile(header, voxels, affine_of(header))
    except HeaderDataError as error:
        raise InputError(f"the NIfTI header is invalid: {error}") from error


def read_header(path: Path) -> Nifti1Header:
    with path.open("rb") as file:
        return _parse_header(first_bytes(file, Nifti2Header.sizeof_hdr))


def read_voxels(
    file: BinaryIO, header: SpatialHeader, offset: int, slope: Any = None, intercept: Any = None
) -> np.ndarray:
    """Read any of nibabel's formats. nibabel itself verifies no checksum, and allocates whatever a header claims."""
    shape, dtype = tuple(map(int, header.get_data_shape())), header.get_data_dtype()
    if not shape or min(shape) < 1:
        raise HeaderDataError(f"its shape is {shape}")
    counted = (*shape, len(dtype.names)) if dtype.names else shape
    content = whole_content(file, offset + math.prod(shape) * dtype.itemsize, counted)
    voxels = np.frombuffer(content, dtype, math.prod(shape), offset).reshape(shape, order="F")
    if dtype.names:
        return structured_to_unstructured(voxels.reshape((*shape, 1, 1)[: max(len(shape), 3)], order="F"))
    return voxels if slope is None or (slope, intercept) == (1, 0) else voxels * np.float64(slope) + intercept


def channels_first(voxels: np.ndarray) -> np.ndarray:
    """A view of shape (channel, i, j, k)."""
    if voxels.dtype.kind not in "iuf":
        raise InputError(f"its voxels are {voxels.dtype.name}, not real numbers")
    if sum(length > 1 for length in voxels.shape[3:]) > 1:
        raise InputError(f"its shape is {voxels.shape}, and only one axis beyond the third can become the channels")
    return np.moveaxis(voxels.reshape((*(*voxels.shape, 1, 1)[:3], -1), order="F"), -1, 0)


def _parse_header(start: bytes) -> Nifti1Header:
    for kind in (Nifti1Header, Nifti2Header):
        size = kind.sizeof_hdr
        for mark, order in (("<", size.to_bytes(4, "little")), (">", size.to_bytes(4, "big"))):
            if start.startswith(order) and len(start) >= size:
                header = kind(start[:size], endianness=mark, check=False)
                _check_header(header)
                return header
    raise InputError("the file has no NIfTI header" if start else "the file is empty")


def _check_header(header: Nifti1Header) -> None:
    if header["magic"].item() != header.single_magic:
        raise InputError("this is an Analyze or two-file NIfTI header; name it .hdr, beside its .img")
    if not np.isfinite(header["vox_offset"]) or header["vox_offset"] > _LONGEST_EXTENSIONS:
        raise HeaderDataError(f"vox_offset is {header['vox_offset']}")
    header.check_fix(logger=_SILENT, error_level=40)
    if not 1 <= header["dim"][0] <= 7 or min(header.get_data_shape()) < 1:
        raise HeaderDataError(f"dim is {header['dim'].tolist()}")


def has_placeholder_sform(header: Nifti1Header) -> bool:
    """Whether the sform is the identity although a spacing was set, as by nibabel's ``set_zooms``."""
    is_identity = header["sform_code"] and np.array_equal(header.get_sform(), np.eye(4))
    return bool(is_identity and not np.allclose(header.get_zooms()[:3], 1))


def affine_of(header: Nifti1Header) -> np.ndarray:
    try:
        affine = header.get_best_affine()
        if has_placeholder_sform(header) or (not is_usable(affine) and header["sform_code"] and header["qform_code"]):
            affine = header.get_qform()
    except ValueError as error:
        raise HeaderDataError(f"the qform is no rotation ({error})") from error
    if not is_usable(affine):
        raise HeaderDataError("its affine is singular or not finite")
    return affine
