"""NIfTI files that appear whole or not at all."""

import io
from pathlib import Path

import nibabel
import numpy as np
from isal.igzip import IGzipFile

from monai_ext.io.atomic import write_files
from monai_ext.kernels.copying import copied


def write_nifti(image: nibabel.Nifti1Image, path: Path) -> None:
    """As ``nibabel.save`` to a ``.nii.gz``. ISA-L compresses a mask about ten times as fast as zlib does."""
    voxels, content = np.asanyarray(image.dataobj), io.BytesIO()
    if voxels.ndim == 3 and not voxels.flags.f_contiguous:
        image = type(image)(copied(voxels.T[None])[0].T, None, image.header)
    with IGzipFile(fileobj=content, mode="wb", mtime=0) as stream:
        image.to_stream(stream)
    write_files(path.parent, {path.name: content.getvalue()})
