"""`evaluate`, from its arguments to its files."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from monai_ext import distributed
from monai_ext.checks import at_least
from monai_ext.classification.evaluation.report import LABELLED, write_report
from monai_ext.classification.evaluation.scores import figures_of
from monai_ext.classification.scoring import Scores, warn_of_default_tta
from monai_ext.classification.task import Classifying
from monai_ext.cohort.labels import class_numbers
from monai_ext.cohort.samples import Sample, named_apart
from monai_ext.cohort.sources import described, labelled_samples, split_scored, splits_named, warn_if_none_exists
from monai_ext.io.locks import file_lock, folder_lock
from monai_ext.io.tables.predictions import TABLE
from monai_ext.jobs.leaks import screen
from monai_ext.jobs.outcome import Outcome
from monai_ext.jobs.reports import METRICS, REPORT, subject_of
from monai_ext.jobs.resume import Job, open_job
from monai_ext.jobs.runner import run_job
from monai_ext.jobs.task import Entry
from monai_ext.models.backends.choice import check_backend
from monai_ext.models.decision import Decision
from monai_ext.models.folder import open_model
from monai_ext.models.hardware import Hardware
from monai_ext.models.pool import Pool

_FORMAT = 1


def evaluate(
    model: str | PathLike[str],
    data: str | PathLike[str],
    out: str | PathLike[str],
    *,
    image_column: str | Sequence[str] | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
    split_column: str | None = None,
    split: str | None = None,
    positive_class: str | None = None,
    threshold: float | None = None,
    scans: str | PathLike[str] | None = None,
    tta: int = 1,
    device: str = "auto",
    precision: str = "fp32",
    backend: str = "auto",
    trust: bool = False,
    overwrite: bool = False,
    progress: bool = False,
) -> Outcome:
    """Score the test split, or every scan of data that has no splits.

    It writes ``metrics.json``, ``report.html``, ``predictions.csv`` and ``predictions.labelled.csv``, and warns if the
    model learned from any of the scans or patients. It resumes and shards as `predict` does.

    Args:
        model: a model folder from `train` or `pack`.
        data: a table with ``image`` and ``label``, a folder for each class, or a MedMNIST file.
        out: the folder to write to.
        image_column: the header of the table's column of scans, if not ``image``. Several are channels.
        label_column: the header of its column of labels, if not ``label``.
        group_column: the header of its column of patients, or ``none``. By default one that looks like it.
        split_column: the header of its column of splits, or ``none``. By default one that looks like it.
        split: ``train``, ``val``, ``test`` or ``all``. By default the test split, if the data has splits.
        positive_class: of two classes, the one that sensitivity is for. By default the model's, or else the second.
        threshold: the probability from which a scan is called positive. By default the model's, if it has one.
        scans: the folder in which a table's paths or IDs are looked up, if not the table's own.
        tta: average this many passes: the scan itself, and seeded augmentations of it.
        device: ``cpu``, ``cuda``, one such as ``cuda:1``, or ``auto`` for CUDA where there is any.
        precision: ``fp32``, or ``bf16`` where the hardware has it.
        backend: ``torch``, ``openvino``, or ``auto`` for OpenVINO where it is installed and would save time.
        trust: let the model's config import code and write files.
        overwrite: start anew. A file that is not as an earlier job left it is kept under another name.
        progress: show a progress bar on standard error.

    Returns:
        An `Outcome` whose ``metrics`` are those of ``metrics.json``. A scan that fails is in its ``failures`` and in no
        metric.

    Raises:
        InputError: the model, the data or an argument is wrong, a label is none of the model's classes, or ``out``
            holds another evaluation, or files of those names that this job did not write.

    Example:
        >>> done = evaluate("model", "labels.csv", "results", positive_class="patient")
        >>> done.metrics["classes"], done.metrics["split"]
        (['control', 'patient'], 'test')
        >>> low, high = done.metrics["intervals"]["auc"]
        >>> (done.out / "report.html").is_file()
        True
    """
    folder, hardware, tta = Path(out), Hardware.choose(device, precision), at_least("tta", tta, 1)
    check_backend(backend, hardware)
    distributed.join(hardware.device)
    with distributed.held_by_first(folder_lock(folder)), distributed.held_by_first(file_lock(folder / TABLE)):
        opened = open_model(model, trust=trust, hardware=hardware)
        opened.decision = Decision.overridden(opened.config, positive_class, threshold)
        layout = {"label_column": label_column, "group_column": group_column, "split_column": split_column}
        samples = labelled_samples(
            data, splits_named(split), image_column=opened.columns(image_column), scans=scans, **layout
        )
        split, samples = split_scored(samples, split, data), named_apart(samples)
        warn_if_none_exists(samples)
        numbers = class_numbers(
            samples, opened.classes, were_names=bool(opened.distribution and opened.distribution.labels_were_names)
        )
        task = Classifying(opened, precision=precision, backend=backend, tta=tta, identifies=True)
        summary, subject = (METRICS, REPORT, LABELLED), subject_of(folder, data, split, label_column)
        job = open_job(task, samples, folder / TABLE, overwrite=overwrite, summary=summary, subject=subject)
        if distributed.rank() == 0:
            warn_of_default_tta(opened, tta)
        done, entries = run_job(job, progress=progress)
        done = replace(done, out=folder, backend=task.pool.backends())
        facts = {"Model": model, "Fingerprint": opened.digest[:16], "Data": f"{data}, {described(split)}"}
        facts |= {"Passes averaged": str(tta)} if tta > 1 else {}
        return distributed.on_first(lambda: _summarise(job, task.pool, entries, numbers, done, tta, split, facts))


def _summarise(
    job: Job,
    pool: Pool,
    entries: Sequence[Entry],
    numbers: Mapping[Sample, int],
    done: Outcome,
    tta: int,
    split: str | None,
    facts: Mapping[str, Any],
) -> Outcome:
    decision, screened = pool.model.decision, screen(entries, pool.model)
    scored = [(sample, Scores(**result.values)) for sample, _, result in screened.scored]
    labels = np.array([numbers[sample] for sample, _ in scored], dtype=int)
    probabilities = np.reshape([scores.probabilities for _, scores in scored], (-1, len(decision.classes)))
    metrics = {
        "format": _FORMAT,
        **figures_of([sample for sample, _ in scored], labels, probabilities, decision),
        **screened.figures,
        "model": pool.model.digest,
        "split": split,
        "tta": tta,
        "spread": float(np.mean([scores.spread for _, scores in scored])) if tta > 1 and scored else None,
    }
    done = replace(done, metrics=metrics, count=len(scored))
    write_report(job, pool, scored, labels, probabilities, screened, done, facts)
    for line in (*screened.lines, *([decision.guess()] if decision.is_guessed else [])):
        warnings.warn(line, stacklevel=2)
    return done
