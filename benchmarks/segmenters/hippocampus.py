"""Fold 0 of the Decathlon's hippocampus task, against the Dice that a full run of nnU-Net has on each of its scans."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.harness import header
from benchmarks.segmenters.runs import attempt, evaluated, read_table, report, trained, write_table
from benchmarks.segmenters.scores import VIEWS, dice_of, paired_difference, ranking

RUNS = ("budget", "default")


def pair_of(scan: str) -> int:
    """Scans 2n-1 and 2n may be one person's two sides."""
    return (int(re.findall(r"\d+", scan)[-1]) + 1) // 2


def run(data: Path, folds: Path, work: Path, only: Sequence[str], minutes: float | None) -> None:
    """``folds`` has the columns scan, fold and dice_<class>, and ``data`` the folders images and labels."""
    scans, minutes = read_table(folds), minutes or 5
    held_out = [scan for scan in scans if scan["fold"] == "0"]
    names, theirs = [scan["scan"] for scan in held_out], dice_of(held_out)

    def table(name: str, files: Sequence[str]) -> Path:
        rows = [(data / "images" / file, data / "labels" / file) for file in files]
        return write_table(work / "hippocampus" / name, ["image", "label"], rows)

    train, test = table("train.csv", [s["scan"] for s in scans if s["fold"] != "0"]), table("test.csv", names)
    print(f"nnU-Net has a mean Dice of {theirs.mean():.4f} on the {len(names)} scans of fold 0.\n")
    header("Run", "Seconds", "Peak memory (GB)", "Dice", "Minus nnU-Net (95% interval)", "Agreement against Dice")

    def score(title: str, folder: Path, cost: dict[str, float], views: int) -> None:
        cases = evaluated(folder / "model", test, folder / f"tta_{views}", names, "--tta", views)
        dice = dice_of(cases)
        agreement = np.array([float(case.get("agreement") or "nan") for case in cases])
        difference = paired_difference(dice, theirs, [pair_of(name) for name in names])
        figures = f"{cost['seconds']:.0f}", f"{cost['peak']:.2f}", f"{dice.mean():.4f}", difference
        report(work, title + f", --tta {views}" * (views > 1), *figures, ranking(agreement, dice) if views > 1 else "")

    for name in (name for name in RUNS if not only or name in only):
        flags = ("--minutes", f"{minutes:g}") if name == "budget" else ()
        title = f"Hippocampus, {' '.join(flags) or 'no flag'}"
        folder = work / "hippocampus" / (f"minutes_{minutes:g}" if flags else "default")
        with attempt(title):
            cost = trained(train, folder, *flags)
            for views in (1, VIEWS):
                score(title, folder, cost, views)
    print("\nScans 2n-1 and 2n may be one person's two sides, so the bootstrap draws them together. The folds do not")
    print("keep them together, which may raise both methods' Dice. The interval is for one training of each.")
