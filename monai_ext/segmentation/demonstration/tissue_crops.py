"""Crops of the MNI152 template, with masks of its grey and white matter."""

import csv
from pathlib import Path
from typing import NamedTuple

import nibabel
import numpy as np
from nibabel.affines import apply_affine, from_matvec

from monai_ext.io.images.mni152 import template_path
from monai_ext.io.images.nifti import read_nifti

CLASSES = ["background", "grey_matter", "white_matter"]
# For each split: how many crops, and the sign of x.
SPLITS = {"train": (32, -1), "val": (6, -1), "test": (12, 1)}
SIZE = 48

_LEAST_OUTSIDE = 0.05  # So that all crops have the same range of intensities.


class Brain(NamedTuple):
    image: np.ndarray
    label: np.ndarray
    affine: np.ndarray


def read_brain() -> Brain:
    """Each voxel's class is the likeliest by the template's tissue maps. Fluid counts as background."""
    (image,), affine = read_nifti(template_path())
    (grey,), (white,) = read_nifti(template_path("gm"))[0], read_nifti(template_path("wm"))[0]
    return Brain(image, np.argmax([255 - grey - white, grey, white], axis=0).astype(np.uint8), affine)


def write_crops(brain: Brain, table: Path) -> None:
    """Write the table, and beside it ``images`` and ``labels`` in the template's own coordinates.

    Each crop has another voxel of tissue at its centre, reaches beyond the brain, and lies wholly on its split's side
    of the midline.
    """
    corners = np.argwhere(brain.label[::4, ::4, ::4]) * 4 - SIZE // 2
    corners = corners[((corners >= 0) & (corners + SIZE <= brain.label.shape)).all(axis=1)]
    sides = np.sign([apply_affine(brain.affine, corners + offset)[:, 0] for offset in (0, SIZE - 1)])
    random = np.random.default_rng(0)
    unused = {side: iter(random.permutation(corners[(sides == side).all(axis=0)])) for side in (-1, 1)}
    rows = [["image", "label", "split"]]
    for split, (count, side) in SPLITS.items():
        for number in range(count):
            corner = next(one for one in unused[side] if np.mean(brain.image[_box(one)] == 0) > _LEAST_OUTSIDE)
            affine = brain.affine @ from_matvec(np.eye(3), corner)
            names = [f"{folder}/{split}_{number:02d}.nii.gz" for folder in ("images", "labels")]
            for name, voxels in zip(names, (brain.image, brain.label), strict=True):
                (table.parent / name).parent.mkdir(parents=True, exist_ok=True)
                nibabel.Nifti1Image(voxels[_box(corner)], affine).to_filename(table.parent / name)
            rows.append([*names, split])
    with table.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)


def _box(corner: np.ndarray) -> tuple[slice, ...]:
    return tuple(slice(start, start + SIZE) for start in corner)
