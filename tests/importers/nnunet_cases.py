"""Tiny results folders under random plans, each with scans and the masks that nnunetv2 gives them.

With nnunetv2 installed, ``python -m tests.importers.nnunet_cases`` writes the frozen ones anew.
"""

import json
import shutil
import tempfile
from pathlib import Path

import nibabel
import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from benchmarks.nnunet_folders import peer
from benchmarks.nnunet_folders.folders import as_old_plans

FROZEN = Path(__file__).with_name("nnunet_cases.zip")
FROZEN_SEEDS = range(10)
SCHEMES = ["ZScore", "CT", "No", "RescaleTo01", "RGBTo01"]
READERS = ["SimpleITKIO", "NibabelIOWithReorient", "NibabelIO", "SimpleITKIOWithReorient"]
SPACINGS = [(1, 1, 1), (1.5, 1.5, 1.5), (1, 1, 3), (0.8, 0.8, 4), (4, 1, 1.1), (0.5, 2, 2), (1.2, 0.9, 1.7)]
REGIONS = {"labels": {"background": 0, "all": [1, 2, 3], "core": [2, 3], "spot": 3}, "regions_class_order": [1, 2, 3]}


def write_case(seed, folder):
    """The first seeds take the main choices in turn. It gets ``results``, ``scans`` and ``masks``."""
    random, rank = np.random.default_rng(seed), 2 if seed % 5 == 3 else 3
    schemes = [f"{SCHEMES[(seed + n) % 5]}Normalization" for n in range(1 + seed % 3 // 2)]
    plans = _plans(seed, random, rank, schemes)
    dataset = REGIONS if seed % 4 == 2 else {"labels": {"background": 0, "a": 1, "b": 2}}
    dataset = dataset | {"channel_names": dict(enumerate(schemes)), "file_ending": ".nii.gz"}
    if seed % 6 == 4:
        as_old_plans(plans, dataset)
    for name in ("results", "scans"):
        (folder / name).mkdir(parents=True)
    for name, document in (("plans", plans), ("dataset", dataset)):
        (folder / "results" / f"{name}.json").write_text(json.dumps(document))
    for case in range(2):
        for channel, image in enumerate(_scan(random, len(schemes))):
            nibabel.save(image, folder / "scans" / f"scan{case}_{channel:04}.nii.gz")
    mirrored = [axis for axis in range(rank) if random.random() < 0.5]
    peer.seed(folder / "results", "own", 1 + (seed % 3 == 0), *mirrored)
    peer.masks(*(str(folder / name) for name in ("results", "scans", "masks")))
    for path in (folder / "masks").glob("*.json"):
        path.unlink()
    return folder


def _plans(seed, random, rank, schemes):
    is_residual, is_thick = seed % 2 == 1, rank == 3 and random.random() < 0.4
    network = {
        "n_stages": 3,
        "features_per_stage": [3, 4, 4],
        "conv_op": f"torch.nn.modules.conv.Conv{rank}d",
        "kernel_sizes": [[1, 3, 3] if is_thick else [3] * rank, [3] * rank, [3] * rank],
        "strides": [[1] * rank, [1, 2, 2] if is_thick else [2] * rank, [2] * rank],
        "n_blocks_per_stage" if is_residual else "n_conv_per_stage": [1, 2, 1],
        "n_conv_per_stage_decoder": [1, 2],
        "conv_bias": True,
        "norm_op": f"torch.nn.modules.{'batchnorm.Batch' if seed % 8 == 7 else 'instancenorm.Instance'}Norm{rank}d",
        "norm_op_kwargs": {"eps": 1e-5, "affine": True},
        "dropout_op": None,
        "dropout_op_kwargs": None,
        "nonlin": "torch.nn.LeakyReLU",
        "nonlin_kwargs": {"inplace": True},
    }
    separate = [None, None, None, True, False][random.integers(5)]
    configuration = {
        "preprocessor_name": "DefaultPreprocessor",
        "patch_size": (4 * random.integers(3, 6, rank)).tolist(),
        "spacing": [float(mm) for mm in SPACINGS[random.integers(len(SPACINGS))][::-1][-rank:]],
        "normalization_schemes": schemes,
        "use_mask_for_norm": [seed % 2 == 0] * len(schemes),
        "architecture": {
            "network_class_name": "dynamic_network_architectures.architectures.unet."
            + ("ResidualEncoderUNet" if is_residual else "PlainConvUNet"),
            "arch_kwargs": network,
            "_kw_requires_import": ["conv_op", "norm_op", "dropout_op", "nonlin"],
        },
    }
    for what, order in (("data", 1 if seed % 7 == 6 else 3), ("seg", 1), ("probabilities", 1)):
        settings = {"order": order, "order_z": int(seed % 7 == 5), "force_separate_z": separate}
        configuration[f"resampling_fn_{what}"] = "resample_data_or_seg_to_shape"
        configuration[f"resampling_fn_{what}_kwargs"] = {"is_seg": what == "seg", **settings}
        if seed % 10 == 9:
            configuration[f"resampling_fn_{what}"] = "resample_torch_fornnunet"
            configuration[f"resampling_fn_{what}_kwargs"] = {"is_seg": what == "seg", "force_separate_z": False}
    order, intensities = random.permutation(3), {"mean": 120, "std": 30, "percentile_00_5": 70, "percentile_99_5": 180}
    return {
        "image_reader_writer": READERS[seed % 4],
        "transpose_forward": order.tolist(),
        "transpose_backward": order.argsort().tolist(),
        "configurations": {"base": configuration, "own": {"inherits_from": "base"}},
        "foreground_intensity_properties_per_channel": dict.fromkeys(range(len(schemes)), intensities),
    }


def _scan(random, channels):
    """An ellipsoid with a hole in a margin of zeros, in any axis order, and perhaps oblique."""
    spacing = np.array(SPACINGS[random.integers(len(SPACINGS))])
    shape = np.clip(random.uniform(18, 34, 3) / spacing, 7, 28).astype(int)
    radius = np.linalg.norm(np.indices(shape).T / shape - random.uniform(0.4, 0.6, 3), axis=-1).T
    tilt = Rotation.from_rotvec(random.normal(0, 0.15, 3) * (random.random() < 0.5)).as_matrix()
    affine = nibabel.affines.from_matvec(
        tilt[:, random.permutation(3)] * random.choice([-1, 1], 3) * spacing, (5, 6, 7)
    )
    for _ in range(channels):
        texture = ndimage.gaussian_filter(random.normal(0, 300, shape), 1.2).clip(-120, 120) + 128
        image = nibabel.Nifti1Image((texture * (abs(radius - 0.3) < 0.17)).astype(np.uint8), affine)
        image.set_qform(affine, 1)
        yield image


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        for seed in FROZEN_SEEDS:
            write_case(seed, Path(home, str(seed)))
        shutil.make_archive(FROZEN.with_suffix(""), "zip", home)
