"""Seeded random scans and chains of steps, as training scripts have them: round numbers, masks, empty air."""

import numpy as np
import torch
from monai.data import MetaTensor
from scipy import ndimage
from scipy.spatial.transform import Rotation

KEYS = ["image", "label"]


def random_sample(random, rank, oblique=False):
    """Whole numbers inside a blob and zeros around it, on a grid whose spacing puts many samples midway."""
    shape = random.integers(14, 30, rank)
    blob = ndimage.gaussian_filter(random.normal(size=shape), 3, mode="constant")
    inside = blob > np.quantile(blob, 0.45)
    image = random.integers(-40 * random.integers(2), 200, (random.integers(1, 3), *shape)) * inside
    label = np.digitize(blob, np.quantile(blob, [0.6, 0.8, 0.9]))[None]
    affine = np.eye(4)
    axes = np.eye(rank)[random.permutation(rank)] * random.choice([-1, 1], rank)
    affine[:rank, :rank] = axes * random.choice([0.75, 0.8, 1, 1.5, 2, 3, 0.9765625], rank)
    affine[:rank, 3] = random.normal(0, 90, rank).astype(np.float32)
    if oblique:
        affine[:3] = Rotation.from_rotvec(random.normal(0, 0.2, 3) * [rank == 3, rank == 3, 1]).as_matrix() @ affine[:3]
    return {
        key: MetaTensor(torch.from_numpy(array).float(), affine=affine.copy())
        for key, array in zip(KEYS, (image, label), strict=True)
    }


def random_chain(random, rank):
    """Pairs of a class name and its arguments: some preparation, perhaps a crop, then augmentation."""

    def pick(*choices):
        return choices[random.integers(len(choices))]

    def some(steps, most):
        return [steps[index] for index in random.permutation(len(steps))[: random.integers(most + 1)]]

    def sizes(low, high):
        return tuple(random.integers(low, high, rank).tolist())

    both, image, often = {"keys": KEYS}, {"keys": "image"}, {"prob": 0.8}
    sampled = both | {"mode": ("bilinear", "nearest"), "padding_mode": pick("border", "zeros", "reflection")}
    linear = "trilinear" if rank == 3 else "bilinear"
    resized = both | {"mode": (pick(linear, "area"), pick("nearest", "nearest-exact"))}
    flags = {"nonzero": pick(False, True), "channel_wise": pick(False, True)}
    pixdim = tuple(pick(1, 1.5, 2, 1.2) for _ in range(rank))
    prepare = [
        ("Orientationd", both | {"axcodes": pick("RAS", "LPS", "PRI")[:rank]}),
        ("Spacingd", sampled | {"pixdim": pixdim, "diagonal": pick(False, False, True)}),
        ("Spacingd", both | {"pixdim": pick(1.5, pixdim), "mode": ("bilinear", "nearest")}),
        ("CropForegroundd", both | {"source_key": "image", "allow_smaller": pick(False, True)}),
        ("NormalizeIntensityd", image | {"nonzero": True, "channel_wise": flags["channel_wise"]}),
        ("ScaleIntensityRanged", image | {"a_min": 0, "a_max": 150, "b_min": 0, "b_max": 1, "clip": True}),
        ("ScaleIntensityRangePercentilesd", image | {"lower": 2, "upper": 99, "b_min": 0, "b_max": 1, "clip": True}),
        ("ScaleIntensityd", image),
        ("Resized", resized | {"spatial_size": sizes(12, 34)}),
        ("EnsureTyped", both),
        ("Rotate90d", both | {"k": pick(1, 2, 3), "spatial_axes": pick((0, 1), (rank - 1, 0))}),
        ("Flipd", both | {"spatial_axis": pick(0, None)}),
    ]
    patches = both | {"spatial_size": sizes(7, 12), "num_samples": 2}
    crop = pick(
        ("RandCropByPosNegLabeld", patches | {"label_key": "label", "image_key": "image"}),
        ("RandCropByLabelClassesd", patches | {"label_key": "label", "num_classes": 4, "warn": False}),
        ("RandWeightedCropd", patches | {"w_key": "label"}),
        ("RandSpatialCropd", both | {"roi_size": sizes(7, 16)}),
        ("CenterSpatialCropd", both | {"roi_size": sizes(9, 30)}),
    )
    augment = [
        ("RandFlipd", both | often | {"spatial_axis": pick(0, 1, -1)}),
        ("RandRotate90d", both | often),
        ("RandAffined", sampled | often | {"rotate_range": (0.4,) * rank, "scale_range": (0.1,) * rank}),
        ("RandAffined", sampled | often | {"scale_range": (0.2,) * rank, "translate_range": pick(None, (2,) * rank)}),
        ("RandRotated", sampled | often | {"range_x": 0.4}),
        ("RandZoomd", resized | often | {"min_zoom": 0.7, "max_zoom": 1.4}),
        ("RandGridDistortiond", sampled | often | {"num_cells": 3, "distort_limit": 0.1}),
        ("RandScaleIntensityd", image | often | {"factors": 0.2, "channel_wise": flags["channel_wise"]}),
        ("RandShiftIntensityd", image | often | {"offsets": 0.2, "channel_wise": flags["channel_wise"]}),
        ("RandStdShiftIntensityd", image | often | flags | {"factors": 0.5}),
        ("RandGaussianNoised", image | often),
        ("RandGaussianSmoothd", image | often),
        ("RandGaussianSharpend", image | often),
        ("RandBiasFieldd", image | often),
        ("RandAdjustContrastd", image | often | {"gamma": (0.7, 1.5)}),
        ("RandSimulateLowResolutiond", image | often | {"upsample_mode": linear}),
        ("NormalizeIntensityd", image | flags),
    ]
    cast = ("CastToTyped", both | {"dtype": (np.float32, np.uint8)})
    return [*some(prepare, 4), ("SpatialPadd", both | {"spatial_size": (12,) * rank}), crop, *some(augment, 5), cast]


def build(library, chain, seed):
    """MONAI's steps each get a copy, since some write into their input, and so into an overlapping patch."""
    steps = []
    for name, arguments in chain:
        if library.__name__ == "monai.transforms":
            steps.append(library.Lambdad(KEYS, torch.clone))
        steps.append(getattr(library, name)(**arguments))
    return library.Compose(steps).set_random_state(seed)


def assert_is_monais(found, expected):
    """The drop-in rule: the same type and shape, zeros in the same places, and values within 1e-3 of their range."""
    assert (type(found), found.dtype, found.shape) == (type(expected), expected.dtype, expected.shape)
    found, expected = np.asarray(found, np.float64), np.asarray(expected, np.float64)
    np.testing.assert_array_equal(found == 0, expected == 0)
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-4 * np.ptp(expected))
