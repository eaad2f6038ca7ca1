"""``monai-ext train``"""

from pathlib import Path
from typing import Annotated, Literal

import typer

import monai_ext
from monai_ext.cli.allocator import keep_freed_memory
from monai_ext.cli.options import (
    Data,
    Device,
    FeatureColumn,
    GroupColumn,
    ImageColumn,
    LabelColumn,
    NewModel,
    Overwrite,
    PositiveClass,
    RoiClass,
    RoiColumn,
    Scans,
    SplitColumn,
    Trust,
    flag,
    with_single_columns,
)
from monai_ext.cli.output import finish, say
from monai_ext.cli.run_folder import say_where_the_run_is


def command(
    data: Data,
    out: NewModel,
    val: Annotated[Path | None, typer.Option(metavar="DATA", help="Validation data, if not a split of DATA.")] = None,
    task: Annotated[str | None, typer.Option(metavar="NAME", help="By default the one that the labels suit.")] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="YAML or JSON. What it leaves out is chosen from the data.")
    ] = None,
    epochs: Annotated[int | None, typer.Option(metavar="N", min=1, help="Overrides the config's.")] = None,
    minutes: Annotated[
        float | None, typer.Option(metavar="N", help="Take about this long, in place of --epochs.")
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", min=0, help="Overrides the config's, or 0.")] = None,
    folds: Annotated[
        int | None, typer.Option(metavar="K", min=2, help="Cross-validate, and keep the ensemble.")
    ] = None,
    weights: Annotated[
        Path | None, typer.Option(metavar="MODEL|CHECKPOINT", help="Fine-tune these, with a new head for new classes.")
    ] = None,
    positive_class: PositiveClass = None,
    threshold: Annotated[
        str | None, typer.Option(metavar="P|RULE", help="A probability, or youden or sensitivity=0.9 to choose one.")
    ] = None,
    calibrate: Annotated[bool, flag("--calibrate", help="Fit the probabilities to the validation scans.")] = False,
    resume: Annotated[bool, flag("--resume", help="Continue the run in --out, if there is one.")] = False,
    image_column: ImageColumn = None,
    label_column: LabelColumn = None,
    roi_column: RoiColumn = None,
    roi_class: RoiClass = None,
    roi_size: Annotated[float | None, typer.Option(metavar="MM", help="The side of the box about each region.")] = None,
    feature_column: FeatureColumn = None,
    group_column: GroupColumn = None,
    split_column: SplitColumn = None,
    scans: Scans = None,
    device: Device = "auto",
    precision: Annotated[
        Literal["auto", "fp32", "bf16"], typer.Option(help="auto takes bf16 for masks, on hardware that has it.")
    ] = "auto",
    workers: Annotated[int | None, typer.Option(metavar="N", min=0, help="Processes that make the batches.")] = None,
    trust: Trust = False,
    overwrite: Overwrite = False,
) -> None:
    """Train a network and write a model folder."""
    keep_freed_memory()
    say(done := monai_ext.train(**with_single_columns(locals()), progress=True))
    say_where_the_run_is(out)
    finish(done.failures)
