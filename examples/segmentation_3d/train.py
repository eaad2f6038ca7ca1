"""Train a 3D UNet in an ordinary MONAI workflow, with either import, and print the losses and where the time went.

    python train.py DATA OUT
    python train.py DATA OUT_2 --library monai
    tensorboard --logdir OUT

DATA has the folders images/ and labels/, with a NIfTI file of the same name in each for every case. The settings suit
the hippocampus task of the Medical Segmentation Decathlon; rename its imagesTr/ and labelsTr/. To train with no loop of
your own, see study.py.
"""

import argparse
import collections
import time
from importlib import import_module
from pathlib import Path

import torch
from ignite.engine import Events

from monai_ext.handlers import monitor

CLASSES = ["background", "anterior", "posterior"]
KEYS = ["image", "label"]


def datasets(library: str, cases: list[dict]) -> list:
    """For training and for validation."""
    t, data = import_module(f"{library}.transforms"), import_module(f"{library}.data")
    preprocessing = [
        t.LoadImaged(KEYS, ensure_channel_first=True),
        t.Orientationd(KEYS, axcodes="RAS"),
        t.NormalizeIntensityd("image"),
        t.SpatialPadd(KEYS, (32, 32, 32)),
    ]
    augmentation = [
        t.RandCropByPosNegLabeld(KEYS, "label", (32, 32, 32), num_samples=2),
        t.RandFlipd(KEYS, prob=0.5, spatial_axis=0),
        t.RandScaleIntensityd("image", 0.1, prob=0.5),
        t.RandShiftIntensityd("image", 0.1, prob=0.5),
        t.RandGaussianNoised("image", prob=0.3),
    ]
    training = [case for n, case in enumerate(cases) if n % 5]
    return [
        data.CacheDataset(training, t.Compose(preprocessing + augmentation), progress=False),
        data.CacheDataset(cases[::5], t.Compose([*preprocessing, t.DivisiblePadd(KEYS, 8)]), progress=False),
    ]


def cases_in(data: Path) -> list[dict]:
    scans = sorted((data / "images").glob("[!.]*.nii*"))
    if len(scans) < 2:
        raise SystemExit(f"{data / 'images'} has {len(scans)} NIfTI files; training and validation each need one")
    return [{"image": scan, "label": data / "labels" / scan.name} for scan in scans]


def fit(cases: list[dict], out: Path, epochs: int, library: str) -> None:
    monai = import_module(library)  # In a script of your own: import monai_ext as monai
    monai.utils.set_determinism(0)
    clock = Clock()
    clock.enter("Filling the caches")
    training, validation = datasets(library, cases)
    clock.enter("Everything else")
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network = monai.networks.nets.UNet(3, 1, len(CLASSES), (16, 32, 64), strides=(2, 2), num_res_units=1).to(device)

    handlers = import_module(f"{library}.handlers")
    dice = handlers.MeanDice(include_background=False, output_transform=handlers.from_engine(["pred", "label"]))
    saver = handlers.CheckpointSaver(
        str(out), {"network": network}, save_key_metric=True, key_metric_filename="best.pt"
    )
    evaluator = monai.engines.SupervisedEvaluator(
        device=device,
        val_data_loader=monai.data.DataLoader(validation, batch_size=1),
        network=network,
        postprocessing=monai.transforms.AsDiscreted(["pred", "label"], argmax=(True, False), to_onehot=len(CLASSES)),
        key_val_metric={"dice": dice},
        val_handlers=[saver],
    )
    trainer = monai.engines.SupervisedTrainer(
        device=device,
        max_epochs=epochs,
        train_data_loader=monai.data.DataLoader(training, batch_size=2, shuffle=True),
        network=network,
        optimizer=torch.optim.AdamW(network.parameters(), 5e-3),
        loss_function=monai.losses.DiceCELoss(to_onehot_y=True, softmax=True),
        train_handlers=[handlers.ValidationHandler(1, evaluator)],
    )
    losses = collections.defaultdict(list)

    @trainer.on(Events.ITERATION_COMPLETED)
    def note_the_loss() -> None:
        losses[trainer.state.epoch].append(float(trainer.state.output[0]["loss"]))

    clock.during(trainer, Events.GET_BATCH_STARTED, Events.GET_BATCH_COMPLETED, "Waiting for training batches")
    clock.during(trainer, Events.ITERATION_STARTED, Events.ITERATION_COMPLETED, "Training the network")
    clock.during(evaluator, Events.STARTED, Events.COMPLETED, "Validating")
    monitor(trainer, evaluator, log_dir=out, class_names=CLASSES)  # The one thing here that MONAI does not have.
    trainer.run()

    print("Mean loss of each epoch:", *(f"{sum(values) / len(values):.5f}" for values in losses.values()))
    print(f"Best validation Dice: {evaluator.state.best_metric:.4f}")
    clock.report()


class Clock:
    """Gives each second to the part that was entered last."""

    def __init__(self) -> None:
        self.seconds, self.part, self.since = collections.Counter(), "Everything else", time.perf_counter()

    def enter(self, part: str) -> None:
        now = time.perf_counter()
        self.seconds[self.part] += now - self.since
        self.part, self.since = part, now

    def during(self, engine, start: Events, stop: Events, part: str) -> None:
        engine.add_event_handler(start, lambda: self.enter(part))
        engine.add_event_handler(stop, lambda: self.enter("Everything else"))

    def report(self) -> None:
        self.enter("Everything else")
        for part, seconds in self.seconds.most_common():
            print(f"{part:30}{seconds:7.1f} s {seconds / self.seconds.total():5.0%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--library", choices=["monai_ext", "monai"], default="monai_ext")
    options = parser.parse_args()
    fit(cases_in(options.data), options.out, options.epochs, options.library)
