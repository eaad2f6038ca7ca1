"""NIfTI-1 and NIfTI-2 files to voxels and an affine, believing nothing that the file cannot back up."""

import gzip
import logging
import math
import warnings
import zlib
from io import SEEK_END, BytesIO
from pathlib import Path
from typing import BinaryIO, NamedTuple

import deflate
import numpy as np
from nibabel.nifti1 import Nifti1Header
from nibabel.nifti2 import Nifti2Header
from nibabel.spatialimages import HeaderDataError
from numpy.lib.recfunctions import structured_to_unstructured

from monai_ext.errors import InputError
from monai_ext.io.images.grids import c_ordered, check_size, claim, is_usable

_GZIP_MAGIC = b"\x1f\x8b"
_BEST_DEFLATE_RATIO = 1032
_CHUNK = 1 << 22
_LONGEST_EXTENSIONS = 1 << 30
_UNITS_OTHER_THAN_MM = {1: "metres", 3: "microns"}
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
    if voxels.dtype.kind not in "iuf":
        raise InputError(f"its voxels are {voxels.dtype.name}, not real numbers")
    if sum(length > 1 for length in voxels.shape[3:]) > 1:
        raise InputError(f"its shape is {voxels.shape}, and only one axis beyond the third can become the channels")
    channels_last = voxels.reshape((*(*voxels.shape, 1, 1)[:3], -1), order="F")
    return c_ordered(np.moveaxis(channels_last, -1, 0), np.float32, middle=2), affine


def open_nifti(path: Path) -> NiftiFile:
    """Read and check a whole file, leaving its voxels as they are stored but for slope and intercept."""
    try:
        with path.open("rb") as file:
            header, content = _header_and_content(file)
        return NiftiFile(header, _voxels(header, content), _affine(header, path))
    except EOFError as error:
        raise InputError("the file is truncated: its gzip stream ends early") from error
    except (gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"the file is damaged: its gzip checksum or data are wrong ({error})") from error
    except HeaderDataError as error:
        raise InputError(f"the NIfTI header is invalid: {error}") from error


def _header_and_content(file: BinaryIO) -> tuple[Nifti1Header, bytes | bytearray]:
    zipped = file.read(2) == _GZIP_MAGIC
    length = file.seek(0, SEEK_END)
    file.seek(0)
    header = _parse_header((gzip.GzipFile(fileobj=file) if zipped else file).read(Nifti2Header.sizeof_hdr))
    shape, dtype = header.get_data_shape(), header.get_data_dtype()
    claimed = _offset(header) + math.prod(shape) * dtype.itemsize
    content: bytes | bytearray = b""
    if claimed <= length * (_BEST_DEFLATE_RATIO if zipped else 1):
        check_size((*shape, len(dtype.names)) if dtype.names else shape)
        file.seek(0)
        content = _gunzip(file.read(), claimed) if zipped else file.read(claimed)
    if len(content) < claimed:
        raise InputError(
            f"the file is truncated: {claim(shape)} in {claimed:,} bytes, more than the file's {length:,} bytes hold"
        )
    return header, content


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
        raise InputError("this is an Analyze or two-file NIfTI header; convert the scan to .nii or .nii.gz")
    if not np.isfinite(header["vox_offset"]) or header["vox_offset"] > _LONGEST_EXTENSIONS:
        raise HeaderDataError(f"vox_offset is {header['vox_offset']}")
    header.check_fix(logger=_SILENT, error_level=40)
    if not 1 <= header["dim"][0] <= 7 or min(header.get_data_shape()) < 1:
        raise HeaderDataError(f"dim is {header['dim'].tolist()}")


def _offset(header: Nifti1Header) -> int:
    return max(header.get_data_offset(), header.single_vox_offset)


def _gunzip(stored: bytes, size: int) -> bytearray:
    """Return the first ``size`` bytes, or fewer if there are fewer, after checking the whole stream's checksums."""
    if int.from_bytes(stored[-4:], "little") == size % 2**32:
        try:
            content = deflate.gzip_decompress(stored, size)
            if len(content) == size:
                return content
        except deflate.DeflateError:
            pass  # libdeflate gives no cause; the loop below finds it.
    # Streams of several members or with padding. Memory grows only with the bytes that are really there.
    content = bytearray()
    with gzip.GzipFile(fileobj=BytesIO(stored)) as stream:
        while chunk := stream.read(_CHUNK):
            content += chunk[: size - len(content)]
    return content


def _voxels(header: Nifti1Header, content: bytes | bytearray) -> np.ndarray:
    shape, dtype = header.get_data_shape(), header.get_data_dtype()
    voxels = np.frombuffer(content, dtype, math.prod(shape), _offset(header)).reshape(shape, order="F")
    if dtype.names:
        return structured_to_unstructured(voxels.reshape((*shape, 1, 1)[: max(len(shape), 3)], order="F"))
    slope, intercept = header.get_slope_inter()
    return voxels if slope is None or (slope, intercept) == (1, 0) else voxels * np.float64(slope) + intercept


def _affine(header: Nifti1Header, path: Path) -> np.ndarray:
    def warn(message: str) -> None:
        warnings.warn(f"{path}: {message}", stacklevel=5)

    try:
        affine = header.get_best_affine()
        if not is_usable(affine) and header["sform_code"] and header["qform_code"]:
            warn("the sform is singular or not finite, so the qform is used")
            affine = header.get_qform()
    except ValueError as error:
        raise HeaderDataError(f"the qform is no rotation ({error})") from error
    if not is_usable(affine):
        raise HeaderDataError("its affine is singular or not finite")

    pixdim = np.array(header.get_zooms()[:3], dtype=float)
    spacing = np.linalg.norm(affine[:3, : len(pixdim)], axis=0)
    if not header["sform_code"] and not header["qform_code"]:
        warn("the header has neither sform nor qform, so the orientation is unknown; LAS is assumed")
    elif not np.allclose(spacing, pixdim, rtol=1e-3):
        warn(f"the sform's spacing {spacing.round(4)} differs from pixdim {pixdim.round(4)}; the sform is kept")
    if unit := _UNITS_OTHER_THAN_MM.get(int(header["xyzt_units"]) & 7):
        warn(f"the header gives lengths in {unit}; the affine is kept as stored and not converted to mm")
    return affine
