"""Samples, and a list of calls that covers every drop-in."""

import monai.transforms
import numpy as np
import pytest
import torch
from monai.data import MetaTensor

import monai_ext.transforms
from tests.versions import IS_NEW

KEYS = ["image", "label"]
MODES = ("bilinear", "nearest")
RESIZING = ("linear", "nearest-exact")
OBLIQUE = np.array([[0, -1.1037, 0.3119, 12], [0.9173, 0, 0.2041, -7], [0.1, 0.2, 1.6211, 30], [0, 0, 0, 1]])
PLANAR = OBLIQUE * [[1, 1, 0, 1], [1, 1, 0, 1], [0, 0, 1, 1], [1, 1, 1, 1]]
AFFINES = {2: PLANAR, 3: OBLIQUE}
SHAPES = {2: (23, 18), 3: (17, 14, 12)}

# Tests of other things use thick voxels and MONAI's default modes on purpose.
quiet = pytest.mark.filterwarnings(
    r"ignore:\w+ (rotates in voxels|blends the classes|shifts ')", "ignore::FutureWarning"
)


def scan(array, affine=OBLIQUE):
    return MetaTensor(torch.as_tensor(array), affine=torch.as_tensor(affine).clone())


def noisy_sample(rank, seed=0):
    rng = np.random.default_rng(seed)
    label = rng.choice(np.array([0, 0, 3, 7], np.uint8), (1, *SHAPES[rank]))
    label[:, :2] = label[..., -3:] = 0
    image = rng.random((2, *SHAPES[rank]), np.float32)
    return {"image": scan(image, AFFINES[rank]), "label": scan(label, AFFINES[rank])}


def ramp(shape, affine=OBLIQUE):
    """Each voxel holds its own index, so a result shows where each of its voxels came from."""
    return scan(np.indices(shape).astype(np.float32), affine)


def promised_indices(result, source):
    """Where in the source the result's affine says that each of its voxels lies."""
    rank = result.ndim - 1
    matrix = np.linalg.solve(source.affine.numpy(), result.affine.numpy())
    return np.tensordot(matrix[:rank, :rank], np.indices(result.shape[1:]), 1) + matrix[:rank, -1].reshape(
        -1, *[1] * rank
    )


def assert_affine_is_true(result, source, atol=1e-3):
    promised = promised_indices(result, source)
    inside = np.all(
        [(line > 0.6) & (line < size - 1.6) for line, size in zip(promised, source.shape[1:], strict=True)], 0
    )
    assert inside.sum() > 20
    np.testing.assert_allclose(result.numpy()[:, inside], promised[:, inside], atol=atol)


