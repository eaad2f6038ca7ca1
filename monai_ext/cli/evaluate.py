"""``monai-ext evaluate``"""

from pathlib import Path
from typing import Annotated

import typer

from monai_ext import classification
from monai_ext.cli.options import (
    Backend,
    Data,
    Device,
    GroupColumn,
    ImageColumn,
    LabelColumn,
    Model,
    Overwrite,
    Precision,
    Scans,
    Trust,
    Tta,
)
from monai_ext.cli.output import finish, leave_the_rest_to_rank_0, say_how_it_ran, scores


def command(
    model: Model,
    data: Data,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where to write report.html, metrics.json and predictions.csv.")
    ],
    tta: Tta = 1,
    image_column: ImageColumn = None,
    label_column: LabelColumn = None,
    group_column: GroupColumn = None,
    scans: Scans = None,
    device: Device = "auto",
    precision: Precision = "fp32",
    backend: Backend = "auto",
    trust: Trust = False,
    overwrite: Overwrite = False,
) -> None:
    """Score a model on the test split, or on all of data that has no splits."""
    done = classification.evaluate(**locals(), progress=True)
    leave_the_rest_to_rank_0()
    which = "scans of the test split" if done.metrics["split"] else "scans; the data has no splits"
    print(f"{scores(done)} on {done.count} {which}.")
    if not done.metrics["split"]:
        print("If the model was trained on any of them, these figures are too high.")
    print(f"Wrote {out / 'report.html'}, {out / 'metrics.json'} and {out / 'predictions.csv'}.")
    say_how_it_ran(done, out / "predictions.csv")
    finish(done.failures)
