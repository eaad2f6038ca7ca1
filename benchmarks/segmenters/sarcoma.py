"""Our defaults against nnU-Net with the same minutes and cores, on IBSI's soft-tissue sarcomas."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk

from benchmarks.harness import header
from benchmarks.segmenters import nnunet
from benchmarks.segmenters.runs import attempt, evaluated, once, read_table, report, trained, write_table
from benchmarks.segmenters.scores import VIEWS, dice_of, paired_difference, ranking


class Task(NamedTuple):
    title: str
    channels: tuple[str, ...]
    """The mask is the first one's."""


TASKS = {
    "pet": Task("PET", ("PET",)),
    "petct": Task("PET and CT", ("PET", "CT")),
    "mr": Task("T1 MR", ("MR_T1",)),
}
METHODS = ("ours", "nnunet")
RUNS = (*TASKS, *METHODS)
Cases = dict[str, list[Path]]  # For each patient the channels, and then the mask.


def split(data: Path, task: Task) -> tuple[Cases, Cases]:
    """Every third patient is for testing, in every task. One who lacks a file of this task is left out of it."""
    names = [*(f"{channel}_image.nii.gz" for channel in task.channels), f"{task.channels[0]}_mask.nii.gz"]
    train, test = {}, {}
    for number, patient in enumerate(sorted(data.glob("STS_*"))):
        if all((patient / name).is_file() for name in names):
            (train if number % 3 else test)[patient.name] = [patient / name for name in names]
    if not (train and test):
        raise FileNotFoundError(f"{data} has too few folders STS_* with {' and '.join(names)}")
    return train, test


def run_ours(task: Task, train: Cases, test: Cases, folder: Path, minutes: float) -> tuple[np.ndarray, list[str]]:
    columns = [channel.lower() for channel in task.channels] if len(task.channels) > 1 else ["image"]
    flags = [word for column in columns for word in ("--image-column", column)]
    tables = [
        write_table(folder / f"{name}.csv", [*columns, "label"], cases.values())
        for name, cases in (("train", train), ("test", test))
    ]
    cost = trained(tables[0], folder, "--minutes", f"{minutes:g}", *flags)
    dice = dice_of(evaluated(folder / "model", tables[1], folder / "scores", test, *flags))
    cases = evaluated(folder / "model", tables[1], folder / "tta", test, *flags, "--tta", VIEWS)
    ranks = ranking(np.array([float(case["agreement"]) for case in cases]), dice_of(cases))
    report(folder.parents[2], f"{task.title}, ours, --tta {VIEWS}", "", "", f"{dice_of(cases).mean():.4f}", ranks, "")
    return dice, [f"{cost['seconds']:.0f}", f"{cost['peak']:.2f}"]


def prepare_nnunet(task: Task, train: Cases, test: Cases, folder: Path, python: Sequence[str]) -> None:
    """Write its raw data, with every channel on the first one's grid, and let it plan and preprocess."""
    raw, record = folder / "raw" / nnunet.DATASET, folder / "prepare.json"
    if not record.exists():
        for part, cases in (("Tr", train), ("Ts", test)):
            for kind in ("images", "labels"):
                (raw / f"{kind}{part}").mkdir(parents=True, exist_ok=True)
            for name, (first, *others, mask) in cases.items():
                shutil.copyfile(first, raw / f"images{part}" / f"{name}_0000.nii.gz")
                shutil.copyfile(mask, raw / f"labels{part}" / f"{name}.nii.gz")
                for number, other in enumerate(others, start=1):
                    moved = sitk.Resample(
                        sitk.ReadImage(other), sitk.ReadImage(first), useNearestNeighborExtrapolator=True
                    )
                    sitk.WriteImage(moved, raw / f"images{part}" / f"{name}_{number:04}.nii.gz")
        about = {"channel_names": dict(enumerate(task.channels)), "labels": {"background": 0, "tumour": 1}}
        (raw / "dataset.json").write_text(json.dumps(about | {"numTraining": len(train), "file_ending": ".nii.gz"}))
    once([*python, nnunet.__file__, "prepare", folder], record)


def run_nnunet(
    test: Cases, prepared: Path, folder: Path, minutes: float, python: Sequence[str]
) -> tuple[np.ndarray, list[str]]:
    flags = "--minutes", minutes, "--out", folder
    cost = once([*python, nnunet.__file__, "train", prepared, *flags], folder / "train.json")
    steps, raw = json.loads((folder / "steps.json").read_text()), prepared / "raw" / nnunet.DATASET
    rows = [(raw / "imagesTs" / f"{name}_0000.nii.gz", raw / "labelsTs" / f"{name}.nii.gz") for name in test]
    table = write_table(folder / "test.csv", ["image", "label"], rows)
    dice = dice_of(evaluated(folder / "masks", table, folder / "scores", test))
    return dice, [f"{steps['seconds']:.0f}, for {steps['steps']} steps", f"{cost['peak']:.2f}"]


def run(data: Path, python: Sequence[str], work: Path, only: Sequence[str], minutes: float | None) -> None:
    """``python`` starts nnU-Net's interpreter. A difference appears once ``work`` has both methods' scores."""
    minutes = minutes or 3
    header("Run", "Seconds", "Peak memory (GB)", "Dice", "Ours minus nnU-Net (95% interval)", "Training, test scans")
    for name in [name for name in TASKS if name in only] or TASKS:
        task, home = TASKS[name], work / "sarcoma" / name
        train, test = split(data, task)
        folders = {method: home / f"{method}_minutes_{minutes:g}" for method in METHODS}
        for method in [method for method in METHODS if method in only] or METHODS:
            title = f"{task.title}, {'ours' if method == 'ours' else 'nnU-Net'}, {minutes:g} minutes"
            with attempt(title):
                if method == "ours":
                    dice, cost = run_ours(task, train, test, folders[method], minutes)
                else:
                    prepare_nnunet(task, train, test, home / "nnunet", python)
                    dice, cost = run_nnunet(test, home / "nnunet", folders[method], minutes, python)
                write_table(folders[method] / "dice.csv", ["patient", "dice_tumour"], zip(test, dice, strict=True))
                both = [dice_of(read_table(path)) for one in folders.values() if (path := one / "dice.csv").exists()]
                difference = paired_difference(*both, list(test)) if len(both) == 2 else ""
                report(work, title, *cost, f"{dice.mean():.4f}", difference, f"{len(train)}, {len(test)}")
    print(
        "\nOur seconds are the whole command's, which holds some training scans out for validation. nnU-Net's are its"
    )
    print("steps alone, without planning, preprocessing or making batches. Neither mirrors when it predicts.")
