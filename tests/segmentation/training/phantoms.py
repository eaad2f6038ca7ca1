"""Scans of a ball with a brighter core, each stored in its own axis order."""

import json

import nibabel
import numpy as np
import yaml
from nibabel.orientations import axcodes2ornt

QUICK = {"epochs": 1, "steps_per_epoch": 2}


def phantom(number, shape=(16, 18, 16), spacing=(1.5, 1.5, 1.5), values=(1, 2)):
    random = np.random.default_rng(number)
    offsets = np.indices(shape).T - (np.array(shape) - 1) * random.uniform(0.35, 0.65, 3)
    distance = np.linalg.norm(offsets / shape, axis=-1).T
    depth = (distance < 0.3).astype(int) + (distance < 0.17)
    scan, mask = (depth + random.normal(0, 0.1, shape)).astype(np.float32), np.array([0, *values], np.int16)[depth]
    order = axcodes2ornt(["RAS", "LPS", "PSR"][number % 3])
    order = nibabel.orientations.ornt_transform(axcodes2ornt("RAS"), order)
    return [nibabel.Nifti1Image(voxels, np.diag([*spacing, 1])).as_reoriented(order) for voxels in (scan, mask)]


def write_folder(root, count=6, description=None, edit=None, **options):
    """In nnU-Net's layout. ``edit`` may change a mask's values in place."""
    for name in ("imagesTr", "labelsTr"):
        (root / name).mkdir(parents=True)
    for number in range(count):
        scan, mask = phantom(number, **options)
        values = np.array(mask.dataobj)
        if edit:
            edit(number, values)
        scan.to_filename(root / f"imagesTr/{number}_0000.nii.gz")
        nibabel.Nifti1Image(values, mask.affine).to_filename(root / f"labelsTr/{number}.nii.gz")
    if description:
        (root / "dataset.json").write_text(json.dumps(description))
    return root


def config_of(model):
    return yaml.safe_load((model / "config.yaml").read_text())


def weights(model):
    return (model / "weights.safetensors").read_bytes()
