"""A study with a known answer: crops of a head, half of them with a round, bright finding planted in them."""

from pathlib import Path

import nibabel
import numpy as np

SIZE = 64
SPLITS = {"train": 960, "val": 240, "test": 2000}
WIDTHS = (1.0, 5.0)  # A finding's standard deviation in voxels. A network that coarsens too soon loses the smallest.
GAINS = (0.3, 1.0)  # What it adds at its centre, as a share of the median intensity.


def write_study(head: np.ndarray, folder: Path) -> Path:
    """Write ``<split>/<class>/<number>.nii.gz``, each crop with its own place, contrast and noise."""
    random = np.random.default_rng(0)
    head = np.maximum(head, 0) / np.median(head[head > 0])
    middle = np.subtract(head.shape, SIZE) // 2
    grid = np.indices((SIZE,) * 3, np.float32)
    for split, count in SPLITS.items():
        for number in range(count):
            corner = middle + random.integers(-middle // 2, middle // 2 + 1)
            crop = head[tuple(slice(start, start + SIZE) for start in corner)] ** random.uniform(0.8, 1.25)
            if number % 2:
                centre = random.choice(np.argwhere(crop[8:-8, 8:-8, 8:-8] > 0.7)) + 8 + random.random(3)
                distance = ((grid - centre[:, None, None, None]) ** 2).sum(0) / random.uniform(*WIDTHS) ** 2
                crop += random.uniform(*GAINS) * np.exp(-distance / 2)
            voxels = np.round(1000 * random.normal(crop, 0.05)).astype(np.int16)
            path = folder / split / ("finding" if number % 2 else "control") / f"{number:04}.nii.gz"
            path.parent.mkdir(parents=True, exist_ok=True)
            nibabel.Nifti1Image(voxels, np.eye(4)).to_filename(path)
    return folder