def calls(rank):
    """Pairs of a class name and its arguments after ``keys``."""

    def axes(*values):
        return values[:rank]

    def order(letters):
        return {"rotate_order": letters} if IS_NEW else {}

    motion = {"rotate_range": axes(0.5, 0.3, 1), "shear_range": (0.1, 0.2), "translate_range": axes(2, (1, 3), 1)}
    motion |= {"scale_range": axes(0.2, 0.1, 0.3), "prob": 0.7, "mode": MODES}
    angle = 0.4 if rank == 2 else (0.4, -0.2, 1.1)
    fixed = {
        "rotate_params": angle,
        "translate_params": (1.3, -2.1),
        "scale_params": axes(1.1, 0.8, 1.2),
        "mode": MODES,
    }
    small, mixed = axes(9, 8, 7), axes(11, 25, 15)
    elastic = ("Rand2DElasticd", {"spacing": (5, 6.5), "magnitude_range": (0.3, 1)})
    if rank == 3:
        elastic = ("Rand3DElasticd", {"sigma_range": (2, 3), "magnitude_range": (10, 20)})
    return [
        ("Affined", fixed),
        ("Affined", fixed | {"spatial_size": mixed, "shear_params": (0.1, 0.2), "padding_mode": "zeros"}),
        ("Affined", fixed | {"align_corners": True, "spatial_size": small} | order("zyx")),
        ("Affined", fixed | {"align_corners": True}),
        ("Affined", {"affine": np.eye(rank + 1) + np.eye(rank + 1, k=1) * 0.2137, "mode": MODES}),
        ("Affined", fixed | {"mode": (3, 0), "padding_mode": ("mirror", "constant")}),
        ("RandAffined", motion),
        ("RandAffined", motion | {"spatial_size": axes(9, -1, 8), "padding_mode": ("border", "zeros")}),
        ("Rotated", {"angle": angle, "mode": MODES}),
        (
            "Rotated",
            {"angle": angle, "mode": MODES, "keep_size": False, "padding_mode": "zeros"} | order("yxz"),
        ),
        ("Rotated", {"angle": angle, "mode": MODES, "align_corners": True, "padding_mode": "reflection"}),
        ("Rotated", {"angle": angle, "mode": ("bicubic" if rank == 2 else 1, "nearest")}),
        ("RandRotated", {"range_x": 1, "range_y": (0.2, 0.4), "range_z": 3, "prob": 0.7, "mode": MODES}),
        ("Spacingd", {"pixdim": (1.37, 0.71, 2.13), "mode": MODES}),
        ("Spacingd", {"pixdim": 1.27, "mode": MODES, "diagonal": True, "padding_mode": "zeros"}),
        ("Spacingd", {"pixdim": 1.27, "mode": MODES, "min_pixdim": (0.8, 0.8), "max_pixdim": (1.3, 1.3)}),
        ("Spacingd", {"pixdim": 0.73, "mode": MODES, "scale_extent": True, "align_corners": True}),
        ("Spacingd", {"pixdim": 1.27, "mode": (3, "nearest"), "padding_mode": "nearest"}),
        ("Orientationd", {"axcodes": "LPS"[:rank]}),
        ("Orientationd", {"axcodes": "ASL" if rank == 3 else "PR"}),
        ("Orientationd", {"as_closest_canonical": True}),
        ("Flipd", {"spatial_axis": (0, -1)}),
        ("RandFlipd", {"prob": 0.5}),
        ("RandAxisFlipd", {"prob": 0.7}),
        ("Rotate90d", {"k": 3, "spatial_axes": (rank - 1, 0)}),
        ("RandRotate90d", {"prob": 0.8, "spatial_axes": (0, rank - 1)}),
        ("Resized", {"spatial_size": mixed, "mode": ("area", "nearest")}),
        ("Resized", {"spatial_size": mixed, "mode": RESIZING}),
        ("Resized", {"spatial_size": 10, "size_mode": "longest", "mode": RESIZING, "align_corners": (True, None)}),
        ("Resized", {"spatial_size": mixed, "mode": RESIZING, "anti_aliasing": (True, False)}),
        ("Resized", {"spatial_size": mixed, "mode": ("bicubic" if rank == 2 else "trilinear", "nearest")}),
        ("Zoomd", {"zoom": axes(0.7, 1.3, 0.9), "mode": ("area", "nearest")}),
        ("Zoomd", {"zoom": 1.4, "mode": RESIZING, "keep_size": False}),
        ("Zoomd", {"zoom": 0.7, "mode": RESIZING, "padding_mode": "constant", "value": 7}),
        ("Zoomd", {"zoom": 0.7, "mode": RESIZING, "padding_mode": ("reflect", "wrap")}),
        ("RandZoomd", {"prob": 0.7, "min_zoom": (0.7, 0.8), "max_zoom": (1.3, 1.2), "mode": RESIZING}),
        (elastic[0], elastic[1] | motion),
        (elastic[0], elastic[1] | motion | {"spatial_size": axes(9, 8, 8), "padding_mode": "zeros"}),
        ("RandGridDistortiond", {"prob": 0.7, "num_cells": 3, "distort_limit": 0.2, "mode": MODES}),
        ("GridDistortiond", {"num_cells": 6, "distort_steps": [(1.13, 0.91) * 4] * rank, "mode": MODES}),
        ("SpatialPadd", {"spatial_size": mixed, "mode": ("reflect", "constant")}),
        ("SpatialPadd", {"spatial_size": mixed, "method": "end", "constant_values": 3}),
        ("BorderPadd", {"spatial_border": axes(1, 2, 3), "mode": "edge"}),
        ("BorderPadd", {"spatial_border": 2, "mode": "symmetric"}),
        ("DivisiblePadd", {"k": 8}),
        ("ResizeWithPadOrCropd", {"spatial_size": mixed, "mode": ("replicate", "constant")}),
        ("SpatialCropd", {"roi_start": (2, 1), "roi_end": (11, 99)}),
        ("SpatialCropd", {"roi_slices": [slice(-12, -2), slice(None, 9)]}),
        ("CenterSpatialCropd", {"roi_size": mixed}),
        ("CenterScaleCropd", {"roi_scale": 0.6}),
        ("RandSpatialCropd", {"roi_size": small, "random_size": True}),
        ("RandScaleCropd", {"roi_scale": 0.6, "random_center": False, "random_size": True}),
        ("CropForegroundd", {"source_key": "label", "k_divisible": 4}),
        ("RandSpatialCropSamplesd", {"roi_size": small, "num_samples": 3, "random_size": True}),
        ("RandWeightedCropd", {"w_key": "label", "spatial_size": small, "num_samples": 2}),
        (
            "RandCropByPosNegLabeld",
            {"label_key": "label", "spatial_size": small, "num_samples": 3, "image_key": "image"},
        ),
        ("RandCropByLabelClassesd", {"label_key": "label", "spatial_size": small, "num_classes": 8, "warn": False}),
        ("ResampleToMatchd", {"key_dst": "target", "mode": MODES}),
        ("SpatialResampled", {"dst_keys": "target_affine", "mode": MODES}),
    ]


