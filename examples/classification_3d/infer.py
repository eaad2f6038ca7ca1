"""Classify a folder of scans in MONAI's style, with the weights from train.py.

    python infer.py OUT/best.pt SCANS predictions.csv --classes cerebellum hippocampus motor_cortex putamen ventricle

For a run that outlives an unreadable scan, use `monai-ext pack` and `monai-ext predict` instead.
"""

import argparse
from pathlib import Path

import torch
from monai.data import DataLoader, Dataset
from monai.engines import SupervisedEvaluator

from monai_ext.classification import SmallConvNet
from monai_ext.handlers import PredictionTable
from monai_ext.transforms import Compose, LoadImaged, Orientationd, Resized, ScaleIntensityd


def main(weights: Path, scans: Path, out: Path, classes: list[str]) -> None:
    preprocessing = Compose(
        [
            LoadImaged("image", ensure_channel_first=True),
            Orientationd("image", axcodes="RAS"),
            ScaleIntensityd("image"),
            Resized("image", spatial_size=(32, 32, 32)),
        ]
    )
    dataset = Dataset([{"image": scan} for scan in sorted(scans.rglob("*.nii*"))], preprocessing)
    network = SmallConvNet(out_channels=len(classes))
    network.load_state_dict(torch.load(weights, weights_only=True))

    SupervisedEvaluator(
        device="cpu",
        val_data_loader=DataLoader(dataset),
        network=network,
        val_handlers=[PredictionTable(out, classes)],
    ).run()
    print(f"Wrote {len(dataset)} rows to {out}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("weights", type=Path)
    parser.add_argument("scans", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--classes", nargs="+", required=True, help="in the order that train.py printed")
    main(**vars(parser.parse_args()))
