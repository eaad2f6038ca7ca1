"""Small CTs on disk, a recipe for them, and a comparison of batches."""

import nibabel
import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import MapTransform

from tests.transforms.cases import KEYS, MODES


def write_case(folder, number, seed=None, shape=(44, 40, 22)):
    random = np.random.default_rng(number if seed is None else seed)
    arrays = random.integers(-400, 400, shape).astype(np.int16), (random.random(shape) > 0.9).astype(np.uint8)
    case = {key: str(folder / f"{key}{number}.nii.gz") for key in KEYS}
    for path, array in zip(case.values(), arrays, strict=True):
        nibabel.save(nibabel.Nifti1Image(array, np.diag([-0.75, -0.75, 2, 1]) + np.eye(4, k=3) * number), path)
    return case | {"age": 40 + number}


def fixed_steps(t, pixdim=1.0):
    return [
        t.LoadImaged(KEYS),
        t.EnsureChannelFirstd(KEYS),
        t.Orientationd(KEYS, "RAS"),
        t.Spacingd(KEYS, pixdim, mode=MODES),
        t.ScaleIntensityRanged("image", -175, 250, 0, 1, clip=True),
        t.EnsureTyped(KEYS),
    ]


def recipe(t):
    crop = t.RandCropByPosNegLabeld(KEYS, "label", (28, 28, 28), num_samples=2, image_key="image")
    augment = [t.RandFlipd(KEYS, 0.5, 0), t.RandRotate90d(KEYS, 0.5), t.RandShiftIntensityd("image", 0.1, prob=0.5)]
    return t.Compose([*fixed_steps(t), crop, *augment])


class Tally(MapTransform):
    """Counts its calls in a file, so that those of every process count and its own state stays the same."""

    def __init__(self, path):
        super().__init__("image")
        self.path = path
        path.touch()

    def __call__(self, data):
        with self.path.open("a") as file:
            file.write("x")
        return data

    def count(self):
        return len(self.path.read_text())


def assert_same(found, expected):
    """Of samples or batches, with their metadata."""
    assert type(found) is type(expected)
    if isinstance(expected, MetaTensor):
        assert found.is_batch == expected.is_batch
        assert getattr(found, "spatial_ndim", None) == getattr(expected, "spatial_ndim", None)
        assert len(found.applied_operations) == len(expected.applied_operations)
        assert_same(found.as_tensor(), expected.as_tensor())
        assert_same(found.meta, expected.meta)
    elif isinstance(expected, torch.Tensor):
        torch.testing.assert_close(found, expected, equal_nan=True)
        assert torch.equal(found == 0, expected == 0)
    elif isinstance(expected, dict):
        assert found.keys() == expected.keys()
        for key in expected:
            assert_same(found[key], expected[key])
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_equal(found, expected)
