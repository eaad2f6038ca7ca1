"""A model over scans, into a predictions table."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from monai_ext import distributed
from monai_ext.checks import at_least, check_not_file, check_outside
from monai_ext.classification.explain.gradcam import check_traceable
from monai_ext.classification.scoring import warn_of_default_tta
from monai_ext.classification.task import Classifying
from monai_ext.io.locks import file_lock
from monai_ext.jobs.inputs import scans_for
from monai_ext.jobs.outcome import Outcome
from monai_ext.jobs.resume import open_job
from monai_ext.jobs.runner import run_job
from monai_ext.models.backends.choice import check_backend
from monai_ext.models.folder import open_model
from monai_ext.models.hardware import Hardware


def predict(
    model: str | PathLike[str],
    inputs: str | PathLike[str] | Iterable[str | PathLike[str]],
    out: str | PathLike[str],
    *,
    image_column: str | Sequence[str] | None = None,
    scans: str | PathLike[str] | None = None,
    explain: str | PathLike[str] | None = None,
    tta: int = 1,
    device: str = "auto",
    precision: str = "fp32",
    backend: str = "auto",
    trust: bool = False,
    overwrite: bool = False,
    progress: bool = False,
) -> Outcome:
    """Classify scans and write a row for each as soon as it is done. A scan that fails gets a row with the cause.

    The same call resumes a job that did not finish. Under ``torchrun`` every process makes it, and takes a shard.

    Args:
        model: a model folder from `train` or `pack`.
        inputs: scans, folders to search, tables with an ``image`` column or MedMNIST files.
        out: the CSV file.
        image_column: the header of the tables' column of scans, if not ``image``. Several are channels.
        scans: the folder in which a table's paths or IDs are looked up, if not the table's own.
        explain: a folder for each scan's Grad-CAM map and its picture.
        tta: average this many passes: the scan itself, and seeded augmentations of it.
        device: ``cpu``, ``cuda``, one such as ``cuda:1``, or ``auto`` for CUDA where there is any.
        precision: ``fp32``, or ``bf16`` where the hardware has it.
        backend: ``torch``, ``openvino``, or ``auto`` for OpenVINO where it is installed and would save time.
        trust: let the model's config import code and write files.
        overwrite: start anew. A file that is not as an earlier job left it is kept under another name.
        progress: show a progress bar on standard error.

    Returns:
        An `Outcome` with the number of scans that have a result, and a line for each that failed or is in doubt.

    Raises:
        InputError: the model, an input or an argument is wrong, or ``out`` is not a table that this job can resume.

    Example:
        >>> done = predict("model", ["scans"], "predictions.csv")
        >>> done.out.read_text().splitlines()[0]
        'image,prediction,p_control,p_patient,error,warning'
        >>> done.failures
        ()
    """
    hardware, tta = Hardware.choose(device, precision), at_least("tta", tta, 1)
    check_backend(backend, hardware)
    distributed.join(hardware.device)
    inputs = [inputs] if isinstance(inputs, str | PathLike) else list(inputs)
    maps = None if explain is None else Path(explain)
    if maps:
        check_not_file(maps, " for --explain")
        check_outside(maps, inputs, "maps")
    with distributed.held_by_first(file_lock(Path(out))):
        opened = open_model(model, trust=trust, hardware=hardware)
        samples = scans_for(opened, inputs, image_column, scans)
        if maps:
            check_traceable(opened.preprocessing)
        distributed.check_alike("model or settings", maps)
        task = Classifying(opened, precision=precision, backend=backend, tta=tta, maps=maps)
        job = open_job(task, samples, Path(out), overwrite=overwrite)
        if distributed.rank() == 0:
            warn_of_default_tta(opened, tta)
        done, _ = run_job(job, progress=progress)
    return replace(done, backend=task.pool.backends())
