"""`demo --task segmentation`, from its arguments to its files."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

from monai_ext.io.images.mni152 import CREDIT
from monai_ext.jobs.demo_folder import demo_folder
from monai_ext.jobs.evaluation import evaluate
from monai_ext.jobs.outcome import Outcome
from monai_ext.jobs.reports import REPORT
from monai_ext.segmentation.demonstration.tissue_crops import CLASSES, read_brain, write_crops
from monai_ext.training.run import train

_NOTE = f"""\
Written by `monai-ext demo --task segmentation`.

The crops come from one brain template. Nobody drew their masks: each voxel has the likeliest class by the maps of grey
and white matter that come with the template. The crops for training and validation overlap, and are from the left
hemisphere. Those for testing are from the right, so no test voxel was trained on. But the template is symmetric, so
they are close to mirror images of what was. One brain shows the workflow, not clinical accuracy.

{CREDIT}"""

_OUTPUTS = ("crops", "model", "model.run", "results")
_CONFIG = {"task": "segmentation", "classes": CLASSES}
_MINUTES = 1


def demo(out: str | PathLike[str], *, overwrite: bool = False, progress: bool = False) -> Outcome:
    """Learn grey and white matter from crops of the MNI152 template's left hemisphere, and segment crops of its right.

    It trains for a minute, and leaves ``crops``, ``model``, ``model.run`` with TensorBoard's logs, and ``results`` with
    the masks and a report. It works offline, with the template that comes with nilearn. One brain shows the workflow,
    not clinical accuracy.

    Args:
        out: a new or empty folder, or that of an earlier segmentation demo. If that demo's files have been changed,
            they are first moved to a subfolder.
        overwrite: write into any folder, replacing files of those names.
        progress: show progress on standard error.

    Returns:
        An `Outcome` whose ``metrics`` are those of `evaluate` on the held-out crops.

    Raises:
        InputError: nilearn is not installed, or ``out`` holds something else.

    Example:
        >>> demo("demo-masks").count  # doctest: +SKIP
        12
    """
    folder, brain = Path(out), read_brain()
    table, model, results = folder / "crops" / "crops.csv", folder / "model", folder / "results"
    with demo_folder(folder, _NOTE, _OUTPUTS, overwrite=overwrite):
        write_crops(brain, table)
        train(table, model, config=_CONFIG, minutes=_MINUTES, overwrite=True, progress=progress)
        done = evaluate(model, table, results, overwrite=True, progress=progress)
    lines = [
        f"Dice {done.metrics['dice']:.3f} on {done.count} crops from the hemisphere it did not train on.",
        "The template is symmetric, and one brain shows the workflow, not clinical accuracy.",
        f"Wrote {table.parent}, {model} and {results / 'masks'}. Open {results / REPORT} to see the masks.",
    ]
    return replace(done, out=folder, summary="\n".join(lines))