def value_calls(rank):
    """The same for the steps that leave the grid alone."""
    often, linear = {"prob": 0.7}, "trilinear" if rank == 3 else "bilinear"
    ends = {"b_min": -1, "b_max": 2}
    field = often | {"spatial_size": SHAPES[rank], "rand_size": (4, 3, 5)[:rank]}
    return [
        ("ScaleIntensityd", {}),
        ("ScaleIntensityd", {"minv": -3, "maxv": 7.1, "channel_wise": True}),
        ("ScaleIntensityd", {"minv": None, "maxv": None, "factor": 0.3}),
        ("ScaleIntensityd", {"dtype": np.float64}),
        ("RandScaleIntensityd", often | {"factors": 0.3}),
        ("RandScaleIntensityd", often | {"factors": (0.1, 0.9), "channel_wise": True}),
        ("ScaleIntensityRanged", ends | {"a_min": 3, "a_max": 70.3, "clip": True}),
        ("ScaleIntensityRanged", {"a_min": 3, "a_max": 70}),
        ("ScaleIntensityRanged", {"a_min": 3, "a_max": 70, "b_max": 0.5, "clip": True}),
        ("ScaleIntensityRangePercentilesd", ends | {"lower": 40, "upper": 99.5, "clip": True}),
        ("ScaleIntensityRangePercentilesd", ends | {"lower": 0, "upper": 100, "relative": True, "channel_wise": True}),
        ("ShiftIntensityd", {"offset": 2.7}),
        ("ShiftIntensityd", {"offset": 200, "safe": True}),
        ("ShiftIntensityd", {"offset": 2.7, "factor_key": "factor"}),
        ("RandShiftIntensityd", often | {"offsets": 3, "factor_key": "factor"}),
        ("RandShiftIntensityd", often | {"offsets": (1, 3), "channel_wise": True}),
        ("StdShiftIntensityd", {"factor": 0.4}),
        ("RandStdShiftIntensityd", often | {"factors": 0.4, "nonzero": True, "channel_wise": True}),
        ("NormalizeIntensityd", {}),
        ("NormalizeIntensityd", {"nonzero": True}),
        ("NormalizeIntensityd", {"nonzero": True, "channel_wise": True}),
        ("NormalizeIntensityd", {"subtrahend": 3, "divisor": 0}),
        ("NormalizeIntensityd", {"subtrahend": 3, "nonzero": True}),
        ("NormalizeIntensityd", {"subtrahend": [3, 4.5], "channel_wise": True}),
        ("AdjustContrastd", {"gamma": 2}),
        ("AdjustContrastd", {"gamma": 0.6, "invert_image": True, "retain_stats": True}),
        ("RandAdjustContrastd", often),
        ("RandGaussianNoised", often | {"mean": 1, "std": 3}),
        ("RandGaussianNoised", often | {"sample_std": False, "dtype": np.float64}),
        ("GaussianSmoothd", {"sigma": 1.2}),
        ("GaussianSmoothd", {"sigma": (0.4, 2, 1)[:rank], "approx": "sampled"}),
        ("RandGaussianSmoothd", often | {"approx": "scalespace"}),
        ("GaussianSharpend", {"sigma1": 1.5}),
        ("RandGaussianSharpend", often),
        ("RandBiasFieldd", often | {"degree": 2, "coeff_range": (-0.3, 0.3)}),
        ("RandBiasFieldd", often),
        ("RandHistogramShiftd", often),
        ("RandHistogramShiftd", often | {"num_control_points": (3, 40)}),
        ("RandSmoothFieldAdjustIntensityd", field),
        ("RandSmoothFieldAdjustIntensityd", field | {"mode": linear, "align_corners": True, "pad": 1}),
        ("RandSmoothFieldAdjustContrastd", field | {"mode": linear}),
        ("RandSmoothFieldAdjustContrastd", field | {"mode": "nearest", "gamma": (0.7, 1.5)}),
        ("RandSimulateLowResolutiond", often | {"upsample_mode": linear}),
        (
            "RandSimulateLowResolutiond",
            often | {"downsample_mode": linear, "upsample_mode": linear, "align_corners": True},
        ),
        (
            "RandSimulateLowResolutiond",
            often
            | {"downsample_mode": "area", "upsample_mode": "nearest-exact", "align_corners": False if IS_NEW else None},
        ),
        ("EnsureChannelFirstd", {"channel_dim": -1}),
        ("EnsureChannelFirstd", {"channel_dim": "no_channel"}),
        ("EnsureTyped", {}),
        ("EnsureTyped", {"dtype": torch.float16, "track_meta": False, "device": "cpu"}),
        ("EnsureTyped", {"data_type": "numpy", "dtype": np.int32}),
        ("ToTensord", {}),
        ("ToTensord", {"dtype": torch.float16, "track_meta": False}),
        ("CastToTyped", {}),
        ("CastToTyped", {"dtype": np.uint8}),
        ("CastToTyped", {"dtype": torch.float64}),
    ]


