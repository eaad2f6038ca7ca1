"""A scan's Grad-CAM map as a NIfTI file and as a picture."""

import gzip
import re
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import nibabel
import numpy as np
from monai.data import MetaTensor

from monai_ext.classification.explain.gradcam import Score, check_traceable, grad_cam, on_grid
from monai_ext.cohort.loading import ScanError, costing_one_scan, without_name
from monai_ext.errors import InputError
from monai_ext.jobs.view_command import view_command
from monai_ext.kernels import sample
from monai_ext.models.field_of_view import cut_out
from monai_ext.models.pool import Pool
from monai_ext.models.preprocessing import read_input
from monai_ext.tasks.predictor import Row
from monai_ext.tasks.scan_predictor import PreparedImage
from monai_ext.transforms.deferred.geometry import reach, scale_shift
from monai_ext.visualize import Overlay
from monai_ext.visualize.encode.png import png
from monai_ext.visualize.geometry.focus import largest_region

CASES_DRAWN = 12


class Evidence(NamedTuple):
    title: str
    expected: str
    """What some place should speak for, if anything. A blank map then gets a warning."""
    score: Score


def map_files(folder: Path, name: str, key: str, which: str) -> list[Path]:
    """The map and its picture, named to recall the scan. The key keeps apart scans of one name, and two models."""
    plain = re.sub(r"(\.nii)?(\.gz)?$|\.(nrrd|mha|mhd)$", "", PurePath(name).name, flags=re.IGNORECASE)
    plain, which = (re.sub(r"[^\w.-]+", "_", text).lstrip(".-") for text in (plain, which))
    stem = "_".join(filter(None, [f"{plain[:48]}_gradcam", which[:16], key[:12]]))
    return [folder / f"{stem}{suffix}" for suffix in (".nii.gz", ".png")]


def explanation_of(pool: Pool, prepared: PreparedImage, evidence: Evidence) -> tuple[list[bytes], tuple[str, ...]]:
    """Return the content of the two files, and what the user should know of them, or raise `InputError`."""
    scan = prepared.scan
    assert scan is not None
    heat = _heat_of(pool, scan, prepared, evidence)
    picture = picture_of(*_around_region(pool, scan, heat), f"{evidence.title}: {PurePath(prepared.name).name}")
    nifti = nibabel.Nifti1Image(*_unsheared(heat, scan.affine.numpy()))
    nifti.header.set_xyzt_units("mm")
    is_blank = bool(evidence.expected) and not heat.any()
    doubts = (f"its Grad-CAM map is blank: no place speaks for {evidence.expected}",) * is_blank
    return [gzip.compress(nifti.to_bytes(), 1, mtime=0), picture], doubts


def drawn_case(pool: Pool, task: Any, row: Row, number: int) -> dict[str, Any]:
    """For a report: a scan's ``picture`` with its map of this number, a ``note`` if that fails, and a ``command``."""
    name, scan, heat, picture, note = row.sample.name, None, None, None, ""
    try:
        with costing_one_scan(name):
            scan = read_input(row.sample, task.config, allow_nan=True)
            prepared = PreparedImage(name, pool.prepare(scan.clone(), name), (), scan, "", task.variables(row.sample))
            heat = _heat_of(pool, scan, prepared, task.evidence(row.result.values, number))
    except InputError as error:
        note = f"No Grad-CAM map: {without_name(error, name)}"
    with suppress(ScanError), costing_one_scan(name):
        picture = None if scan is None else picture_of(*_around_region(pool, scan, heat), size=240)
    command = view_command(row.sample, label=row.sample.roi.path if row.sample.roi else None)
    return {"picture": picture, "note": note, "command": command}


def picture_of(scan: MetaTensor, heat: np.ndarray | None, title: str = "", size: int = 320) -> bytes:
    """Draw three planes through the map's peak within the anatomy, or else through the anatomy's centre, as a PNG."""
    values = np.nan_to_num(scan.numpy()[0], posinf=0, neginf=0)
    anatomy = values > values.mean()
    peaks = None if heat is None else heat * anatomy
    voxel: Any = np.unravel_index(peaks.argmax(), values.shape) if peaks is not None and peaks.any() else None
    if voxel is None and (region := largest_region(anatomy)):
        voxel = region.point
    through = "center" if voxel is None else (scan.affine.numpy() @ [*voxel, 1])[:3].tolist()
    overlay = Overlay(scan, heatmap=None if heat is None else MetaTensor(heat[None], affine=scan.affine), title=title)
    return png(overlay.planes(through=through, size=size), 6)


def _heat_of(pool: Pool, scan: MetaTensor, prepared: PreparedImage, evidence: Evidence) -> np.ndarray:
    """On the scan's own grid."""
    check_traceable(pool.model.preprocessing)
    if (image := prepared.image).ndim != 4 or not image.meta["tracked"]:
        raise ScanError(f"{prepared.name}: preprocessing does not leave a 3D image with its affine")
    with pool.replica() as replica, pool.network_slot():
        heat = grad_cam(replica.model, image.as_tensor(), prepared.name, evidence.score, prepared.variables)
    return on_grid(heat, image, tuple(scan.shape[1:]), scan.affine.numpy())


def _around_region(pool: Pool, scan: MetaTensor, heat: np.ndarray | None) -> tuple[MetaTensor, np.ndarray | None]:
    """In a picture of the whole scan, a region of interest would be a few pixels."""
    if not ((config := pool.model.config).roi_column and (view := config.field_of_view)):
        return scan, heat
    layer = None if heat is None else cut_out(MetaTensor(heat[None], affine=scan.affine), view, like=scan)
    return cut_out(scan, view), None if layer is None else layer.numpy()[0]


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
