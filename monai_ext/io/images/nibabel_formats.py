"""FreeSurfer's MGH, and Analyze and NIfTI in two files, to voxels and an affine. nibabel reads their headers."""

from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.freesurfer.mghformat import DATA_OFFSET, MGHHeader, header_dtype

from monai_ext.errors import InputError, one_line
from monai_ext.io.images.compression import first_bytes, inflated
from monai_ext.io.images.formats import MGH, other_half
from monai_ext.io.images.grids import is_usable
from monai_ext.io.images.nifti import affine_of, channels_first, read_voxels


def read_by_nibabel(path: Path, kind: str) -> tuple[np.ndarray, np.ndarray]:
    """Return a view of shape (channel, i, j, k) and the affine to RAS."""
    try:
        voxels, affine = _mgh(path) if kind == MGH else _pair(path)
    except (InputError, OSError, MemoryError):
        raise
    except Exception as error:  # nibabel raises many kinds of error on a wrong field.
        raise InputError(f"the {kind} header is invalid: {one_line(error)}") from error
    if not is_usable(affine):
        raise InputError("its affine is singular or not finite")
    return channels_first(voxels), affine.astype(np.float64)


def _mgh(path: Path) -> tuple[np.ndarray, np.ndarray]:
    with path.open("rb") as file:
        header = MGHHeader(first_bytes(file, header_dtype.itemsize), check=False)
        if header["version"] != 1:
            raise InputError("the file has no MGH header")
        voxels = read_voxels(file, header, DATA_OFFSET)
    return voxels, header.get_affine()


def _pair(path: Path) -> tuple[np.ndarray, np.ndarray]:
    if not (half := other_half(path)).is_file():
        raise InputError(f"its other half, {half.name}, is missing")
    for zipped in (file for file in (path, half) if file.name.lower().endswith(".hdr.gz")):
        with zipped.open("rb") as file:  # nibabel would inflate extensions of any length.
            sum(map(len, inflated(file, 0)))
    image: Any = nibabel.load(path)
    header, stored = image.header, image.dataobj  # Loading moves the offset and scaling to the array proxy.
    with open(stored.file_like, "rb") as file:
        voxels = read_voxels(file, header, stored.offset, stored.slope, stored.inter)
    return voxels, affine_of(header) if isinstance(image, nibabel.Nifti1Pair) else image.affine
