"""Crops around a few structures of the MNI152 template."""

from pathlib import Path

import nibabel
import numpy as np
from nibabel.affines import apply_affine, from_matvec

from monai_ext.io.images.nifti import read_nifti

# Approximate MNI coordinates in the right hemisphere, in mm. They lie far enough out that no crop meets the midline.
STRUCTURES = {
    "cerebellum": (28, -64, -34),
    "hippocampus": (28, -22, -14),
    "motor_cortex": (38, -22, 56),
    "putamen": (26, 2, 0),
    "ventricle": (25, -44, 12),
}
# For each split: crops of each structure, and the sign of x.
SPLITS = {"train": (24, -1), "val": (6, -1), "test": (8, 1)}

_SIZE = 32
_JITTER = 5


def write_crops(template: Path, folder: Path) -> None:
    """Write ``<split>/<structure>/<number>.nii.gz``, each at another offset and in the template's own coordinates."""
    (voxels,), affine = read_nifti(template)
    random = np.random.default_rng(0)
    offsets = np.indices((2 * _JITTER + 1,) * 3).reshape(3, -1).T - _JITTER
    for structure, centre in STRUCTURES.items():
        unused = iter(random.permutation(offsets))
        for split, (count, side) in SPLITS.items():
            (folder / split / structure).mkdir(parents=True, exist_ok=True)
            for number in range(count):
                world = (centre + next(unused)) * np.array([side, 1, 1])
                corner = np.round(apply_affine(np.linalg.inv(affine), world)).astype(int) - _SIZE // 2
                crop = voxels[tuple(slice(start, start + _SIZE) for start in corner)]
                image = nibabel.Nifti1Image(crop, affine @ from_matvec(np.eye(3), corner))
                image.to_filename(folder / split / structure / f"{number:02d}.nii.gz")
