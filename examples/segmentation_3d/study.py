"""Train a segmenter, segment the scans that it never saw, and open the report.

    python study.py DATA OUT --minutes 5

DATA has the folders images/ and labels/, with a NIfTI file of the same name in each for every case. A fifth of the
cases is held out from both training and validation. If a patient has several, give `train` a table with a column of
patients instead. For a training loop of your own, see train.py.
"""

import argparse
import csv
import webbrowser
from pathlib import Path

from monai_ext import evaluate, train


def main(data: Path, out: Path, minutes: float | None, show: bool) -> None:
    scans = sorted((data.resolve() / "images").glob("[!.]*.nii*"))
    held_out = scans[2::5]
    rows = [(scan, scan.parents[1] / "labels" / scan.name, "test" if scan in held_out else "train") for scan in scans]
    out.mkdir(parents=True, exist_ok=True)
    with (out / "cases.csv").open("w", newline="", encoding="utf-8") as table:
        csv.writer(table).writerows([("image", "label", "split"), *rows])

    model = train(out / "cases.csv", out / "model", minutes=minutes, progress=True).out
    done = evaluate(model, out / "cases.csv", out / "results", tolerance=1, progress=True)
    print(f"Dice {done.metrics['dice']:.3f} on {done.count} held-out scans. Their masks are in {done.out / 'masks'}.")
    print(f"The report is {done.out / 'report.html'}.")
    if show:
        webbrowser.open((done.out / "report.html").resolve().as_uri())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--minutes", type=float, help="how long to train (default: chosen from the data)")
    parser.add_argument("--show", action=argparse.BooleanOptionalAction, default=True, help="open the report")
    main(**vars(parser.parse_args()))
