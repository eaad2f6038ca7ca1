"""A scan's Grad-CAM map as a NIfTI file and as a picture."""

import gzip
import re
from io import BytesIO
from pathlib import Path, PurePath

import nibabel
import numpy as np
from monai.data import MetaTensor

from monai_ext.classification.gradcam import check_traceable, on_grid
from monai_ext.classification.loading import ScanError, without_name
from monai_ext.classification.scoring import Result, Scorer
from monai_ext.errors import InputError
from monai_ext.io.atomic import write_files
from monai_ext.visualize import Overlay

MAP, PICTURE = ".nii.gz", ".png"


def stem_for(name: str, key: str) -> str:
    """A file name that recalls the scan's. The key keeps apart scans of one name, and the maps of two models."""
    plain = re.sub(r"(\.nii)?(\.gz)?$|\.(nrrd|mha|mhd)$", "", PurePath(name).name, flags=re.IGNORECASE)
    plain = re.sub(r"[^\w.-]+", "_", plain).lstrip(".-")
    return f"{plain[:48]}_gradcam_{key[:12]}"


def heat_of(scorer: Scorer, scan: MetaTensor, image: MetaTensor, name: str, result: Result) -> np.ndarray:
    """Return the map of the predicted class on the scan's own grid, or raise `InputError`."""
    check_traceable(scorer.model.preprocessing)
    if image.ndim != 4 or not image.meta["tracked"]:
        raise ScanError(f"{name}: preprocessing does not leave a 3D image with its affine")
    heat = scorer.heat(image, name, int(np.argmax(result.probabilities)))
    return on_grid(heat, image, tuple(scan.shape[1:]), scan.affine.numpy())


def picture_of(scan: MetaTensor, heat: np.ndarray | None, title: str = "", size: int = 320) -> bytes:
    """Draw three planes through the map's peak, or through the middle if it has none, as a PNG."""
    affine = scan.affine.numpy()
    through: str | list[float] = "center"
    if heat is not None and heat.any():
        through = (affine @ [*np.unravel_index(heat.argmax(), heat.shape), 1])[:3].tolist()
    overlay = Overlay(scan, heatmap=None if heat is None else MetaTensor(heat[None], affine=scan.affine), title=title)
    content = BytesIO()
    overlay.planes(through=through, size=size).save(content, "PNG")
    return content.getvalue()


def write_explanation(
    scorer: Scorer, scan: MetaTensor, image: MetaTensor, name: str, result: Result, stem: Path
) -> tuple[str, ...]:
    """Write the two files, and return what the user should know of them. A scan keeps its result even with none."""
    number = int(np.argmax(result.probabilities))
    title = f"{scorer.model.classes[number]} ({result.probabilities[number]:.3f}): {PurePath(name).name}"
    try:
        heat = heat_of(scorer, scan, image, name, result)
        picture = picture_of(scan, heat, title)
    except InputError as error:
        return (f"it has no Grad-CAM map: {without_name(error, name)}",)
    nifti = nibabel.Nifti1Image(heat, scan.affine.numpy())
    nifti.header.set_xyzt_units("mm")
    contents = {MAP: gzip.compress(nifti.to_bytes(), 1, mtime=0), PICTURE: picture}
    write_files(stem.parent, {stem.name + suffix: content for suffix, content in contents.items()})
    return () if heat.any() else ("its Grad-CAM map is blank: no place speaks for the predicted class",)
