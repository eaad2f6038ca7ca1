"""The memory that a whole-body CT with 100 classes takes, from file to mask."""

import nibabel
import numpy as np
import torch

from benchmarks.harness import apart
from benchmarks.segmentation import config_for, packed
from monai_ext import registry
from monai_ext.segmentation import predict


@torch.no_grad()
def one_window(config: dict) -> None:
    registry.build(config["network"]).eval()(torch.rand(1, 1, 96, 96, 96))


def run(scans) -> None:
    """The network is untrained, so that classes meet everywhere, which costs the most."""
    config, ct, path = config_for(100, 0.25), nibabel.load(scans.ct["image"]), scans.folder / "long.nii.gz"
    nibabel.Nifti1Image(np.tile(ct.dataobj, 5), ct.affine).to_filename(path)
    model = packed(config, scans, 0, scans.folder / "hundred")
    seconds, peak = apart(predict, model, path, scans.folder / "long", device="cpu", backend="torch")
    shape = "×".join(map(str, nibabel.load(scans.folder / "long" / path.name).shape))
    print(f"\nA {shape} CT with 100 classes took {seconds:.0f} s and {peak:.2f} GB.")
    print(f"The network alone takes {apart(one_window, config)[1]:.2f} GB for one window, with Python and torch.")
