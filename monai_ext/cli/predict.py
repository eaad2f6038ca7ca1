"""``monai-ext predict``"""

from pathlib import Path
from typing import Annotated

import typer

from monai_ext import classification
from monai_ext.cli.options import Backend, Device, ImageColumn, Model, Overwrite, Precision, Scans, Trust, Tta, without
from monai_ext.cli.output import finish, leave_the_rest_to_rank_0, say_how_it_ran


def command(
    model: Model,
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", help="Scans, folders, tables or a MedMNIST .npz.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE|DIR", help="The CSV table of classes, or the folder for masks.")],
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
    """Classify or segment scans, as the model does. The same command resumes a job that did not finish."""
    flags = dict(locals())
    from monai_ext.models.folder import is_segmenter

    if is_segmenter(model):
        from monai_ext import segmentation
        from monai_ext.io.tables.predictions import VOLUMES

        done = segmentation.predict(**without(flags, "segmentation", explain=None, tta=1), progress=True)
        did, table, wrote = "Segmented", out / VOLUMES, f"their masks and {out / VOLUMES}"
    else:
        done = classification.predict(**flags, progress=True)
        did, table, wrote = "Classified", out, str(out)
    leave_the_rest_to_rank_0()
    print(f"{did} {done.count} of {done.count + len(done.failures)} scans. Wrote {wrote}.")
    if explain:
        print(f"The Grad-CAM maps are in {explain}.")
    say_how_it_ran(done, table)
    finish(done.failures)
