"""Train a 3D UNet in an ordinary MONAI workflow. Only the imports and the `monitor` line are monai_ext's.

    python train.py DATA OUT
    tensorboard --logdir OUT

DATA has the folders images/ and labels/, with a NIfTI file of the same name in each for every case. The settings suit
the hippocampus task of the Medical Segmentation Decathlon; rename its imagesTr/ and labelsTr/.
"""

import argparse
from pathlib import Path

import torch
from monai.data import CacheDataset, DataLoader
from monai.engines import SupervisedEvaluator, SupervisedTrainer
from monai.losses import DiceCELoss
from monai.networks.nets import UNet
from monai.utils import set_determinism

from monai_ext.handlers import CheckpointSaver, MeanDice, ValidationHandler, from_engine, monitor
from monai_ext.transforms import (
    AsDiscreted,
    Compose,
    DivisiblePadd,
    LoadImaged,
    NormalizeIntensityd,
    Orientationd,
    RandAffined,
    ResizeWithPadOrCropd,
)

CLASSES = ["background", "anterior", "posterior"]
KEYS = ["image", "label"]


def main(data: Path, out: Path, epochs: int) -> None:
    set_determinism(0)
    scans = sorted((data / "images").glob("[!.]*.nii*"))
    if len(scans) < 2:
        raise SystemExit(f"{data / 'images'} has {len(scans)} NIfTI files; training and validation each need one")
    cases = [{"image": scan, "label": data / "labels" / scan.name} for scan in scans]
    preprocessing = [
        LoadImaged(KEYS, ensure_channel_first=True),
        Orientationd(KEYS, axcodes="RAS"),
        NormalizeIntensityd("image"),
    ]
    augmentation = [
        ResizeWithPadOrCropd(KEYS, (32, 48, 32)),
        RandAffined(KEYS, prob=0.8, rotate_range=(0.15,) * 3, translate_range=(3,) * 3, mode=("bilinear", "nearest")),
    ]
    training = CacheDataset(
        [case for n, case in enumerate(cases) if n % 5], Compose(preprocessing + augmentation), progress=False
    )
    validation = CacheDataset(cases[::5], Compose([*preprocessing, DivisiblePadd(KEYS, 8)]), progress=False)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network = UNet(3, 1, len(CLASSES), channels=(16, 32, 64), strides=(2, 2), num_res_units=1).to(device)

    evaluator = SupervisedEvaluator(
        device=device,
        val_data_loader=DataLoader(validation, batch_size=1),
        network=network,
        postprocessing=AsDiscreted(["pred", "label"], argmax=(True, False), to_onehot=len(CLASSES)),
        key_val_metric={"dice": MeanDice(include_background=False, output_transform=from_engine(["pred", "label"]))},
        val_handlers=[
            CheckpointSaver(str(out), {"network": network}, save_key_metric=True, key_metric_filename="best.pt")
        ],
    )
    trainer = SupervisedTrainer(
        device=device,
        max_epochs=epochs,
        train_data_loader=DataLoader(training, batch_size=4, shuffle=True),
        network=network,
        optimizer=torch.optim.AdamW(network.parameters(), 5e-3),
        loss_function=DiceCELoss(to_onehot_y=True, softmax=True),
        train_handlers=[ValidationHandler(1, evaluator)],
    )
    monitor(trainer, evaluator, log_dir=out, class_names=CLASSES)
    trainer.run()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--epochs", type=int, default=10)
    main(**vars(parser.parse_args()))
