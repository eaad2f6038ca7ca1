"""Generated scans with the sizes, types and noise of the public data sets that the pipelines were written for."""

import json
from pathlib import Path
from typing import NamedTuple

import nibabel
import numpy as np
from PIL import Image


class Kind(NamedTuple):
    shape: tuple[int, ...]
    spacing: tuple[float, ...]  # Negative where the axis runs to the left or the back.
    dtype: str
    outside: float
    tissue: float
    noise: float
    masked: bool = False  # Whether all that lies outside the body is one value, as after skull stripping.
    channels: int = 1
    files: int = 1  # A list of this many stands for the image.
    suffix: str = ".nii.gz"


KINDS = {
    "abdominal CT": Kind((512, 512, 96), (-0.8, -0.8, 2.5), "int16", -1000, 20, 15),
    "chest CT": Kind((512, 512, 240), (-0.703125, -0.703125, 1.25), "int16", -1000, -400, 25),
    "small CT": Kind((192, 192, 208), (1.75, 1.25, 1.75), "float32", -285, 800, 20),
    "brain MR": Kind((172, 220, 156), (1, 1, 1), "float32", 0, 400, 20, masked=True),
    "head MR": Kind((256, 256, 150), (-0.94, 0.94, 1.2), "int16", 12, 400, 4),
    "MR in four files": Kind((240, 240, 155), (-1, -1, 1), "int16", 0, 400, 20, masked=True, files=4),
    "four-channel MR": Kind((240, 240, 155), (1, 1, 1), "float32", 0, 400, 20, masked=True, channels=4),
    "prostate MR": Kind((270, 270, 24), (-0.4, -0.4, 3), "int16", 80, 300, 15),
    "hippocampus": Kind((36, 50, 35), (1, 1, 1), "float32", 300, 500, 20),
    "spheres": Kind((128, 128, 128), (1, 1, 1), "float32", 0, 100, 0, masked=True),
    "PNG": Kind((128, 128), (1, 1), "uint8", 0, 120, 10, masked=True, suffix=".png"),
    "JPEG": Kind((64, 64), (1, 1), "uint8", 20, 120, 5, suffix=".jpeg"),
}


def case(folder: Path, name: str, classes: int = 2) -> dict:
    """The paths of an image and its label, which are written on first use."""
    kind = KINDS[name]
    paths = {key: folder / f"{name} {classes} {key}{kind.suffix}".replace(" ", "_") for key in ("image", "label")}
    if not paths["label"].exists():
        for path, array in zip(paths.values(), _arrays(kind, classes), strict=True):
            if len(kind.shape) == 2:
                Image.fromarray(array).save(path)
            else:
                nibabel.Nifti1Image(array, np.diag([*kind.spacing, 1])).to_filename(path)
    image, label = map(str, paths.values())
    return {"image": image if kind.files == 1 else [image] * kind.files, "label": label}


def decathlon(folder: Path, task: str, files: dict[str, str]) -> Path:
    """A root folder in which ``task`` has this one case."""
    (folder / task).mkdir(exist_ok=True)
    about = dict.fromkeys(("name", "description", "reference", "licence", "tensorImageSize", "modality", "labels"))
    (folder / task / "dataset.json").write_text(
        json.dumps(about | {"numTraining": 1, "numTest": 0, "training": [files]})
    )
    return folder


def _arrays(kind: Kind, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """A body with a ball for each class. The balls together fill a few hundredths of the scan."""
    random, axes = np.random.default_rng(0), [np.linspace(-1, 1, side, dtype=np.float32) for side in kind.shape]
    radii = (0.6, 0.75, 0.85) if kind.masked else (0.85, 0.65, 3)
    body = sum(np.ix_(*((axis / radius) ** 2 for axis, radius in zip(axes, radii, strict=False)))) < 1
    label, radius = np.zeros(kind.shape, np.uint8), 0.3 / (classes - 1) ** (1 / 4)
    for value in range(1, classes):
        offsets = [axis - random.uniform(-0.35, 0.35) for axis in axes]
        box = np.ix_(*(abs(offset) < radius for offset in offsets))
        inside = sum(offset[part] ** 2 for offset, part in zip(offsets, box, strict=True)) < radius**2
        label[box] = np.where(inside, value, label[box])
    clean = np.where(body, kind.tissue + np.float32(30) * (label % 4 + (label > 0)), np.float32(kind.outside))
    noise = kind.noise * random.standard_normal((kind.channels, *kind.shape), np.float32)
    image = np.round(clean + (noise * body if kind.masked else noise)).astype(kind.dtype)
    return image[0] if kind.channels == 1 else np.moveaxis(image, 0, -1), label
