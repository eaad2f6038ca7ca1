"""A scan's grid, and how a mask is placed on it."""

import itertools
from pathlib import Path
from typing import NamedTuple

import nibabel
import numpy as np
from monai.data import MetaTensor

from monai_ext.cohort.samples import Sample
from monai_ext.io.images.formats import NIFTI, format_of
from monai_ext.io.images.nifti import read_header
from monai_ext.io.images.origin import ORIGINS, Origin

_SLACK = 0.1  # In voxels. Headers round an affine, and converters differ in the last digits.
_PLACING = (
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("sform_code", "srow_x", "srow_y", "srow_z", "xyzt_units"),
)


class ScanGrid(NamedTuple):
    shape: tuple[int, ...]
    affine: np.ndarray
    header: nibabel.Nifti1Header | None = None
    """A NIfTI scan's own. Programs differ in which of its fields they read, so a mask gets them all."""
    origins: tuple[Origin, ...] = ()
    """Of the scan's files, by which contours find theirs."""

    @classmethod
    def of(cls, scan: MetaTensor, sample: Sample) -> "ScanGrid":
        is_nifti = isinstance(sample.source, Path) and sample.source.is_file() and format_of(sample.source) == NIFTI
        header = read_header(sample.source) if is_nifti else None  # type: ignore[arg-type]
        return cls(tuple(scan.shape[1:]), scan.affine.numpy(), header, scan.meta.get(ORIGINS, ()))

    @property
    def is_sheared(self) -> bool:
        directions = self.affine[:3, :3] / np.linalg.norm(self.affine[:3, :3], axis=0)
        return not np.allclose(directions.T @ directions, np.eye(3), rtol=0, atol=1e-4)

    @property
    def diagonal(self) -> float:
        """In mm. No two of its voxels are further apart."""
        corners = np.array(list(itertools.product((-1, 1), repeat=3))) * self.shape
        return float(np.linalg.norm(corners @ self.affine[:3, :3].T, axis=1).max())

    def millilitres(self, voxels: int) -> float:
        return voxels * abs(float(np.linalg.det(self.affine[:3, :3]))) / 1000

    def drift(self, affine: np.ndarray) -> np.ndarray:
        """How far each corner of this grid is from where the other affine puts it, in the world."""
        corners = np.array([(*corner, 1) for corner in itertools.product(*((0, size - 1) for size in self.shape))])
        return ((affine - self.affine) @ corners.T)[:3]

    def is_like(self, shape: tuple[int, ...], affine: np.ndarray) -> bool:
        return shape == self.shape and abs(np.linalg.solve(self.affine[:3, :3], self.drift(affine))).max() <= _SLACK

    def image_of(self, labels: np.ndarray) -> nibabel.Nifti1Image:
        kind = nibabel.Nifti1Image if max(self.shape) < 2**15 else nibabel.Nifti2Image
        image = kind(labels, None)
        header = image.header
        if self.header is None:
            header.set_sform(self.affine, "scanner")
            header.set_qform(self.affine, "unknown" if self.is_sheared else "scanner")  # It cannot hold a shear.
            header.set_xyzt_units("mm")
        else:
            for field in _PLACING:
                header[field] = self.header[field]
            header["pixdim"][:4] = self.header["pixdim"][:4]
        header.set_intent("label")
        return image
