"""`predict`, from its arguments to its files."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from monai_ext.checks import check_outside
from monai_ext.cohort.layout import Layout
from monai_ext.cohort.samples import named_apart
from monai_ext.cohort.sources import unlabelled_samples
from monai_ext.jobs.opening import opened
from monai_ext.jobs.outcome import Outcome
from monai_ext.jobs.resume import open_job
from monai_ext.jobs.runner import closing_lines, run_job
from monai_ext.tasks.task import Options, task_in
from monai_ext.wording import counted


def predict(
    model: str | PathLike[str],
    inputs: str | PathLike[str] | Iterable[str | PathLike[str]],
    out: str | PathLike[str],
    *,
    format: str = "nifti",
    image_column: str | Sequence[str] | None = None,
    roi_column: str | None = None,
    roi_class: str | Sequence[str] | None = None,
    feature_column: str | Sequence[str] | None = None,
    scans: str | PathLike[str] | None = None,
    explain: str | PathLike[str] | None = None,
    tta: int | None = None,
    folds: int | None = None,
    skip_air: bool = False,
    device: str = "auto",
    precision: str = "fp32",
    backend: str = "auto",
    trust: bool = False,
    overwrite: bool = False,
    progress: bool = False,
) -> Outcome:
    """Run a model over scans, and write each one's row as soon as it is done. A scan that fails gets the cause.

    A segmenter also writes each scan's mask, on that scan's own grid, and leaves alone a mask that you have edited.
    The same call resumes a job that did not finish. Under ``torchrun`` every process makes it, and takes a shard.

    Args:
        model: a model folder from `train` or `pack`.
        inputs: scans, folders to search, tables with an ``image`` column or MedMNIST files. A model that
            knows its modalities passes over a folder's other DICOM series.
        out: the CSV file, or for a segmenter the folder for the masks and ``volumes.csv``.
        format: of a segmenter's masks: ``nifti``; ``nrrd`` for 3D Slicer; or for DICOM scans ``seg`` or ``rtstruct``.
        image_column: the header of the tables' column of scans, if not ``image``. Several are channels.
        roi_column: for a model with a region of interest, the header of the column of masks, if not the model's own.
            In a segmenter's ``volumes.csv`` it is ``mask``.
        roi_class: the names or values in those masks that make up the region, if not the model's own.
        feature_column: for a model with clinical variables, the header of each, if not the model's own.
        scans: the folder in which a table's paths or IDs are looked up, if not the table's own.
        explain: unless the model segments, a folder for each scan's Grad-CAM map and its picture.
        tta: average this many passes: the scan itself, and seeded augmentations of it, or for masks mirrors and shifts.
            By default the config's ``tta``, or 1.
        folds: of a segmenter that has a network for each fold, run only the first so many.
        skip_air: take a segmenter's windows that hold only air for background, without running the network on them.
        device: ``cpu``, ``cuda``, one such as ``cuda:1``, or ``auto`` for CUDA where there is any.
        precision: ``fp32``, or ``bf16`` where the hardware has it.
        backend: ``torch``, ``openvino``, or ``auto`` for OpenVINO where it is installed and would save time.
        trust: let the model's config import code and write files.
        overwrite: start anew. A file that is not as an earlier job left it is kept under another name.
        progress: show a progress bar on standard error.

    Returns:
        An `Outcome` with the number of scans that have a result, and a line for each that failed or is in doubt.

    Raises:
        InputError: the model, an input or an argument is wrong, or ``out`` holds what this job did not write.

    Example:
        >>> done = predict("model", ["scans"], "predictions.csv")
        >>> done.out.read_text().splitlines()[0]
        'image,prediction,p_control,p_patient,error,warning'
        >>> done = predict("segmenter", ["head.nii.gz"], "masks")
        >>> (done.out / "volumes.csv").read_text().splitlines()[0]
        'image,mask,ml_core,ml_spot,error,warning'
    """
    options = Options(precision, backend, explain=explain, folds=folds, skip_air=skip_air, format=format)
    task = task_in(Path(model), options, tta)
    inputs, out = [inputs] if isinstance(inputs, str | PathLike) else list(inputs), Path(out)
    table = out / task.predictor.table
    with opened(task, Path(model), out, table, device, trust) as pool:
        assert pool is not None
        more: dict[str, Any] = {"roi_column": roi_column, "roi_class": roi_class, "feature_column": feature_column}
        layout = task.layout(Layout(pool.model.columns(image_column), scans=scans, **more))._replace(label_column=None)
        samples = named_apart(unlabelled_samples(inputs, layout, pool.model.channels))
        predictor = task.predictor(task, pool, samples, out)
        for what, folder in predictor.folders.items():
            check_outside(folder, inputs, what)
        done, rows = run_job(open_job(predictor, samples, table, overwrite=overwrite), progress=progress)
    backends = pool.backends()
    lines = [f"{predictor.verbs[1]} {done.count} of {counted(len(rows), 'scan')}. Wrote {table}."]
    lines += [f"The {what} are in {folder}." for what, folder in predictor.folders.items()]
    return replace(done, out=out, backend=backends, summary="\n".join(lines + closing_lines(table, backends)))
