"""A scan's Grad-CAM map as a NIfTI file and as a picture."""

import gzip
import re
from pathlib import Path, PurePath
from typing import Any

import nibabel
import numpy as np
from monai.data import MetaTensor

from monai_ext.classification.decision import Scores
from monai_ext.classification.explain.gradcam import check_traceable, grad_cam, on_grid
from monai_ext.cohort.loading import ScanError, without_name
from monai_ext.errors import InputError
from monai_ext.kernels import sample
from monai_ext.models.pool import Pool
from monai_ext.transforms.deferred.geometry import reach, scale_shift
from monai_ext.visualize import Overlay
from monai_ext.visualize.encode.png import png
from monai_ext.visualize.geometry.focus import heart_of_largest


def map_files(folder: Path, name: str, key: str) -> list[Path]:
    """The map and its picture, named to recall the scan. The key keeps apart scans of one name, and two models."""
    plain = re.sub(r"(\.nii)?(\.gz)?$|\.(nrrd|mha|mhd)$", "", PurePath(name).name, flags=re.IGNORECASE)
    plain = re.sub(r"[^\w.-]+", "_", plain).lstrip(".-")
    return [folder / f"{plain[:48]}_gradcam_{key[:12]}{suffix}" for suffix in (".nii.gz", ".png")]


def heat_of(pool: Pool, scan: MetaTensor, image: MetaTensor, name: str, scores: Scores) -> np.ndarray:
    """Return the map of the predicted class on the scan's own grid, or raise `InputError`."""
    check_traceable(pool.model.preprocessing)
    if image.ndim != 4 or not image.meta["tracked"]:
        raise ScanError(f"{name}: preprocessing does not leave a 3D image with its affine")
    with pool.replica() as replica, pool.network_slot():
        heat = grad_cam(replica.model, image.as_tensor(), name, scores.predicted)
    return on_grid(heat, image, tuple(scan.shape[1:]), scan.affine.numpy())


def picture_of(scan: MetaTensor, heat: np.ndarray | None, title: str = "", size: int = 320) -> bytes:
    """Draw three planes through the map's peak within the anatomy, or else through the anatomy's centre, as a PNG."""
    values = np.nan_to_num(scan.numpy()[0], posinf=0, neginf=0)
    anatomy = values > values.mean()
    peaks = None if heat is None else heat * anatomy
    voxel: Any = np.unravel_index(peaks.argmax(), values.shape) if peaks is not None and peaks.any() else None
    voxel = heart_of_largest(anatomy) if voxel is None else voxel
    through = "center" if voxel is None else (scan.affine.numpy() @ [*voxel, 1])[:3].tolist()
    overlay = Overlay(scan, heatmap=None if heat is None else MetaTensor(heat[None], affine=scan.affine), title=title)
    return png(overlay.planes(through=through, size=size), 6)


def explanation_of(
    pool: Pool, scan: MetaTensor, image: MetaTensor, name: str, scores: Scores
) -> tuple[list[bytes], tuple[str, ...]]:
    """Return the content of the two files, and what the user should know of them. There may be no map."""
    number = scores.predicted
    title = f"{pool.model.classes[number]} ({scores.probabilities[number]:.3f}): {PurePath(name).name}"
    try:
        heat = heat_of(pool, scan, image, name, scores)
        picture = picture_of(scan, heat, title)
    except InputError as error:
        return [], (f"it has no Grad-CAM map: {without_name(error, name)}",)
    nifti = nibabel.Nifti1Image(*_unsheared(heat, scan.affine.numpy()))
    nifti.header.set_xyzt_units("mm")
    doubts = () if heat.any() else ("its Grad-CAM map is blank: no place speaks for the predicted class",)
    return [gzip.compress(nifti.to_bytes(), 1, mtime=0), picture], doubts


def _unsheared(heat: np.ndarray, affine: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """ITK opens no file whose axes are not perpendicular, as under a tilted gantry. Slide the slices onto such axes."""
    upper = np.linalg.qr(affine[:3, :3], mode="r")
    shear = np.eye(4)
    shear[:3, :3] = upper / np.diag(upper)[:, None]
    if np.abs(np.triu(upper / np.linalg.norm(upper, axis=0), 1)).max() < 1e-5:
        return heat, affine
    low, high = np.round(reach(shear, heat.shape))
    to_scan = np.linalg.inv(shear) @ scale_shift(1, low)
    moved = sample(heat[None], to_scan, (high - low + 1).astype(int).tolist())[0]
    return moved / moved.max() if moved.any() else moved, affine @ to_scan
