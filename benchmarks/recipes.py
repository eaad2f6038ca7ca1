"""Training recipes in the manner of MONAI's model zoo and tutorials. Each takes the library to build from."""

from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

import numpy as np

from benchmarks.harness import KEYS, MODES


def ct_steps(t) -> list:
    return [
        t.LoadImaged(KEYS),
        t.EnsureChannelFirstd(KEYS),
        t.Orientationd(KEYS, axcodes="RAS"),
        t.Spacingd(KEYS, pixdim=(1.5, 1.5, 1.5), mode=MODES),
        t.ScaleIntensityRanged("image", -175, 250, 0, 1, clip=True),
        t.EnsureTyped(KEYS),
    ]


def flips(t, prob: float = 0.5) -> list:
    return [t.RandFlipd(KEYS, prob, axis) for axis in range(3)]


def spleen(t) -> list:
    return [*ct_steps(t), t.RandCropByPosNegLabeld(KEYS, "label", (96, 96, 96), num_samples=4, image_key="image")]


def btcv(t) -> list:
    return [*spleen(t), *flips(t, 0.1), t.RandRotate90d(KEYS, 0.1), t.RandShiftIntensityd("image", 0.1, prob=0.5)]


def brats(t) -> list:
    return [
        t.LoadImaged(KEYS),
        t.EnsureChannelFirstd(KEYS),
        t.Orientationd(KEYS, axcodes="RAS"),
        t.RandSpatialCropd(KEYS, (160, 192, 144)),
        *flips(t),
        t.NormalizeIntensityd("image", nonzero=True, channel_wise=True),
        t.RandScaleIntensityd("image", 0.1, prob=1),
        t.RandShiftIntensityd("image", 0.1, prob=1),
    ]


def dynunet(t) -> list:
    return [
        *ct_steps(t),
        t.RandCropByPosNegLabeld(KEYS, "label", (128, 128, 96), num_samples=2, image_key="image"),
        t.RandZoomd(KEYS, 0.15, 0.9, 1.2, mode=("trilinear", "nearest"), align_corners=(True, None)),
        t.RandGaussianNoised("image", 0.15, std=0.01),
        t.RandGaussianSmoothd("image", *[(0.5, 1.15)] * 3, prob=0.15),
        t.RandScaleIntensityd("image", 0.3, prob=0.15),
        *flips(t),
        t.CastToTyped(KEYS, (np.float32, np.uint8)),
    ]


def heavy(t) -> list:
    return [
        *ct_steps(t),
        t.RandCropByLabelClassesd(KEYS, "label", (96, 96, 96), num_classes=8, num_samples=2),
        t.RandAffined(KEYS, prob=0.5, rotate_range=(0.3,) * 3, scale_range=(0.1,) * 3, mode=MODES),
        t.RandGaussianSmoothd("image", prob=0.3),
        t.RandBiasFieldd("image", prob=0.3),
        t.RandSimulateLowResolutiond("image", prob=0.3),
        t.RandAdjustContrastd("image", prob=0.3, gamma=(0.7, 1.5)),
        t.RandGaussianNoised("image", 0.3),
        *flips(t),
    ]


def tutorial(t) -> list:
    return [t.LoadImage(), t.ScaleIntensity(), t.EnsureChannelFirst(), t.Resize((96, 96, 96)), t.RandRotate90()]


class Recipe(NamedTuple):
    steps: Callable
    scan: str
    dataset: str
    reads: int  # Enough for each random step to happen about as often as it should.
    target: float


RECIPES = {
    "spleen": Recipe(spleen, "ct", "CacheDataset", 12, 8),
    "btcv": Recipe(btcv, "ct", "CacheDataset", 12, 8),
    "disk": Recipe(spleen, "ct", "PersistentDataset", 12, 10),
    "brats": Recipe(brats, "four_mr", "CacheDataset", 4, 6),
    "dynunet": Recipe(dynunet, "ct", "CacheDataset", 24, 4),
    "heavy": Recipe(heavy, "ct", "CacheDataset", 16, 8),
    "prepare": Recipe(ct_steps, "ct", "Dataset", 1, 11),
    "tutorial": Recipe(tutorial, "mr", "Dataset", 6, 3),
}
LIBRARIES = ("monai", "monai_ext")


def item_of(name: str, scans):
    case = getattr(scans, RECIPES[name].scan)
    return case["image"] if name == "tutorial" else case


def loader_of(name: str, library: str, scans, reads: int | None = None, **options):
    """The script that a user would write. It reads one scan again and again, and its caches are warm."""
    recipe = RECIPES[name]
    transforms, data = (import_module(f"{library}.{part}") for part in ("transforms", "data"))
    settings = {"CacheDataset": {"progress": False}, "PersistentDataset": {"cache_dir": scans.folder / library}}
    chain = transforms.Compose(recipe.steps(transforms))
    dataset = getattr(data, recipe.dataset)([item_of(name, scans)], chain, **settings.get(recipe.dataset, {}))
    for _ in range(2 if recipe.dataset == "PersistentDataset" else 0):
        dataset[0]
    return data.DataLoader(dataset, sampler=[0] * (reads or recipe.reads), **options)


def epoch(loader):
    """The same draws every time."""
    loader.dataset.transform.set_random_state(0)
    return iter(loader)
