"""Run benchmarks and print Markdown tables. Nothing else should run on the machine meanwhile."""

import argparse
import shlex
import sys
import warnings
from importlib import import_module
from pathlib import Path

import torch

from benchmarks import contours, harness, studies
from benchmarks.nnunet_folders import agreement, speed
from benchmarks.nnunet_folders.folders import Peer
from benchmarks.recipes import RECIPES
from benchmarks.scans import written_scans
from benchmarks.segmenters import hippocampus, many_cts, sarcoma

SECTIONS = {
    "bundles": "the training datasets of a folder of bundles, under both parsers (needs --bundles)",
    "tutorials": "the training pipelines of MONAI's tutorials, with only the import changed (needs --tutorials)",
    "pipelines": "whole recipes, from dataset to batch, with only the import changed",
    "workers": "the recipes' samples per second through a DataLoader with two workers",
    "pipeline_peers": "the recipes in batchgeneratorsv2 and TorchIO (needs the bench extra)",
    "steps": "where each recipe's time goes, step by step",
    "validation": "stitching windows, exporting a mask and scoring it",
    "segmentation": "a folder of CT files to masks, against a loop in MONAI",
    "segmentation_memory": "the memory that a 512×512×600 CT with 100 classes takes",
    "transforms": "spatial transforms against MONAI's, on a head and its mask",
    "small": "every drop-in against MONAI's at 28³, 32³ and 64³, and in 2D",
    "peers": "against TorchIO, SimpleITK and batchgeneratorsv2 (needs the bench extra)",
    "parallel": "two threads, and a DataLoader with two workers",
    "scaling": "time and peak memory up to a 512×512×600 CT",
    "startup": "the first call, with and without compiled kernels on disk",
    "handlers": "what logging costs a training loop",
    "viewer": "the Volumes tab (needs Chromium)",
    "loading": "LoadImaged against MONAI's",
    "indexing": "index on exports of up to 100,000 files, against pydicom (five minutes)",
    "contours": "contours read and written (needs --ibsi, and dcmqi, Plastimatch and dciodvfy on the PATH)",
    "training": "train with no config, against an earlier release (needs a clone, and half an hour on two cores)",
    "prediction": "scans per second against the loop of MONAI's tutorial",
    "prediction_memory": "the memory of predict at 1,000 and 10,000 scans",
    "hippocampus": "train a segmenter, against nnU-Net's published Dice (needs --hippocampus and --work; 35 minutes)",
    "sarcoma": "train segmenters, against nnU-Net in the same time (needs --sarcoma and --work; 25 minutes)",
    "studies": "regression, regions of interest and labels (needs --hippocampus, --ibsi and --work; 45 minutes)",
    "many_cts": "the memory and the loader's share when training on many CTs (needs --cts and --work)",
    "nnunet_masks": "packed nnU-Net folders' masks against its own (needs --plans, --hippocampus and --work)",
    "nnunet_speed": "predict with packed nnU-Net folders, against its command (needs --plans and --work; an hour)",
}
NEEDS = {
    "bundles": ["bundles"],
    "tutorials": ["tutorials"],
    "contours": ["ibsi"],
    "hippocampus": ["hippocampus", "work"],
    "sarcoma": ["sarcoma", "work"],
    "studies": ["hippocampus", "ibsi", "work"],
    "many_cts": ["cts", "work"],
    "nnunet_masks": ["plans", "hippocampus", "work"],
    "nnunet_speed": ["plans", "work"],
}
RUNS = {"hippocampus": hippocampus.RUNS, "sarcoma": sarcoma.RUNS, "studies": studies.RUNS}
RUNS |= {"nnunet_masks": ("trained", "seeded"), "nnunet_speed": tuple(speed.JOBS)}
OUTSIDE = ("bundles", "tutorials")
ON_RECIPES = ("pipelines", "workers", "pipeline_peers", "steps")
ON_THE_CT = ("validation", "segmentation", "segmentation_memory")
ON_THE_HEAD = ("transforms", "peers", "parallel", "training")
ON_ITS_FILES = ("loading", "prediction")


def absolute(path: str) -> Path:
    return Path(path).absolute()


def run_on_own_data(section: str, options: argparse.Namespace) -> None:
    only = [run for run in options.only if run in RUNS.get(section, ())]
    if section == "hippocampus":
        hippocampus.run(*options.hippocampus, options.work, only, options.minutes)
    elif section == "contours":
        contours.run(options.ibsi)
    elif section == "studies":
        studies.run(options.hippocampus[0], options.ibsi, options.work, only)
    elif section == "sarcoma":
        sarcoma.run(options.sarcoma, options.nnunet, options.work, only, options.minutes)
    else:
        with written_scans(options.ct, options.head) as scans:
            peer = Peer(options.nnunet, options.work)
            if section == "nnunet_masks":
                agreement.run(scans, options.plans, options.hippocampus[0], peer, only)
            elif section == "nnunet_speed":
                speed.run(scans, options.plans, peer, only)
            else:
                many_cts.run(scans, options.cts, options.work)


