"""Train a UNet, pack it, segment the scans that it never saw, and open the report.

    python study.py DATA OUT

DATA is as for train.py. A fifth of its cases is held out from both training and the choice of the epoch.
"""

import argparse
import csv
import webbrowser
from pathlib import Path

import train

from monai_ext.segmentation import evaluate, pack


def main(data: Path, out: Path, epochs: int, show: bool) -> None:
    cases = train.cases_in(data.resolve())
    held_out = cases[2::5]
    train.fit([case for case in cases if case not in held_out], out / "run", epochs, "monai_ext")
    model = pack(Path(__file__).with_name("hippocampus.yaml"), out / "run" / "best.pt", out / "model")

    with (out / "test.csv").open("w", newline="", encoding="utf-8") as table:
        csv.writer(table).writerows([("image", "label", "split"), *((*case.values(), "test") for case in held_out)])
    done = evaluate(model, out / "test.csv", out / "results", tolerance=1, progress=True)
    print(f"Dice {done.metrics['dice']:.3f} on {done.count} held-out scans. Their masks are in {done.out / 'masks'}.")
    print(f"The report is {done.out / 'report.html'}.")
    if show:
        webbrowser.open((done.out / "report.html").resolve().as_uri())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--show", action=argparse.BooleanOptionalAction, default=True, help="open the report")
    main(**vars(parser.parse_args()))
