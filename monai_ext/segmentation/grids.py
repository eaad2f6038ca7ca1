"""A scan's grid, and the masks that lie on it."""

import itertools
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import nibabel
import numpy as np
from monai.data import MetaTensor
from nibabel.orientations import apply_orientation, inv_ornt_aff, io_orientation

from monai_ext.cohort.loading import ScanError, read_companion
from monai_ext.cohort.samples import Sample
from monai_ext.io.images.formats import NIFTI, format_of
from monai_ext.io.images.nifti import read_header
from monai_ext.kernels.regions import Region, StrayValue, boxes_of, region_of

MOST_CLASSES = 2**16

_SLACK = 0.1  # In voxels. Headers round an affine, and converters differ in the last digits.
_PLACING = (
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("sform_code", "srow_x", "srow_y", "srow_z", "xyzt_units"),
)


class ScanGrid(NamedTuple):
    shape: tuple[int, ...]
    affine: np.ndarray
    header: nibabel.Nifti1Header | None = None
    """A NIfTI scan's own. Programs differ in which of its fields they believe, so a mask gets them all."""

    @classmethod
    def of(cls, scan: MetaTensor, sample: Sample) -> "ScanGrid":
        is_nifti = isinstance(sample.source, Path) and sample.source.is_file() and format_of(sample.source) == NIFTI
        header = read_header(sample.source) if is_nifti else None  # type: ignore[arg-type]
        return cls(tuple(scan.shape[1:]), scan.affine.numpy(), header)

    @property
    def is_sheared(self) -> bool:
        directions = self.affine[:3, :3] / np.linalg.norm(self.affine[:3, :3], axis=0)
        return not np.allclose(directions.T @ directions, np.eye(3), rtol=0, atol=1e-4)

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


def read_mask(path: Path, grid: ScanGrid, name: str) -> np.ndarray:
    """Its values in the scan's axis order. The file may store the same grid in another."""
    mask = read_companion(path, name)
    if len(mask) != 1:
        raise ScanError(f"{name}: {path} has {len(mask)} channels, and a mask is one label map")
    values, affine = mask.numpy()[0], mask.affine.numpy()
    turn = io_orientation(np.linalg.solve(grid.affine, affine))
    values, affine = apply_orientation(values, turn), affine @ inv_ornt_aff(turn, values.shape)
    if values.shape != grid.shape:
        own, wanted = ("×".join(map(str, shape)) for shape in (values.shape, grid.shape))
        raise ScanError(f"{name}: {path} is on another grid than its scan: it has {own} voxels, not {wanted}")
    if not grid.is_like(values.shape, affine):
        apart = np.linalg.norm(grid.drift(affine), axis=0).max()
        raise ScanError(
            f"{name}: {path} is on another grid than its scan: their corners are up to {apart:.3g} mm apart"
        )
    return values


class Classes:
    """The regions of a label map, made one at a time, since one stray voxel makes a region as large as the scan."""

    def __init__(self, labels: np.ndarray, values: Collection[int]) -> None:
        """Raises `StrayValue` if the labels hold another value."""
        self._boxes = boxes_of(labels, max(values) + 1)
        if stray := next((value for value, box in enumerate(self._boxes) if box and value and value not in values), 0):
            raise StrayValue(stray)
        self._labels = labels.astype(np.min_scalar_type(max(values)), copy=False)
        self._values = [value for value in values if value]

    def __iter__(self) -> Iterator[Region | None]:
        """All but the background."""
        return (region_of(self._labels, value, self._boxes[value]) for value in self._values)
