"""``monai-ext predict``"""

from pathlib import Path
from typing import Annotated

import typer

from monai_ext import classification
from monai_ext.cli.options import Backend, Device, ImageColumn, Model, Overwrite, Precision, Scans, Trust, Tta
from monai_ext.cli.output import finish, leave_the_rest_to_rank_0, say_how_it_ran


def command(
    model: Model,
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", help="Scans, folders, tables or a MedMNIST .npz.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The CSV table to write.")],
    explain: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write each scan's Grad-CAM map and its picture here.")
    ] = None,
    tta: Tta = 1,
    image_column: ImageColumn = None,
    scans: Scans = None,
    device: Device = "auto",
    precision: Precision = "fp32",
    backend: Backend = "auto",
    trust: Trust = False,
    overwrite: Overwrite = False,
) -> None:
    """Classify scans, and write a row for each. The same command resumes a job that did not finish."""
    done = classification.predict(**locals(), progress=True)
    leave_the_rest_to_rank_0()
    print(f"Classified {done.count} of {done.count + len(done.failures)} scans. Wrote {out}.")
    if explain:
        print(f"The Grad-CAM maps are in {explain}.")
    say_how_it_ran(done, out)
    finish(done.failures)
