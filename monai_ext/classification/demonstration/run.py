"""`demo`, from its arguments to its files."""

import csv
import itertools
import warnings
from os import PathLike
from pathlib import Path

from monai_ext.classification.demonstration.brain_crops import template_path, write_crops
from monai_ext.io.identity import Outputs, content_of
from monai_ext.io.locks import folder_lock
from monai_ext.io.tables.predictions import TABLE
from monai_ext.jobs.outcome import Outcome
from monai_ext.jobs.prediction import predict
from monai_ext.models.folder import check_free
from monai_ext.training.run import train

_NOTE = """\
Written by `monai-ext demo`.

The crops come from one brain template and are labelled by the coordinates they were cut at. Those for training and
validation are from the left hemisphere and those for testing from the right, so no test voxel was trained on. But the
template is symmetric, so the test crops are close to mirror images of training crops. One brain shows the workflow,
not clinical accuracy.

Template: ICBM 2009a Nonlinear Symmetric (Fonov et al. 2009 and 2011; Collins et al. 1999), from the Montreal
Neurological Institute at McGill University, as distributed with nilearn.
"""

_OUTPUTS = ("crops", "model", "model.run", TABLE, "predictions.details.csv", f".{TABLE}.job")
_WRITTEN = ".written"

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
    note = folder / "DEMO.txt"
    ours = note.is_file() and note.read_bytes().startswith(_NOTE.splitlines()[0].encode())
    with folder_lock(folder):
        check_free(folder, overwrite=overwrite or ours)
        if not overwrite:
            _move_aside_if_changed(folder)
        if not ours:
            note.write_text(_NOTE, encoding="utf-8")

        write_crops(template, folder / "crops")
        train(folder / "crops", folder / "model", config=_CONFIG, overwrite=True, progress=progress)
        done = predict(folder / "model", folder / "crops" / "test", folder / TABLE, overwrite=True, progress=progress)
        Outputs(folder / _WRITTEN, folder).claim({file: content_of(file) for file in _files(folder)})
        with done.out.open(encoding="utf-8", newline="") as file:
            right = [row["prediction"] == Path(row["image"]).parent.name for row in csv.DictReader(file)]
    return Outcome(out=folder, count=done.count, failures=done.failures, metrics={"accuracy": sum(right) / len(right)})


def _files(folder: Path) -> list[Path]:
    return [file for name in _OUTPUTS for file in (folder / name, *(folder / name).rglob("*")) if file.is_file()]


def _move_aside_if_changed(folder: Path) -> None:
    if not any(map(Outputs(folder / _WRITTEN, folder).is_changed, _files(folder))):
        return
    aside = next(path for number in itertools.count(1) if not (path := folder / f"earlier_{number}").exists())
    aside.mkdir()
    for path in filter(Path.exists, (folder / name for name in _OUTPUTS)):
        path.rename(aside / path.name)
    warnings.warn(f"the earlier demo's files may have been changed, so they are kept in {aside}", stacklevel=3)