def main() -> None:
    listing = "\n".join(f"  {name:20}{summary}" for name, summary in SECTIONS.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description=__doc__, epilog=listing, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "sections", nargs="*", metavar="SECTION", help="from the list below, or 'all' (default: pipelines)"
    )
    parser.add_argument(
        "--head", nargs=2, metavar=("SCAN", "MASK"), help="1 mm NIfTI files (default: the MNI152 template)"
    )
    parser.add_argument("--ct", nargs=2, metavar=("SCAN", "MASK"), help="CT slices to repeat (default: a phantom)")
    parser.add_argument("--recipes", nargs="+", choices=RECIPES, default=list(RECIPES), help="(default: all)")
    parser.add_argument(
        "--rounds", type=int, default=8, help="alternating runs, of which the median counts (default: 8)"
    )
    parser.add_argument("--bundles", type=Path, metavar="FOLDER", help="bundles that you trust, since their code runs")
    parser.add_argument("--tutorials", type=Path, metavar="FOLDER", help="a clone of MONAI's tutorials")
    runs = "".join(f"\n{name}: {', '.join(choices)}" for name, choices in RUNS.items())
    parser.add_argument(
        "--only", nargs="+", default=(), metavar="TEXT", help=f"the bundles or tutorials so named, or these runs:{runs}"
    )
    parser.add_argument("--profile", action="store_true", help="time each step of the bundles or tutorials too")
    parser.add_argument(
        "--hippocampus", nargs=2, type=absolute, metavar=("FOLDER", "FOLDS"), help="the scans, and nnU-Net's table"
    )
    parser.add_argument("--ibsi", type=absolute, metavar="FOLDER", help="IBSI's validation set, with dicom and nifti")
    parser.add_argument("--sarcoma", type=absolute, metavar="FOLDER", help="IBSI's patients, as NIfTI files")
    parser.add_argument(
        "--nnunet", type=shlex.split, default=[sys.executable], metavar="COMMAND", help="a Python that has nnunetv2"
    )
    parser.add_argument("--plans", type=absolute, metavar="FOLDER", help="a clone of AutoNNUnet, for its plans")
    parser.add_argument("--minutes", type=float, help="for each training (default: hippocampus 5, sarcoma 3)")
    parser.add_argument("--cts", type=int, metavar="N", help="how many CTs to train on")
    parser.add_argument(
        "--work", type=absolute, metavar="FOLDER", help="keeps models and results; a training in it is not repeated"
    )
    options = parser.parse_args()
    lacking = {name: flag for name, flags in NEEDS.items() for flag in flags if getattr(options, flag) is None}
    everything = [name for name in SECTIONS if name not in lacking]
    sections = everything if options.sections == ["all"] else options.sections or ["pipelines"]
    if needed := [name for name in sections if name in lacking]:
        parser.error(f"the section {needed[0]!r} needs --{lacking[needed[0]]}")
    if unknown := [name for name in sections if name not in SECTIONS]:
        parser.error(f"unknown section {unknown[0]!r}: choose from {', '.join(SECTIONS)}")
    known = [run for name in sections for run in RUNS.get(name, ())]
    if known and not set(sections) & set(OUTSIDE) and (unknown := [run for run in options.only if run not in known]):
        parser.error(f"unknown run {unknown[0]!r}: choose from {', '.join(known)}")

    warnings.simplefilter("ignore")
    print(harness.describe_machine())
    for name in sections:
        torch.set_num_threads(1)
        print(f"\n## {SECTIONS[name]}\n", flush=True)
        if name in OUTSIDE:
            section = import_module(f"benchmarks.outside.{name}")
            section.run(getattr(options, name), options.only, options.rounds, options.profile)
            continue
        if name in NEEDS:
            run_on_own_data(name, options)
            continue
        if name in ON_RECIPES + ON_THE_CT:
            with written_scans(options.ct, options.head) as scans:
                more = (options.recipes, options.rounds) if name in ON_RECIPES else ()
                import_module(f"benchmarks.{name}").run(scans, *more)
            continue
        head = harness.load_head(options.head) if name in ON_THE_HEAD else options.head
        arguments = (head, options.rounds) if name in ON_THE_HEAD + ON_ITS_FILES else ()
        import_module(f"benchmarks.{name}").run(*arguments)


if __name__ == "__main__":
    main()
