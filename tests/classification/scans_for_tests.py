"""A task that a tiny network learns in a second: is the bright block on the left or the right?"""

import csv
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import torch
import yaml

from monai_ext.tasks.task import task_in

NETWORK = {"_target_": "SmallConvNet", "channels": [8, 8], "strides": [2, 2]}
PREPROCESSING = [
    {"_target_": "Orientationd", "keys": "image", "axcodes": "RAS"},
    {"_target_": "Resized", "keys": "image", "spatial_size": [8, 8, 8]},
    {"_target_": "ScaleIntensityd", "keys": "image"},
]


CONFIG = {"classes": ["left", "right"], "network": NETWORK, "preprocessing": PREPROCESSING}


def write_scan(path, voxels, affine=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.Nifti1Image(np.asarray(voxels, np.float32), np.eye(4) if affine is None else affine).to_filename(path)
    return path


def write_sides(root, count, seed=0):
    """Write a folder for each class. Every other scan is stored mirrored, so only the affine tells the side."""
    random = np.random.default_rng(seed)
    for label, block in (("left", slice(0, 4)), ("right", slice(6, 10))):
        for number in range(count):
            voxels = random.normal(100, 10, (10, 10, 10))
            voxels[block, 2:8, 2:8] += 100
            step = -1 if number % 2 else 1
            write_scan(root / label / f"{number}.nii.gz", voxels[::step], np.diag([step, 1.0, 1.0, 1.0]))
    return root


def edited(model, tmp_path, **sections):
    folder = shutil.copytree(model, tmp_path / "edited")
    config = yaml.safe_load((folder / "config.yaml").read_text())
    (folder / "config.yaml").write_text(yaml.safe_dump(config | sections))
    return folder


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def probabilities(path):
    return np.array([[float(row[key]) for key in row if key.startswith("p_")] for row in read_rows(path)])


def linear_network():
    """With no batch normalisation, sharing a batch among processes changes nothing but rounding."""
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(512, 2))


def open_model(folder):
    return task_in(Path(folder)).load(Path(folder), trust=False)
