"""`demo`, from its arguments to its files."""

import csv
from os import PathLike
from pathlib import Path

from monai_ext.classification.demonstration.brain_crops import write_crops
from monai_ext.io.images.mni152 import CREDIT, template_path
from monai_ext.io.tables.predictions import TABLE
from monai_ext.jobs.demo_folder import demo_folder
from monai_ext.jobs.outcome import Outcome
from monai_ext.jobs.prediction import predict
from monai_ext.training.run import train

_NOTE = f"""\
Written by `monai-ext demo`.

The crops come from one brain template and are labelled by the coordinates they were cut at. Those for training and
validation are from the left hemisphere and those for testing from the right, so no test voxel was trained on. But the
template is symmetric, so the test crops are close to mirror images of training crops. One brain shows the workflow,
not clinical accuracy.

{CREDIT}"""

_OUTPUTS = ("crops", "model", "model.run", TABLE, "predictions.details.csv", f".{TABLE}.job")

_CONFIG = {
    "augmentation": [
        {"_target_": "RandFlipd", "keys": "image", "prob": 0.5, "spatial_axis": 0},
        {
            "_target_": "RandAffined",
            "keys": "image",
            "prob": 0.9,
            "rotate_range": [0.2, 0.2, 0.2],
            "scale_range": [0.1, 0.1, 0.1],
            "translate_range": [2, 2, 2],
            "padding_mode": "border",
        },
    ],
    "training": {"epochs": 12, "batch_size": 12},
}


def demo(out: str | PathLike[str], *, overwrite: bool = False, progress: bool = False) -> Outcome:
    """Train on crops of five structures in the MNI152 template's left hemisphere, and classify crops of its right.

    It leaves ``crops``, ``model``, ``model.run`` with TensorBoard's logs, and ``predictions.csv``. It works offline,
    with the template that comes with nilearn. One brain shows the workflow, not clinical accuracy.

    Args:
        out: a new or empty folder, or that of an earlier demo. If that demo's files have been changed, they are first
            moved to a subfolder.
        overwrite: write into any folder, replacing files of those names.
        progress: show progress on standard error.

    Returns:
        An `Outcome` whose ``metrics`` hold the ``accuracy`` on the held-out crops.

    Raises:
        InputError: nilearn is not installed, or ``out`` holds something else.

    Example:
        >>> demo("demo-output").count  # doctest: +SKIP
        40
    """
    folder, template = Path(out), template_path()
    with demo_folder(folder, _NOTE, _OUTPUTS, overwrite=overwrite):
        write_crops(template, folder / "crops")
        train(folder / "crops", folder / "model", config=_CONFIG, overwrite=True, progress=progress)
        done = predict(folder / "model", folder / "crops" / "test", folder / TABLE, overwrite=True, progress=progress)
        with done.out.open(encoding="utf-8", newline="") as file:
            right = [row["prediction"] == Path(row["image"]).parent.name for row in csv.DictReader(file)]
    metrics = {"accuracy": sum(right) / len(right)}
    lines = [
        f"Accuracy {metrics['accuracy']:.3f} on {done.count} crops from the hemisphere it did not train on.",
        "The template is symmetric, and one brain shows the workflow, not clinical accuracy.",
        f"Wrote {folder / 'crops'}, {folder / 'model'} and {folder / TABLE}.",
    ]
    return Outcome(out=folder, count=done.count, failures=done.failures, metrics=metrics, summary="\n".join(lines))
