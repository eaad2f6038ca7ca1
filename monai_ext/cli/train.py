"""``monai-ext train``"""

from pathlib import Path
from typing import Annotated

import typer

from monai_ext import classification
from monai_ext.cli.allocator import keep_freed_memory
from monai_ext.cli.options import (
    Data,
    Device,
    GroupColumn,
    ImageColumn,
    LabelColumn,
    NewModel,
    Overwrite,
    PositiveClass,
    Precision,
    Scans,
    SplitColumn,
    Trust,
    flag,
    with_single_columns,
)
from monai_ext.cli.output import finish, leave_the_rest_to_rank_0, say_sensitivity, scores
from monai_ext.cli.run_folder import run_folder_of, say_where_the_run_is


def command(
    data: Data,
    out: NewModel,
    val: Annotated[Path | None, typer.Option(metavar="DATA", help="Validation data, if not a split of DATA.")] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="YAML or JSON. What it leaves out is chosen from the data.")
    ] = None,
    epochs: Annotated[int | None, typer.Option(metavar="N", min=1, help="Overrides the config's.")] = None,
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
    group_column: GroupColumn = None,
    split_column: SplitColumn = None,
    scans: Scans = None,
    device: Device = "auto",
    precision: Precision = "fp32",
    trust: Trust = False,
    overwrite: Overwrite = False,
) -> None:
    """Train a classifier and write a model folder."""
    keep_freed_memory()
    done = classification.train(**with_single_columns(locals()), progress=True)
    leave_the_rest_to_rank_0()
    from monai_ext.models.config import read_config

    figures, balance = done.metrics, read_config(out / "config.yaml").balance
    left_out = f" {figures['left_out']} scan(s) were left out, as named above." * bool(figures["left_out"])
    for number, fold in enumerate(figures.get("folds", ()), start=1):
        print(f"Fold {number}: {scores(fold)} on {fold['count']} scans.")
    if "folds" in figures:
        table = run_folder_of(out) / "out_of_fold.csv"
        print(f"Pooled: {scores(figures)} on {figures['count']} scans, which are in {table}.{left_out}")
        say_sensitivity(figures)
    else:
        print(f"Kept epoch {figures['epoch']}: {scores(figures)} on {figures['count']} validation scans.{left_out}")
    if figures["threshold"] is not None:
        print(f"The model calls a scan {figures['positive_class']} from a probability of {figures['threshold']:.4g}.")
    elif balance:
        print("Its probabilities follow how common each class is, but its decisions weigh the classes equally.")
    print(f"Wrote the model to {out}.")
    say_where_the_run_is(out)
    finish(done.failures)
