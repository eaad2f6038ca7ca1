"""NIfTI files that appear whole or not at all."""

import io
from pathlib import Path

import nibabel
import numpy as np
from isal.igzip import IGzipFile

from monai_ext.errors import InputError
from monai_ext.io.atomic import write_files
from monai_ext.io.images.nifti import open_nifti
from monai_ext.kernels.copying import copied


def write_nifti(image: nibabel.Nifti1Image, path: Path) -> None:
    write_files(path.parent, {path.name: nifti_bytes(image)})


def nifti_bytes(image: nibabel.Nifti1Image) -> bytes:
    """What ``nibabel.save`` puts in a ``.nii.gz``. ISA-L compresses a mask about ten times as fast as zlib does."""
    voxels, content = np.asanyarray(image.dataobj), io.BytesIO()
    if voxels.ndim == 3 and not voxels.flags.f_contiguous:
        image = type(image)(copied(voxels.T[None])[0].T, None, image.header)
    with IGzipFile(fileobj=content, mode="wb", mtime=0) as stream:
        image.to_stream(stream)
    return content.getvalue()


def is_from_our_writer(path: Path) -> bool:
    """Whether `nifti_bytes` gives this very file again. Another program that saves it compresses it differently."""
    try:
        header, voxels, _ = open_nifti(path)
        kind = nibabel.Nifti2Image if isinstance(header, nibabel.Nifti2Header) else nibabel.Nifti1Image
        return nifti_bytes(kind(voxels, None, header)) == path.read_bytes()
    except (InputError, OSError):
        return False
