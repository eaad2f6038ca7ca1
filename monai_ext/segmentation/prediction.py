"""A model over scans, into a folder of masks."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from monai_ext import distributed
from monai_ext.checks import check_outside
from monai_ext.io.locks import folder_lock
from monai_ext.io.tables.predictions import VOLUMES
from monai_ext.jobs.inputs import scans_for
from monai_ext.jobs.outcome import Outcome
from monai_ext.jobs.resume import open_job
from monai_ext.jobs.runner import run_job
from monai_ext.models.backends.choice import check_backend
from monai_ext.models.folder import open_model
from monai_ext.models.hardware import Hardware
from monai_ext.segmentation.mask_files import mask_paths
from monai_ext.segmentation.task import Segmenting


def predict(
    model: str | PathLike[str],
    inputs: str | PathLike[str] | Iterable[str | PathLike[str]],
    out: str | PathLike[str],
    *,
    image_column: str | Sequence[str] | None = None,
    scans: str | PathLike[str] | None = None,
    device: str = "auto",
    precision: str = "fp32",
    backend: str = "auto",
    trust: bool = False,
    overwrite: bool = False,
    progress: bool = False,
) -> Outcome:
    """Write a mask for each scan, on that scan's own grid, and ``volumes.csv`` with its volumes or why it failed.

    The same call resumes a job that did not finish, and leaves alone a mask that you have edited. Under ``torchrun``
    every process makes it, and takes a shard.

    Args:
        model: a model folder from `pack` or `pack_bundle`.
        inputs: scans, folders to search, or tables with an ``image`` column.
        out: the folder to write to.
        image_column: the header of the tables' column of scans, if not ``image``. Several are channels.
        scans: the folder in which a table's paths or IDs are looked up, if not the table's own.
        device: ``cpu``, ``cuda``, one such as ``cuda:1``, or ``auto`` for CUDA where there is any.
        precision: ``fp32``, or ``bf16`` where the hardware has it.
        backend: ``torch``, ``openvino``, or ``auto`` for OpenVINO where it is installed and would save time.
        trust: let the model's config import code and write files.
        overwrite: start anew. A file that is not as an earlier job left it is kept under another name.
        progress: show a progress bar on standard error.

    Returns:
        An ``Outcome`` with the number of masks, and a line for each scan that failed or is in doubt.

    Raises:
        InputError: the model, an input or an argument is wrong, or ``out`` holds files that this job did not write.

    Example:
        >>> done = predict("segmenter", ["head.nii.gz"], "masks")
        >>> (done.out / "volumes.csv").read_text().splitlines()[0]
        'image,mask,ml_core,ml_spot,error,warning'
        >>> (done.out / "head.nii.gz").is_file()
        True
    """
    folder, hardware = Path(out), Hardware.choose(device, precision)
    check_backend(backend, hardware)
    distributed.join(hardware.device)
    inputs = [inputs] if isinstance(inputs, str | PathLike) else list(inputs)
    check_outside(folder, inputs, "masks")
    with distributed.held_by_first(folder_lock(folder)):
        opened = open_model(model, trust=trust, hardware=hardware, segments=True)
        samples = scans_for(opened, inputs, image_column, scans)
        task = Segmenting(opened, mask_paths(folder, samples), precision=precision, backend=backend)
        done, _ = run_job(open_job(task, samples, folder / VOLUMES, overwrite=overwrite), progress=progress)
    return replace(done, out=folder, backend=task.pool.backends())