CALLS = [
    pytest.param(rank, name, arguments, id=f"{rank}d-{name}-{number}")
    for rank in (2, 3)
    for number, (name, arguments) in enumerate(calls(rank))
]
every_call = pytest.mark.parametrize(("rank", "name", "arguments"), CALLS)


def full_sample(rank):
    change = np.array([[1.13, 0.11, 0, 0.37], [-0.07, 0.93, 0, 1.21], [0, 0, 0, 0], [0, 0, 0, 0]]) * np.pi / 3
    target = AFFINES[rank] @ (change + np.diag([0, 0, 1 if rank == 2 else np.sqrt(2), 1]))
    return noisy_sample(rank) | {"target": scan(torch.zeros(1, *(12, 13, 9)[:rank]), target), "target_affine": target}


def seeded(transform, seed=1):
    return transform.set_random_state(seed) if hasattr(transform, "set_random_state") else transform


def ours(name, arguments, seed=1):
    return seeded(getattr(monai_ext.transforms, name)(KEYS, **arguments), seed)


def theirs(name, arguments, seed=1):
    return seeded(getattr(monai.transforms, name)(KEYS, **arguments), seed)


def each(result):
    return result if isinstance(result, list) else [result]


def assert_same_voxels(result, expected):
    """Images agree far within a thousandth of their range, and labels exactly."""
    for got, wanted in zip(each(result), each(expected), strict=True):
        np.testing.assert_allclose(got["image"].detach().cpu().numpy(), wanted["image"].detach().numpy(), atol=1e-4)
        np.testing.assert_array_equal(got["label"].detach().cpu().numpy(), wanted["label"].detach().numpy())
