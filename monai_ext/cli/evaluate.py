"""``monai-ext evaluate``"""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from monai_ext import classification
from monai_ext.cli.options import (
    Backend,
    Device,
    GroupColumn,
    ImageColumn,
    LabelColumn,
    Overwrite,
    PositiveClass,
    Precision,
    Scans,
    SplitColumn,
    TestData,
    Trust,
    Tta,
    without,
)
from monai_ext.cli.output import finish, leave_the_rest_to_rank_0, say_how_it_ran, say_sensitivity, scores


def command(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model folder, or another tool's folder of masks.")],
    data: TestData,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write report.html, metrics.json and a table.")],
    split: Annotated[str | None, typer.Option(metavar="train|val|test|all", help="By default test.")] = None,
    positive_class: PositiveClass = None,
    threshold: Annotated[
        float | None, typer.Option(metavar="P", help="The probability from which a scan is called positive.")
    ] = None,
    tta: Tta = 1,
    tolerance: Annotated[float, typer.Option(metavar="MM", help="How far a surface may be off, for surface Dice.")] = 2,
    classes: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="For a folder of masks, the name of each value from 0 on.")
    ] = None,
    image_column: ImageColumn = None,
    label_column: LabelColumn = None,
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
    flags = dict(locals())
    from monai_ext.io.tables.predictions import CASES, TABLE
    from monai_ext.models.folder import is_folder_of_masks, is_segmenter

    if is_segmenter(model) or is_folder_of_masks(model):
        from monai_ext import segmentation

        flags = without(flags, "segmentation", tta=1, positive_class=None, threshold=None) | {
            "classes": classes and classes.split(",")
        }
        done, table = segmentation.evaluate(**flags, progress=True), out / CASES
    else:
        flags = without(flags, "classification", tolerance=2, classes=None)
        done, table = classification.evaluate(**flags, progress=True), out / TABLE
    leave_the_rest_to_rank_0()
    print(_headline(done.metrics))
    say_sensitivity(done.metrics)
    if gaps := done.metrics.get("missed", 0) + done.metrics.get("spurious", 0):
        print(f"HD95 counts a scan's diagonal {gaps} time(s), where a class is in only one of its two masks.")
    if done.metrics["split"] != "test" and not any((done.metrics["overlap"] or {}).values()):
        print("If the model was trained on any of them, these figures are too high.")
    print(f"Wrote {out / 'report.html'}, {out / 'metrics.json'} and {table}.")
    say_how_it_ran(done, table)
    finish(done.failures)


def _headline(metrics: Mapping[str, Any]) -> str:
    """One line with all that a reader must know before quoting the scores."""
    count, failed, split, folder = metrics["count"], metrics["failed"], metrics["split"], metrics.get("folder")
    which = {None: "; the data has no splits", "all": " of all splits"}.get(split, f" of the {split} split")
    if folder:
        which = f" of {folder}" + "; imagesTs has no labelsTs" * (split == "train")
    sentences = [f"{scores(metrics)} on {count}{f' of {count + failed}' * bool(failed)} scans{which}."]
    if unusable := metrics.get("unusable"):
        sentences.append(f"{unusable} of {count} predictions are missing or unusable, and count as empty.")
    if (overlap := metrics["overlap"] or {}).get("scans"):
        sentences.append(f"The model learned from {overlap['scans']} of them, so the figures are too high.")
    elif overlap.get("patients"):
        sentences.append(f"The model learned from {overlap['patients']} of their patients, so they may be too high.")
    return " ".join(sentences)
