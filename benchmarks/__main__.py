"""Run benchmarks and print Markdown tables. Nothing else should run on the machine meanwhile."""

import argparse
import warnings
from importlib import import_module
from pathlib import Path

import torch

from benchmarks import harness
from benchmarks.recipes import RECIPES
from benchmarks.scans import written_scans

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
    "training": "train with no config, against an earlier release (needs a clone, and half an hour on two cores)",
    "prediction": "scans per second against the loop of MONAI's tutorial",
    "prediction_memory": "the memory of predict at 1,000 and 10,000 scans",
}
OUTSIDE = ("bundles", "tutorials")
ON_RECIPES = ("pipelines", "workers", "pipeline_peers", "steps")
ON_THE_CT = ("validation", "segmentation", "segmentation_memory")
ON_THE_HEAD = ("transforms", "peers", "parallel", "training")
ON_ITS_FILES = ("loading", "prediction")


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
    parser.add_argument("--only", nargs="+", default=(), metavar="TEXT", help="the bundles or tutorials so named")
    parser.add_argument("--profile", action="store_true", help="time each step of the bundles or tutorials too")
    options = parser.parse_args()
    lacking = [name for name in OUTSIDE if getattr(options, name) is None]
    everything = [name for name in SECTIONS if name not in lacking]
    sections = everything if options.sections == ["all"] else options.sections or ["pipelines"]
    if needed := [name for name in sections if name in lacking]:
        parser.error(f"the section {needed[0]!r} needs --{needed[0]} FOLDER")
    if unknown := [name for name in sections if name not in SECTIONS]:
        parser.error(f"unknown section {unknown[0]!r}: choose from {', '.join(SECTIONS)}")

    warnings.simplefilter("ignore")
    print(harness.describe_machine())
    for name in sections:
        torch.set_num_threads(1)
        print(f"\n## {SECTIONS[name]}\n", flush=True)
        if name in OUTSIDE:
            section = import_module(f"benchmarks.outside.{name}")
            section.run(getattr(options, name), options.only, options.rounds, options.profile)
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
