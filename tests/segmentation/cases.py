"""Small scans of blobs, a network that tells their intensities apart, and the loop that a MONAI user would write."""

import csv

import monai
import nibabel
import numpy as np
import torch
from scipy import ndimage

from monai_ext.segmentation import pack

CLASSES = ["background", "liver", "spleen", "kidney"]
AFFINE = np.array([[-1.0, 0, 0, 20], [0, -0.8, 0, 9], [0, 0, 2, -7], [0, 0, 0, 1]])
NETWORK = {"spatial_dims": 3, "in_channels": 1, "out_channels": 4, "channels": [4, 4], "strides": [2]}
CONFIG = {
    "task": "segmentation",
    "classes": CLASSES,
    "network": {"_target_": "UNet", **NETWORK},
    "preprocessing": [
        {"_target_": "Orientationd", "keys": "image", "axcodes": "RAS"},
        {"_target_": "Spacingd", "keys": "image", "pixdim": [1.5, 1.5, 1.5]},
    ],
    "inferer": {"_target_": "SlidingWindowInferer", "roi_size": [12, 12, 12], "overlap": 0.5, "mode": "gaussian"},
}


def blobs(seed, shape=(36, 40, 14)):
    """An image whose intensity is about its label."""
    random = np.random.default_rng(seed)
    labels = ndimage.gaussian_filter(random.normal(size=(4, *shape)), (0, 3, 3, 2)).argmax(0).astype(np.uint8)
    return (labels + random.normal(0, 0.1, shape)).astype(np.float32), labels


def save(voxels, path, affine=AFFINE):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.Nifti1Image(voxels, affine).to_filename(path)
    return path


def write_cohort(folder, count=3):
    for number in range(count):
        for kind, voxels in zip(("images", "labels"), blobs(number), strict=True):
            save(voxels, folder / kind / f"case{number}.nii.gz")
    return folder


def trained_network():
    torch.manual_seed(0)
    network = monai.networks.nets.UNet(**NETWORK)
    pairs = [blobs(seed, (12, 12, 12)) for seed in range(8)]
    images, labels = (torch.from_numpy(np.stack(part)) for part in zip(*pairs, strict=True))
    optimizer = torch.optim.Adam(network.parameters(), 0.05)
    for _ in range(40):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(images[:, None]), labels.long()).backward()
        optimizer.step()
    return network.eval()


def packed(network, folder, /, **changes):
    torch.save(network.state_dict(), folder / "weights.pt")
    config = {key: value for key, value in (CONFIG | changes).items() if value is not None}
    return pack(config, folder / "weights.pt", folder / "model", overwrite=True)


@torch.no_grad()
def monais_mask(network, path, /, **changes):
    t, parser = monai.transforms, monai.bundle.ConfigParser(CONFIG | changes)
    steps = t.Compose([t.LoadImaged("image", ensure_channel_first=True), *parser.get_parsed_content("preprocessing")])
    sample = steps({"image": path})
    inferer = parser.get_parsed_content("inferer") or monai.inferers.SimpleInferer()
    sample["pred"] = monai.data.MetaTensor(inferer(sample["image"].as_tensor()[None], network)[0])
    invert = t.Invertd("pred", steps, "image", nearest_interp=False)
    return t.Compose([t.Activationsd("pred", softmax=True), invert])(sample)["pred"].argmax(0).numpy()


def voxels_of(path):
    return np.asanyarray(nibabel.load(path).dataobj)


def rows_of(table):
    with table.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))
