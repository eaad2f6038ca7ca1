"""NIfTI files that appear whole or not at all."""

from pathlib import Path

import deflate
import nibabel
import numpy as np

from monai_ext.io.atomic import write_files
from monai_ext.kernels.copying import copied


def write_nifti(image: nibabel.Nifti1Image, path: Path) -> None:
    """As ``nibabel.save`` to a ``.nii.gz``, several times faster, and with two more copies of the voxels in memory."""
    voxels = np.asanyarray(image.dataobj)
    if voxels.ndim == 3 and not voxels.flags.f_contiguous:
        image = type(image)(copied(voxels.T[None])[0].T, None, image.header)
    write_files(path.parent, {path.name: deflate.gzip_compress(image.to_bytes(), 1)})
