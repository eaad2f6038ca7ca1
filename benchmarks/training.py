"""`monai-ext train` with no config on 1,200 scans of 64³, from start to exit, against an earlier release."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.findings import SPLITS, write_study
from benchmarks.harness import header, row, verdict

ROOT = Path(__file__).parents[1]
RELEASE = "52042fd"
TARGET = 2.5


def command(code: Path, *arguments: object) -> float:
    """Return the seconds. Python looks in the working folder first, so the package in ``code`` is the one that runs."""
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "monai_ext", *map(str, arguments)], cwd=code, check=True, stdout=sys.stderr)
    return time.perf_counter() - start


def trained(code: Path, study: Path, model: Path) -> tuple[float, float]:
    """The seconds of training and the test AUC. A first run of one short epoch compiles the kernels."""
    command(code, "train", study / "val", "--epochs", 1, "--out", model.with_suffix(".first"))
    seconds = command(code, "train", study / "train", "--val", study / "val", "--out", model)
    results = model.with_suffix(".results")
    command(code, "evaluate", model, study / "test", "--out", results)
    return seconds, json.loads((results / "metrics.json").read_text())["auc"]


def run(head: dict, rounds: int) -> None:
    """One round, whatever is asked, because it takes half an hour."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        study = write_study(head["image"][0].numpy(), folder / "study")
        subprocess.run(["git", "archive", "--output", folder / "release.zip", RELEASE], cwd=ROOT, check=True)
        shutil.unpack_archive(folder / "release.zip", folder / "release")
        seconds, auc = trained(ROOT, study, folder / "now")
        slow, earlier_auc = trained(folder / "release", study, folder / "earlier")
    header("Code", "Seconds", "Ratio", "Target", f"AUC on {SPLITS['test']} test scans")
    row(f"Release {RELEASE}", f"{slow:.0f}", "", "", f"{earlier_auc:.3f}")
    row("This one", f"{seconds:.0f}", f"{slow / seconds:.2f}×", verdict(slow / seconds, TARGET), f"{auc:.3f}")
