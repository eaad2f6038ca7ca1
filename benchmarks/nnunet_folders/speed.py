"""One CT through the whole command, beside nnU-Net's, with seeded networks of one fold that do not mirror."""

import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import torch

from benchmarks.harness import header, median_times, verdict
from benchmarks.nnunet_folders import peer as script
from benchmarks.nnunet_folders.agreement import compared
from benchmarks.nnunet_folders.folders import Peer, archive_of, as_old_plans
from benchmarks.segmenters.nnunet import keep_freed_memory
from benchmarks.segmenters.runs import MONAI_EXT, measured, once, report
from monai_ext import pack_nnunet
from monai_ext.jobs.threads import torch_threads
from monai_ext.kernels import buffers
from monai_ext.models.backends.conversion import Conversion
from monai_ext.models.backends.winograd import WinogradNetwork
from monai_ext.resources import usable_cpus
from monai_ext.tasks.task import task_in

ROUNDS = 3


def as_whole_body(plans: dict, dataset: dict) -> None:
    """The size of TotalSegmentator's fast model."""
    configuration = plans["configurations"]["3d_fullres"]
    configuration |= {"spacing": [3, 3, 3], "patch_size": [112, 112, 128]}
    arguments = configuration["architecture"]["arch_kwargs"]
    arguments |= {name: value[:-1] for name, value in arguments.items() if isinstance(value, list)}
    dataset["labels"] = {"background": 0} | {f"organ_{number}": number for number in range(1, 118)}
    as_old_plans(plans, dataset)


# The title, the task whose plans it has, a change to those, and the target.
JOBS = {
    "many": ("118 classes at 3 mm", "Liver", as_whole_body, 8),
    "two": ("Two classes at full resolution", "Spleen", None, 1.8),
}


def run(scans, plans: Path, peer: Peer, only: Sequence[str]) -> None:
    (folder := peer.work / "ct").mkdir(parents=True, exist_ok=True)
    shutil.copy(scans.ct["image"], folder / "ct_0000.nii.gz")
    header("Job", "nnU-Net (s, GB)", "Ours (s, GB)", "Ratio", "Target", "Voxels that differ", "Lowest Dice of a class")
    models = {}
    for name in [name for name in JOBS if name in only] or JOBS:
        title, task, edit, target = JOBS[name]
        results = peer.seeded(name, archive_of(plans, "ConvolutionalEncoder", task), "3d_fullres", edit)
        home, theirs, ours = results.parent, [], []
        models[title] = model = pack_nnunet(results, home / "model", overwrite=True)
        arguments = "-m", results, "-i", folder, "-o", home / "theirs", "-f", 0, "-device", "cpu"
        predict = *MONAI_EXT, "predict", model, folder, "--out", home / "ours", "--device", "cpu", "--overwrite"
        first = measured(predict, home / "ours.log")["seconds"]
        print(f"The first run, which may compile our loops, took {first:.1f} s.", file=sys.stderr)
        for turn in range(ROUNDS):
            theirs.append(once([*peer.python, script.__file__, "command", *arguments], home / f"theirs_{turn}.json"))
            ours.append(measured(predict, home / "ours.log"))
        (slow, large), (fast, small) = (
            [median(r[key] for r in runs) for key in ("seconds", "peak")] for runs in (theirs, ours)
        )
        costs = f"{slow:.0f}, {large:.1f}", f"{fast:.1f}, {small:.1f}"
        agreement = compared(home / "ours", home / "theirs")[:2]
        report(peer.work, title, *costs, f"{slow / fast:.1f}×", verdict(slow / fast, target), *agreement)
    print()
    keep_freed_memory()  # Otherwise much of torch's time can go to faulting in fresh pages.
    header("Seconds for one window", "torch", "OpenVINO", "Our loops")
    for title, model in models.items():
        report(peer.work, title, *(f"{seconds:.2f}" for seconds in _window_times(model)))


@torch.no_grad()
def _window_times(folder: Path) -> list[float]:
    model, cores = task_in(folder).load(folder, trust=False), usable_cpus()
    window = torch.randn(1, 1, *model.config.inferer["roi_size"])
    with torch_threads(cores):
        conversion = Conversion(model.network, window.shape, "fp32", cores, 1)
        try:
            conversion.start(window, model.network(window))
        except ArithmeticError as error:
            print(f"OpenVINO is timed, but predict would not use it: {error}.", file=sys.stderr)
        networks = model.network, conversion.request(), WinogradNetwork(model.network, window.shape)
        buffers.keep_more(model, 3 * 2**30)  # As a job does.
        return median_times([lambda network=network: network(window) for network in networks], 5)
