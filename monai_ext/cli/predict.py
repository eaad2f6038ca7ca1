"""``monai-ext predict``"""

from pathlib import Path
from typing import Annotated, Literal

import typer

import monai_ext
from monai_ext.cli.options import (
    Backend,
    Device,
    FeatureColumn,
    Folds,
    ImageColumn,
    Model,
    Overwrite,
    Precision,
    RoiClass,
    RoiColumn,
    Scans,
    SkipAir,
    Trust,
    Tta,
    with_single_columns,
)
from monai_ext.cli.output import finish, say


def command(
    model: Model,
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", help="Scans, folders, tables or a MedMNIST .npz.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE|DIR", help="The CSV table of results, or the folder for masks.")],
    format: Annotated[
        Literal["nifti", "nrrd", "seg", "rtstruct"], typer.Option(help="Of the masks. The last two are DICOM.")
    ] = "nifti",
    explain: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write each scan's Grad-CAM map and its picture here.")
    ] = None,
    tta: Tta = None,
    folds: Folds = None,
    skip_air: SkipAir = False,
    image_column: ImageColumn = None,
    roi_column: RoiColumn = None,
    roi_class: RoiClass = None,
    feature_column: FeatureColumn = None,
    scans: Scans = None,
    device: Device = "auto",
    precision: Precision = "fp32",
    backend: Backend = "auto",
    trust: Trust = False,
    overwrite: Overwrite = False,
) -> None:
    """Run a model over scans. The same command resumes a job that did not finish."""
    say(done := monai_ext.predict(**with_single_columns(locals()), progress=True))
    finish(done.failures)
