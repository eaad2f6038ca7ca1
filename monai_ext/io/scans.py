"""One scan from disk."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from monai_ext.errors import InputError
from monai_ext.io.formats import DICOM, NIFTI, format_of
from monai_ext.io.nifti import read_nifti

if TYPE_CHECKING:
    from monai.data import MetaTensor


def read_scan(path: str | PathLike[str]) -> "MetaTensor":
    """Read a NIfTI scan as a C-contiguous float32 MetaTensor of shape (channel, i, j, k), with its affine to RAS.

    The fourth axis of a 4D scan, or the colours of an RGB one, become the channels.

    Raises:
        InputError: the file is missing, damaged or in another format. The message names the file and the cause.
    """
    try:
        voxels, affine = _read(Path(path))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error.__cause__
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    return as_scan(voxels, affine, str(path))


def as_scan(voxels: np.ndarray, affine: np.ndarray, name: str) -> "MetaTensor":
    """Wrap channel-first voxels with the metadata that MONAI's transforms expect of a loaded image."""
    import torch  # Here, so that tables and configs can be read without loading torch.
    from monai.data import MetaTensor

    meta = {
        "filename_or_obj": name,
        "original_affine": affine.copy(),
        "spatial_shape": np.array(voxels.shape[1:]),
        "original_channel_dim": 0,
    }
    return MetaTensor(torch.from_numpy(voxels), affine=torch.from_numpy(affine), meta=meta)


def _read(path: Path) -> tuple[np.ndarray, np.ndarray]:
    path.stat()
    if not path.is_dir():
        kind = format_of(path)
    elif any(format_of(entry) == DICOM for entry in path.iterdir()):
        kind = DICOM
    else:
        raise InputError("this is a folder, not a scan")
    if kind != NIFTI:
        cause = f"{kind} is not supported" if kind else "this is in no known scan format"
        raise InputError(f"{cause}; convert it to NIfTI (.nii or .nii.gz)")
    return read_nifti(path)
