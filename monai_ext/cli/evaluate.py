"""``monai-ext evaluate``"""

from pathlib import Path
from typing import Annotated, Any

import typer

import monai_ext
from monai_ext.cli.options import (
    Backend,
    Device,
    FeatureColumn,
    Folds,
    GroupColumn,
    ImageColumn,
    LabelColumn,
    Overwrite,
    PositiveClass,
    Precision,
    RoiClass,
    RoiColumn,
    Scans,
    SkipAir,
    SplitColumn,
    TestData,
    Trust,
    Tta,
    with_single_columns,
)
from monai_ext.cli.output import finish, say


def command(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model folder, or another tool's folder of masks.")],
    data: TestData,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write report.html, metrics.json and a table.")],
    split: Annotated[str | None, typer.Option(metavar="train|val|test|all", help="By default test.")] = None,
    by: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A column, such as site, to break the scores down by.")
    ] = None,
    positive_class: PositiveClass = None,
    threshold: Annotated[
        float | None, typer.Option(metavar="P", help="The probability from which a scan is called positive.")
    ] = None,
    tta: Tta = None,
    folds: Folds = None,
    skip_air: SkipAir = False,
    tolerance: Annotated[float, typer.Option(metavar="MM", help="How far a surface may be off, for surface Dice.")] = 2,
    classes: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="For a folder of masks, the name of each value from 0 on.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Its labels say which structures of contours are which class.")
    ] = None,
    image_column: ImageColumn = None,
    label_column: LabelColumn = None,
    roi_column: RoiColumn = None,
    roi_class: RoiClass = None,
    feature_column: FeatureColumn = None,
    group_column: GroupColumn = None,
    split_column: SplitColumn = None,
    scans: Scans = None,
    device: Device = "auto",
    precision: Precision = "fp32",
    backend: Backend = "auto",
    trust: Trust = False,
    overwrite: Overwrite = False,
) -> None:
    """Score a model on the test split, or on all of data that has no splits."""
    flags: dict[str, Any] = with_single_columns(locals()) | {"classes": classes and classes.split(",")}
    say(done := monai_ext.evaluate(**flags, progress=True))
    finish(done.failures)
