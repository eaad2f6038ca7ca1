"""The files that the recipes read: a CT of 512×512×120 with seven organs, and a head MR, alone and as four channels."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import nibabel
import numpy as np

from benchmarks.harness import load_head
from monai_ext.transforms import LoadImage, Orientation

SLICES, ORGANS, SPACING = 120, 7, (0.75, 0.75, 1.6)


class Scans(NamedTuple):
    ct: dict
    mr: dict
    four_mr: dict
    folder: Path


@contextlib.contextmanager
def written_scans(ct_files: Sequence[str] | None, head_files: Sequence[str] | None) -> Iterator[Scans]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def case(stem: str, image: np.ndarray, label: np.ndarray, affine: np.ndarray) -> dict:
            paths = {key: str(folder / f"{stem}_{key}.nii.gz") for key in ("image", "label")}
            for path, array in zip(paths.values(), (image, label.astype(np.uint8)), strict=True):
                nibabel.save(nibabel.Nifti1Image(array, affine), path)
            return paths

        print(f"CT: {Path(ct_files[0]).name if ct_files else 'a phantom'}, repeated to {SLICES} slices")
        ct = case("ct", *_repeated(*(_real_slices(ct_files) if ct_files else _phantom_slices())))
        head = load_head(head_files)
        image, label, affine = head["image"].numpy()[0], head["label"].numpy()[0], head["image"].affine.numpy()
        mr = dict(zip(head, head_files, strict=True)) if head_files else case("mr", image, label, affine)
        noise = np.random.default_rng(0).normal(1, 0.05, (*image.shape, 4)).astype(np.float32)
        yield Scans(ct, mr, case("four", image[..., None] * noise, label, affine), folder)


def _repeated(image: np.ndarray, label: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From slices in LPS order, as scanners give them. The largest organs are kept."""
    values, counts = np.unique(label[label > 0], return_counts=True)
    organs = sum((label == value) * n for n, value in enumerate(values[np.argsort(-counts)][:ORGANS], start=1))
    order = np.arange(SLICES) % image.shape[2]
    return image[..., order].astype(np.int16), organs[..., order], np.diag([*np.multiply(SPACING, (-1, -1, 1)), 1])


def _real_slices(files: Sequence[str]) -> list[np.ndarray]:
    return [Orientation("LPS")(LoadImage(ensure_channel_first=True)(file)).numpy()[0] for file in files]


def _phantom_slices() -> tuple[np.ndarray, np.ndarray]:
    x, y, z = np.ogrid[-1:1:512j, -1:1:512j, -1:1:20j]
    label = np.zeros((512, 512, 20), np.uint8)
    for organ, angle in enumerate(np.linspace(0, 2 * np.pi, ORGANS, endpoint=False), start=1):
        label[np.hypot(x - 0.4 * np.cos(angle), y - 0.3 * np.sin(angle)) < 0.12 - 0.04 * z * z] = organ
    body = np.where((x / 0.8) ** 2 + (y / 0.6) ** 2 < 1, 20 * label.astype(int) - 40, -1000)
    return body + np.random.default_rng(0).normal(0, 15, label.shape), label
