"""The files and objects that the manual's examples assume, small enough to use in a second."""

import csv
import json

import nibabel as nib
import numpy as np
import torch
import yaml
from monai.data import DataLoader, Dataset
from monai.engines import SupervisedEvaluator, SupervisedTrainer
from monai.handlers import MeanDice, ValidationHandler, from_engine
from monai.losses import DiceCELoss
from monai.networks.nets import UNet
from monai.transforms import AsDiscreted, Compose, LoadImaged, Resized

from monai_ext import registry
from monai_ext.classification import train
from monai_ext.segmentation import pack

KEYS = ["image", "label"]
CONFIG = {
    "classes": ["control", "patient"],
    "network": {"_target_": "SmallConvNet", "channels": [8, 8], "strides": [2, 2]},
    "preprocessing": [
        {"_target_": "Orientationd", "keys": "image", "axcodes": "RAS"},
        {"_target_": "ScaleIntensityd", "keys": "image"},
        {"_target_": "Resized", "keys": "image", "spatial_size": [16, 16, 16]},
    ],
}
SEGMENTER = {
    "task": "segmentation",
    "classes": ["background", "core", "spot"],
    "network": {"_target_": "UNet", "spatial_dims": 3, "in_channels": 1, "out_channels": 3},
    "preprocessing": CONFIG["preprocessing"],
}
SEGMENTER["network"] |= {"channels": [4, 8], "strides": [2]}
INFERENCE = SEGMENTER | {
    "preprocessing": [
        {"_target_": "LoadImaged", "keys": "image", "ensure_channel_first": True},
        *CONFIG["preprocessing"],
    ]
}
CHANNELS = {"channel_def": dict(enumerate(SEGMENTER["classes"]))}


def phantom(shape, random, lesion=True):
    """A noisy ellipsoid and its mask: 1 at the core, and 2 in a bright spot on the left."""
    x, y, z = np.meshgrid(*(np.linspace(-1, 1, size) for size in shape), indexing="ij")
    radius = np.sqrt(x * x + y * y + z * z)
    mask = np.where(lesion & ((x + 0.5) ** 2 + y * y + z * z < 0.06), 2, radius < 0.25).astype(np.uint8)
    return ((radius < 0.9) * (100 + 60 * mask + random.normal(0, 5, shape))).astype(np.float32), mask


def write_files(folder):
    random, affine = np.random.default_rng(0), np.diag([2.0, 2.0, 2.0, 1.0])
    for name, voxels in zip(("head", "mask"), phantom((40, 48, 40), random), strict=True):
        nib.Nifti1Image(voxels, affine).to_filename(folder / f"{name}.nii.gz")

    (folder / "scans").mkdir()
    rows = [("image", "label", "split")]
    for number, split in enumerate(["train"] * 8 + ["val"] * 2 + ["test"] * 2):
        name = f"scans/{number + 1:03}.nii.gz"
        nib.Nifti1Image(phantom((16, 16, 16), random, number % 2 == 1)[0], affine).to_filename(folder / name)
        rows.append((name, CONFIG["classes"][number % 2], split))
    with (folder / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)

    (folder / "config.yaml").write_text(yaml.safe_dump(CONFIG, sort_keys=False))
    torch.save(registry.build(CONFIG["network"]).state_dict(), folder / "checkpoint.pt")
    train(folder / "labels.csv", folder / "model", config={**CONFIG, "augmentation": []}, epochs=2)

    (folder / "masks.csv").write_text("image,label\nhead.nii.gz,mask.nii.gz\n")
    (folder / "segmenter.yaml").write_text(yaml.safe_dump(SEGMENTER))
    torch.save(registry.build(SEGMENTER["network"]).state_dict(), folder / "segmenter.pt")
    pack(SEGMENTER, folder / "segmenter.pt", folder / "segmenter")
    parts = {
        "configs/inference.json": json.dumps(INFERENCE).encode(),
        "configs/metadata.json": json.dumps({"network_data_format": {"outputs": {"pred": CHANNELS}}}).encode(),
        "models/model.pt": (folder / "segmenter.pt").read_bytes(),
    }
    for name, content in parts.items():
        (folder / "segmenter_bundle" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "segmenter_bundle" / name).write_bytes(content)
    return folder


def load_sample():
    return LoadImaged(KEYS, ensure_channel_first=True)({"image": "head.nii.gz", "label": "mask.nii.gz"})


def make_engines():
    """The reader's own ``network``, ``trainer`` and ``evaluator``: MONAI's, on a segmentation into three classes."""
    steps = Compose([LoadImaged(KEYS, ensure_channel_first=True), Resized(KEYS, (16,) * 3, mode="nearest-exact")])
    loader = DataLoader(Dataset([{"image": "head.nii.gz", "label": "mask.nii.gz"}] * 2, steps))
    network = UNet(3, 1, 3, channels=(4, 8), strides=(2,))
    evaluator = SupervisedEvaluator(
        "cpu",
        loader,
        network,
        postprocessing=AsDiscreted(["pred", "label"], argmax=(True, False), to_onehot=3),
        key_val_metric={"dice": MeanDice(output_transform=from_engine(["pred", "label"]))},
    )
    optimizer, loss = torch.optim.Adam(network.parameters()), DiceCELoss(to_onehot_y=True, softmax=True)
    trainer = SupervisedTrainer(
        "cpu", 1, loader, network, optimizer, loss, train_handlers=[ValidationHandler(1, evaluator)]
    )
    return {"network": network, "trainer": trainer, "evaluator": evaluator}
