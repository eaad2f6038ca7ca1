"""A box of a fixed size in millimetres, cut from a scan's own voxels."""

from collections.abc import Sequence

import numpy as np
from monai.data import MetaTensor
from nibabel.affines import from_matvec
from nibabel.orientations import io_orientation

from monai_ext.checks import check_voxels
from monai_ext.cohort.regions_of_interest import ROI
from monai_ext.models.out_of_distribution import ras_order

_MARGINS = 1.25  # A whole scan may be so much larger than the box before its loss is worth a warning.
_TIE = 1e-3  # In voxels. It decides a tie alike for every order of storage, whatever the header's rounding.


def cut_out(scan: MetaTensor, millimetres: Sequence[float], like: MetaTensor | None = None) -> MetaTensor:
    """The box about the scan's region of interest, or else about its middle. Beyond the scan it has the lowest value.

    ``millimetres`` is in RAS order. ``like`` is the scan that places the box, for another image on its grid.
    """
    start, size = _box(scan if like is None else like, millimetres)
    check_voxels(size.tolist(), "at its spacing, the field of view has")
    voxels, low, high = scan.numpy(), np.maximum(start, 0), np.minimum(start + size, scan.shape[1:])
    cut = np.empty((len(voxels), *size), voxels.dtype)
    if (high - low < size).any():
        cut[:] = np.nanmin(voxels, axis=(1, 2, 3), keepdims=True)
    into, outof = ((slice(None), *map(slice, low - by, high - by)) for by in (start, 0))
    cut[into] = voxels[outof]
    meta = {key: value for key, value in scan.meta.items() if key not in (ROI, "affine")}
    return MetaTensor(cut, affine=scan.affine.numpy() @ from_matvec(np.eye(3), start), meta=meta)


def extent_of(scan: MetaTensor) -> np.ndarray:
    """Of its region of interest, or else of all of it, in millimetres and in RAS order."""
    affine = scan.affine.numpy()
    voxels = np.ptp(scan.meta[ROI].whole, axis=0) if ROI in scan.meta else np.array(scan.shape[1:])
    return (voxels * np.linalg.norm(affine[:3, :3], axis=0))[ras_order(affine)]


def doubts_about(scan: MetaTensor, millimetres: Sequence[float] | None) -> list[str]:
    if not millimetres or _fits(scan, millimetres if ROI in scan.meta else [_MARGINS * mm for mm in millimetres]):
        return []
    own, seen = (" × ".join(f"{length:.0f}" for length in lengths) for lengths in (extent_of(scan), millimetres))
    what, centre = ("its region of interest", "largest piece") if ROI in scan.meta else ("it", "middle")
    return [f"{what} spans {own} mm, and the network sees {seen} mm about its {centre}"]


def _fits(scan: MetaTensor, millimetres: Sequence[float]) -> bool:
    return bool((extent_of(scan) <= np.add(millimetres, _TIE)).all())


def _box(scan: MetaTensor, millimetres: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    affine, middle = scan.affine.numpy(), np.subtract(scan.shape[1:], 1) / 2
    axes, directions = io_orientation(affine).T
    lengths = np.take(millimetres, axes.astype(int)) / np.linalg.norm(affine[:3, :3], axis=0)
    size = np.maximum(np.round(lengths + _TIE), 1).astype(int)
    if bounds := scan.meta.get(ROI):
        middle = (bounds.whole if _fits(scan, millimetres) else bounds.largest).mean(0)
    return np.round(middle - (size - 1) / 2 + _TIE * directions).astype(int), size
