"""Train a 3D classifier in MONAI's style, with monai_ext's transforms and handlers.

    python train.py SCANS OUT

SCANS has the folders train/ and val/, each with a folder of NIfTI scans for each class, like the crops/ folder that
`monai-ext demo` writes. OUT gets the best weights and TensorBoard's logs.
"""

import argparse
import logging
from pathlib import Path

import torch
from ignite.metrics import Accuracy
from monai.data import CacheDataset, DataLoader
from monai.engines import SupervisedEvaluator, SupervisedTrainer
from monai.utils import set_determinism

from monai_ext.classification import SmallConvNet
from monai_ext.handlers import (
    CheckpointSaver,
    StatsHandler,
    TensorBoardImageHandler,
    TensorBoardStatsHandler,
    ValidationHandler,
)
from monai_ext.transforms import Compose, LoadImaged, Orientationd, RandAffined, RandFlipd, Resized, ScaleIntensityd


def labelled(folder: Path, classes: list[str]) -> list[dict]:
    return [{"image": scan, "label": classes.index(scan.parent.name)} for scan in sorted(folder.glob("*/*.nii*"))]


def main(scans: Path, out: Path, epochs: int) -> None:
    set_determinism(0)
    classes = sorted(folder.name for folder in (scans / "train").iterdir() if folder.is_dir())
    preprocessing = [
        LoadImaged("image", ensure_channel_first=True),
        Orientationd("image", axcodes="RAS"),
        ScaleIntensityd("image"),
        Resized("image", spatial_size=(32, 32, 32)),
    ]
    augmentation = [
        RandFlipd("image", prob=0.5, spatial_axis=0),
        RandAffined("image", prob=0.9, rotate_range=(0.2, 0.2, 0.2), padding_mode="border"),
    ]
    training = CacheDataset(labelled(scans / "train", classes), Compose(preprocessing + augmentation), progress=False)
    validation = CacheDataset(labelled(scans / "val", classes), Compose(preprocessing), progress=False)
    network = SmallConvNet(out_channels=len(classes))
    logs = str(out / "logs")

    evaluator = SupervisedEvaluator(
        device="cpu",
        val_data_loader=DataLoader(validation, batch_size=8),
        network=network,
        decollate=False,
        key_val_metric={"val_accuracy": Accuracy(lambda output: (output["pred"], output["label"]))},
        val_handlers=[
            StatsHandler(iteration_log=False),
            TensorBoardStatsHandler(log_dir=logs, iteration_log=False),
            TensorBoardImageHandler(log_dir=logs),
            CheckpointSaver(str(out), {"network": network}, save_key_metric=True, key_metric_filename="best.pt"),
        ],
    )
    SupervisedTrainer(
        device="cpu",
        max_epochs=epochs,
        train_data_loader=DataLoader(training, batch_size=8, shuffle=True),
        network=network,
        optimizer=torch.optim.AdamW(network.parameters(), 1e-3),
        loss_function=torch.nn.CrossEntropyLoss(),
        train_handlers=[ValidationHandler(1, evaluator), TensorBoardStatsHandler(log_dir=logs)],
    ).run()
    print(f"Wrote {out / 'best.pt'} for the classes {', '.join(classes)}. Watch with: tensorboard --logdir {logs}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scans", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--epochs", type=int, default=12)
    logging.basicConfig(format="%(message)s")
    main(**vars(parser.parse_args()))
