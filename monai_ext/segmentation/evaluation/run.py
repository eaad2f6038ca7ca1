"""`evaluate`, from its arguments to its files."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from monai_ext import distributed
from monai_ext.checks import check_outside
from monai_ext.cohort.masked import masked_samples
from monai_ext.cohort.samples import Sample, named_apart
from monai_ext.cohort.sources import described, split_scored, warn_if_none_exists
from monai_ext.errors import InputError
from monai_ext.io.locks import folder_lock
from monai_ext.io.tables.predictions import CASES
from monai_ext.jobs.leaks import screen
from monai_ext.jobs.outcome import Outcome
from monai_ext.jobs.reports import METRICS, REPORT, relative_to, subject_of
from monai_ext.jobs.resume import Job, open_job
from monai_ext.jobs.runner import run_job
from monai_ext.jobs.task import Entry
from monai_ext.models.backends.choice import check_backend
from monai_ext.models.config import read_config
from monai_ext.models.folder import is_folder_of_masks, open_model
from monai_ext.models.hardware import Hardware
from monai_ext.models.model import ScanModel
from monai_ext.segmentation.evaluation.classes import check_classes_occur, classes_in_truth
from monai_ext.segmentation.evaluation.other_tools import with_masks_from
from monai_ext.segmentation.evaluation.report import write_report
from monai_ext.segmentation.evaluation.summary import summary_of
from monai_ext.segmentation.evaluation.task import Scoring
from monai_ext.segmentation.mask_files import mask_paths
from monai_ext.segmentation.task import Segmenting

_FORMAT = 1


def evaluate(
    model: str | PathLike[str],
    data: str | PathLike[str],
    out: str | PathLike[str],
    *,
    tolerance: float = 2.0,
    classes: Sequence[str] | None = None,
    image_column: str | Sequence[str] | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
    split_column: str | None = None,
    split: str | None = None,
    scans: str | PathLike[str] | None = None,
    device: str = "auto",
    precision: str = "fp32",
    backend: str = "auto",
    trust: bool = False,
    overwrite: bool = False,
    progress: bool = False,
) -> Outcome:
    """Give the Dice, HD95 and surface Dice of each class, on the test split or on every scan of data with no splits.

    It writes ``cases.csv``, ``metrics.json``, ``report.html`` and a model's ``masks``. It resumes and shards as
    `predict` does, and the arguments that are not listed here are those of `predict`.

    Args:
        model: a model folder, or a folder of masks that are named after their scans.
        data: a table with ``image`` and ``label``, or a Decathlon or nnU-Net folder.
        out: the folder to write to.
        tolerance: how many millimetres a surface may be off, for surface Dice.
        classes: for a folder of masks, the name of each value from 0 on. By default those of the data or its masks.
        label_column: the header of the table's column of true masks, if not ``label``.
        group_column: the header of its column of patients, or ``none``. By default one that looks like it.
        split_column: the header of its column of splits, or ``none``. By default one that looks like it.
        split: of a table, ``train``, ``val``, ``test`` or ``all``. By default the test split, if it has splits.

    Returns:
        An ``Outcome`` whose ``metrics`` are those of ``metrics.json``. Its ``failures`` name the scans that are in no
        metric, since they or their true masks cannot be read, and those whose prediction is missing or unusable, and
        so counts as empty.

    Raises:
        InputError: the model, the data or an argument is wrong, or ``out`` holds anything but this evaluation.

    Example:
        >>> done = evaluate("segmenter", "masks.csv", "results")
        >>> list(done.metrics["per_class"])
        ['core', 'spot']
    """
    folder, source, hardware = Path(out), Path(model), Hardware.choose(device, precision)
    if not 0 <= tolerance < math.inf:
        raise InputError(f"tolerance must be a length in mm, not {tolerance}")
    check_backend(backend, hardware)
    distributed.join(hardware.device)
    with distributed.held_by_first(folder_lock(folder)):
        opened = None
        if not is_folder_of_masks(source):
            if classes:
                raise InputError(f"{model} names its own classes; --classes is for a folder of masks")
            opened = open_model(model, trust=trust, hardware=hardware, segments=True)
        layout = {"label_column": label_column, "group_column": group_column, "split_column": split_column}
        columns = opened.columns(image_column) if opened else image_column
        samples, named, images = masked_samples(data, image_column=columns, scans=scans, split=split, **layout)
        split, samples = samples[0].split if images else split_scored(samples, split, data), named_apart(samples)
        warn_if_none_exists(samples)
        subject, segmenting = subject_of(folder, data, split, label_column), None
        if opened:
            names = dict(enumerate(opened.classes))
            _check_order(names, named or {}, data)
            segmenting = Segmenting(opened, mask_paths(folder / "masks", samples), precision=precision, backend=backend)
        else:
            check_outside(folder, [source], "its files")
            samples, subject["the masks"] = with_masks_from(source, samples), relative_to(folder, source)
            given = classes and dict(enumerate(read_config({"classes": list(classes)}).classes or ()))
            names = given or named or distributed.on_first(lambda: classes_in_truth(samples))
        distributed.on_first(lambda: _check_masks(samples, names))
        task = Scoring(names, float(tolerance), segmenting)
        job = open_job(task, samples, folder / CASES, overwrite=overwrite, summary=(METRICS, REPORT), subject=subject)
        done, entries = run_job(job, progress=progress)
        done = replace(done, out=folder, backend=segmenting.pool.backends() if segmenting else "")
        facts = {"Model": model, "Fingerprint": opened.digest[:16]} if opened else {"Masks": model}
        facts["Data"] = f"{data}, {images or described(split)}"
        about = {"tolerance": float(tolerance), "split": split, "folder": images}
        return distributed.on_first(lambda: _summarise(job, opened, done, entries, names, about, facts))


def _check_masks(samples: Sequence[Sample], classes: Mapping[int, str]) -> None:
    check_classes_occur((sample.masks[0] for sample in samples), classes, "true")
    check_classes_occur((path for sample in samples for path in sample.masks[1:]), classes, "predicted")


def _check_order(own: Mapping[int, str], named: Mapping[int, str], data: object) -> None:
    values = {name.casefold(): value for value, name in named.items()}
    for value, name in own.items():
        if (other := values.get(name.casefold(), value)) != value:
            raise InputError(f"the class {name!r} is {value} in the model and {other} in {data}")


def _summarise(
    job: Job,
    model: ScanModel | None,
    done: Outcome,
    entries: Sequence[Entry],
    classes: Mapping[int, str],
    about: Mapping[str, Any],
    facts: Mapping[str, Any],
) -> Outcome:
    screened = screen(entries, model)
    scored, names = screened.scored, [name for value, name in classes.items() if value]
    metrics = {
        "format": _FORMAT,
        "task": "segmentation",
        **summary_of([entry.result.values for entry in scored], [entry.sample.unit() for entry in scored], names),
        "unusable": sum(bool(entry.result.error) for entry in scored),
        **screened.figures,
        **about,
    }
    done = replace(done, metrics=metrics, count=len(scored))
    write_report(job, done, screened, classes, facts)
    for line in screened.lines:
        warnings.warn(line, stacklevel=2)
    return done
