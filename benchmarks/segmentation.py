"""From a folder of CT files to masks, against the loop that a MONAI user writes. Each job has a process of its own."""

import shutil
from pathlib import Path

import monai
import nibabel
import numpy as np
import torch

from benchmarks.harness import apart, header, row, verdict
from benchmarks.recipes import ct_steps
from monai_ext import registry, transforms
from monai_ext.segmentation import pack, predict

SCANS = 4
SMALL_UNET = {"_target_": "UNet", "spatial_dims": 3, "in_channels": 1, "channels": [16, 32, 64], "strides": [2, 2]}
WINDOW = {"a_min": -175, "a_max": 250, "b_min": 0, "b_max": 1, "clip": True}


def config_for(classes: int, overlap: float) -> dict:
    return {
        "task": "segmentation",
        "classes": [f"class{number}" for number in range(classes)],
        "network": SMALL_UNET | {"out_channels": classes},
        "preprocessing": [
            {"_target_": "Orientationd", "keys": "image", "axcodes": "RAS"},
            {"_target_": "Spacingd", "keys": "image", "pixdim": [1.5, 1.5, 1.5]},
            {"_target_": "ScaleIntensityRanged", "keys": "image", **WINDOW},
        ],
        "inferer": {"_target_": "SlidingWindowInferer", "roi_size": 96, "overlap": overlap, "mode": "gaussian"},
    }


def packed(config: dict, scans, steps: int, folder: Path) -> Path:
    """A little training makes it draw organs and not noise."""
    torch.manual_seed(0)
    network, sample = registry.build(config["network"]), transforms.Compose(ct_steps(transforms))(scans.ct)
    crops = transforms.RandCropByPosNegLabeld(list(sample), "label", 32, pos=3, num_samples=4).set_random_state(0)
    optimizer = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(steps):
        patches = crops(sample)
        images, labels = (torch.stack([patch[key].as_tensor() for patch in patches]) for key in sample)
        optimizer.zero_grad()
        monai.losses.DiceCELoss(to_onehot_y=True, softmax=True, batch=True)(network(images), labels).backward()
        optimizer.step()
    torch.save(network.state_dict(), folder.with_suffix(".pt"))
    return pack(config, folder.with_suffix(".pt"), folder)


@torch.no_grad()
def monais_loop(config: dict, weights: Path, scans: Path, out: Path) -> None:
    t, parser = monai.transforms, monai.bundle.ConfigParser(config)
    network, inferer = parser.get_parsed_content("network").eval(), parser.get_parsed_content("inferer")
    network.load_state_dict(torch.load(weights, weights_only=True))
    before = t.Compose([t.LoadImaged("image", ensure_channel_first=True), *parser.get_parsed_content("preprocessing")])
    saving = {"output_postfix": "", "output_dtype": np.uint8, "separate_folder": False, "print_log": False}
    after = [
        t.Activationsd("pred", softmax=True),
        t.Invertd("pred", before, "image", nearest_interp=False),
        t.AsDiscreted("pred", argmax=True),
        t.SaveImaged("pred", output_dir=out, **saving),
    ]
    for batch in monai.data.DataLoader(monai.data.Dataset([{"image": path} for path in scans.iterdir()], before)):
        batch["pred"] = inferer(batch["image"], network)
        t.Compose(after)(monai.data.decollate_batch(batch))


def voxels_of(path: Path) -> np.ndarray:
    return np.asarray(nibabel.load(path).dataobj)


def run(scans) -> None:
    folder, config = scans.folder, config_for(14, 0.5)
    model, inputs = packed(config, scans, 200, folder / "small"), folder / "cohort"
    inputs.mkdir()
    for number in range(SCANS):
        shutil.copy(scans.ct["image"], inputs / f"{number}.nii.gz")
    predict(model, scans.ct["image"], folder / "warm", device="cpu", backend="openvino")
    header("Loop", "Seconds a scan", "Ratio", "Target", "Peak memory (GB)", "Foreground that differs")
    slow, peak = apart(monais_loop, config, model.with_suffix(".pt"), inputs, folder / "theirs")
    row("MONAI", f"{slow / SCANS:.1f}", "", "", f"{peak:.2f}", "")
    expected = voxels_of(folder / "theirs" / "0.nii.gz")
    for backend in ("torch", "openvino"):
        fast, peak = apart(predict, model, inputs, folder / backend, device="cpu", backend=backend)
        wrong = max(np.count_nonzero(voxels_of(mask) != expected) for mask in (folder / backend).glob("*.nii.gz"))
        ratio, share = slow / fast, f"{wrong} of {np.count_nonzero(expected):,}"
        row(backend, f"{fast / SCANS:.1f}", f"{ratio:.1f}×", verdict(ratio, 4), f"{peak:.2f}", share)
