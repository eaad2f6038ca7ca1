"""Where bookkeeping outweighs resampling: every drop-in must still be no slower than MONAI's."""

import monai.transforms

import monai_ext.transforms
from benchmarks.harness import KEYS, MODES, header, median_times, noise, row, verdict

SHAPES = [(28, 28, 28), (32, 32, 32), (64, 64, 64), (256, 256)]


def calls(shape: tuple[int, ...]) -> dict[str, dict]:
    rank = len(shape)
    smaller, larger = (shape[0] * 3 // 4,) * rank, (shape[0] * 5 // 4,) * rank
    angle, resizing = 0.3 if rank == 2 else (0.3,) * 3, ("linear", "nearest")
    motion = {"prob": 1, "rotate_range": (0.3,) * rank, "scale_range": (0.1,) * rank, "mode": MODES}
    elastic = {"sigma_range": (2, 3)} if rank == 3 else {"spacing": 20}
    found = {
        "Affined": {"rotate_params": angle, "mode": MODES},
        "RandAffined": motion,
        "Rotated": {"angle": angle, "mode": MODES},
        "RandRotated": {"range_x": 0.3, "prob": 1, "mode": MODES},
        "Spacingd": {"pixdim": 1.3, "mode": MODES},
        "SpatialResampled": {"mode": MODES},
        "ResampleToMatchd": {"key_dst": "target", "mode": MODES},
        "Orientationd": {"axcodes": "LPS"[:rank]},
        "Flipd": {"spatial_axis": 0},
        "RandFlipd": {"prob": 1},
        "RandAxisFlipd": {"prob": 1},
        "Rotate90d": {},
        "RandRotate90d": {"prob": 1},
        "Resized": {"spatial_size": smaller},
        "Resized, linear": {"spatial_size": smaller, "mode": resizing},
        "Zoomd": {"zoom": 1.2},
        "RandZoomd": {"prob": 1, "mode": resizing},
        f"Rand{rank}DElasticd": motion | elastic | {"magnitude_range": (1, 2)},
        "GridDistortiond": {"num_cells": 3, "distort_steps": [(1.1, 0.9, 1, 1)] * rank, "mode": MODES},
        "RandGridDistortiond": {"prob": 1, "mode": MODES},
        "SpatialPadd": {"spatial_size": larger},
        "BorderPadd": {"spatial_border": 4, "mode": "edge"},
        "DivisiblePadd": {"k": 24},
        "ResizeWithPadOrCropd": {"spatial_size": larger},
        "SpatialCropd": {"roi_start": 2, "roi_end": smaller},
        "CenterSpatialCropd": {"roi_size": smaller},
        "CenterScaleCropd": {"roi_scale": 0.75},
        "RandSpatialCropd": {"roi_size": smaller},
        "RandScaleCropd": {"roi_scale": 0.75},
        "CropForegroundd": {"source_key": "label"},
        "RandSpatialCropSamplesd": {"roi_size": smaller, "num_samples": 2},
        "RandWeightedCropd": {"w_key": "image", "spatial_size": smaller, "num_samples": 2},
        "RandCropByPosNegLabeld": {"label_key": "label", "spatial_size": smaller, "num_samples": 2},
        "RandCropByLabelClassesd": {"label_key": "label", "spatial_size": smaller, "num_classes": 2},
        "ScaleIntensityd": {},
        "ScaleIntensityRanged": {"a_min": 0.1, "a_max": 0.9, "b_min": 0, "b_max": 1, "clip": True},
        "ScaleIntensityRangePercentilesd": {"lower": 1, "upper": 99, "b_min": 0, "b_max": 1},
        "NormalizeIntensityd": {},
        "NormalizeIntensityd, nonzero": {"nonzero": True, "channel_wise": True},
        "ShiftIntensityd": {"offset": 1},
        "StdShiftIntensityd": {"factor": 1},
        "AdjustContrastd": {"gamma": 1.3},
        "GaussianSmoothd": {"sigma": 1},
        "GaussianSharpend": {},
        "EnsureChannelFirstd": {"channel_dim": 0},
        "EnsureTyped": {},
        "CastToTyped": {},
    }
    random = {
        "RandScaleIntensityd": {"factors": 0.1},
        "RandShiftIntensityd": {"offsets": 0.1},
        "RandStdShiftIntensityd": {"factors": 0.1},
        "RandAdjustContrastd": {},
        "RandGaussianNoised": {},
        "RandGaussianSmoothd": {},
        "RandGaussianSharpend": {},
        "RandBiasFieldd": {},
        "RandSimulateLowResolutiond": {"upsample_mode": "trilinear" if rank == 3 else "bilinear"},
    }
    found |= {name: arguments | {"prob": 1} for name, arguments in random.items()}
    hits = {name: arguments for name, arguments in found.items() if "prob" in arguments}
    return found | {f"{name}, skipped": arguments | {"prob": 0} for name, arguments in hits.items()}


def run() -> None:
    ratios: dict[str, dict[tuple, float]] = {}
    for shape in SHAPES:
        target = monai.transforms.Spacing(1.3)(noise(shape)["label"])
        for name, arguments in calls(shape).items():
            extra = {"target": target, "dst_affine": target.affine} if "Resample" in name else {}
            runs = []
            for library in (monai.transforms, monai_ext.transforms):
                kind = getattr(library, name.split(",")[0])
                keys = "image" if "intensity" in getattr(monai_ext.transforms, kind.__name__).__module__ else KEYS
                transform, sample = kind(keys, **arguments), noise(shape) | extra
                runs.append(lambda transform=transform, sample=sample: transform(sample))
            slow, fast = median_times(runs, 10 if shape[0] == 64 else 30)
            ratios.setdefault(name, {})[shape] = slow / fast

    header("Ratio to MONAI", *("×".join(map(str, shape)) for shape in SHAPES), "Target")
    for name, found in ratios.items():
        cells = (f"{found[shape]:.1f}×" if shape in found else "" for shape in SHAPES)
        row(name, *cells, verdict(min(found.values()), 2 if name == "RandAffined" else 1))
