"""``monai-ext train``"""

from pathlib import Path
from typing import Annotated

import typer

from monai_ext import classification
from monai_ext.cli.options import (
    Data,
    Device,
    GroupColumn,
    ImageColumn,
    LabelColumn,
    NewModel,
    Overwrite,
    Precision,
    Scans,
    Trust,
    flag,
)
from monai_ext.cli.output import finish, leave_the_rest_to_rank_0, say_how_to_watch, scores


def command(
    data: Data,
    out: NewModel,
    val: Annotated[Path | None, typer.Option(metavar="DATA", help="Validation data, if not a split of DATA.")] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="YAML or JSON. What it leaves out is chosen from the data.")
    ] = None,
    epochs: Annotated[int | None, typer.Option(metavar="N", min=1, help="Overrides the config's.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", min=0, help="Overrides the config's, or 0.")] = None,
    resume: Annotated[bool, flag("--resume", help="Continue the run in --out, if there is one.")] = False,
    image_column: ImageColumn = None,
    label_column: LabelColumn = None,
    group_column: GroupColumn = None,
    scans: Scans = None,
    device: Device = "auto",
    precision: Precision = "fp32",
    trust: Trust = False,
    overwrite: Overwrite = False,
) -> None:
    """Train a classifier and write a model folder."""
    done = classification.train(**locals(), progress=True)
    leave_the_rest_to_rank_0()
    print(f"Kept epoch {done.metrics['epoch']}: {scores(done)} on {done.metrics['count']} validation scans.")
    print(f"Wrote the model to {out}.")
    say_how_to_watch(out)
    finish(done.failures)
