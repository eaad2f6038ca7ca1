"""From the data to preprocessed training and validation scans that have nothing in common."""

import shutil
import uuid
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from rich.progress import Progress

from monai_ext import distributed, registry
from monai_ext.cohort.layout import Layout
from monai_ext.cohort.samples import Sample
from monai_ext.cohort.splits import check_no_conflicts, linked_units
from monai_ext.errors import InputError
from monai_ext.io.tables.delimited import NoHeaderError
from monai_ext.models.model import offline
from monai_ext.models.pipeline import Pipeline
from monai_ext.models.variables import fitted_features, variables_of
from monai_ext.tasks.training import Training
from monai_ext.training import resuming
from monai_ext.training.fine_tuning import Start
from monai_ext.training.prepared import PreparedScans
from monai_ext.training.seeds import seeded


def listed_samples(
    training: Training, data: str | PathLike[str], val: str | PathLike[str] | None, layout: Layout
) -> list[Sample]:
    """Their splits are None if it is for us to hold some out."""
    samples = training.listed(data, ["train", "val"] if val is None else ["train"], layout)
    if all(sample.split == "val" for sample in samples):
        raise InputError(f"{data} has splits, but no train split")
    if val is None and not training.task.config.training.folds:
        has_val = any(sample.split == "val" for sample in samples)
        return samples if has_val else [replace(sample, split=None) for sample in samples]
    samples = [replace(sample, split="train") for sample in samples]
    if val is None:
        return samples
    try:
        others = training.listed(val, ["val"], layout)
    except NoHeaderError:  # A table that is all for validation needs no column of splits.
        others = training.listed(val, ["val"], layout._replace(split_column=None))
    samples += [replace(sample, split="val") for sample in others]
    check_no_conflicts(samples)
    return samples


def prepare_apart(
    training: Training, samples: list[Sample], start: Start | None, scratch: Path, bars: Progress, is_from_0_1: bool
) -> PreparedScans:
    """Preprocess the scans, with no voxels on both sides of training and validation."""
    task, we_split = training.task, samples[0].split is None
    given, split = _with_start(training, start), training.hold_out

    def prepare(samples: list[Sample]) -> PreparedScans:
        targets = dict(zip(samples, training.targets(samples), strict=True))
        own = [sample for sample in samples if sample.split == "train"]
        task.update(features=given.features and fitted_features(given.features, own))
        for sample in samples:  # A wrong cell is found before any scan is read.
            variables_of(task.config.features or (), sample, [])
        task.update(**training.input_sections(given, own))
        shutil.rmtree(scratch, ignore_errors=True)
        return PreparedScans(training, targets, scratch / distributed.on_first(lambda: uuid.uuid4().hex), bars)

    if we_split:
        samples = split(samples, units=resuming.units_of_0_1(samples) if is_from_0_1 else None)
    scans = prepare(samples)
    if we_split and not is_from_0_1 and scans.leaks():
        # Copies show only once the scans are read. All is done again, since the training scans choose preprocessing.
        found = {scan.sample: scan.fingerprints for scan in (*scans.train, *scans.val)}
        del scans
        scans = prepare(split(samples, units=linked_units(samples, [found.get(sample, ()) for sample in samples])))
    if not is_from_0_1:
        scans.leave_out_leaks()
    scans.check_enough(training, needs_val=not given.training.folds)
    return scans


def _with_start(training: Training, start: Start | None) -> Any:
    """Give the task's config what it lacks of the model that is fine-tuned, and return it."""
    task, training.is_fine_tuning = training.task, start is not None
    task.update(pet_units=task.config.pet_units or (start and start.pet_units()) or "suv")
    if start:
        start.check_columns(task.config.image_columns)
        preprocessing = start.preprocessing() if task.config.preprocessing is None else task.config.preprocessing
        settings = task.config.training
        if "field_of_view" in task.uses and not task.config.field_of_view:
            task.update(field_of_view=start.field_of_view(task.config.roi_column))
        if task.config.network is None and settings.patch_size is None and "training.patch_size" in task.uses:
            task.update(training=settings.model_copy(update={"patch_size": start.patch_size()}))
        task.update(network=task.config.network or start.network(task.outputs), preprocessing=preprocessing)
    with seeded(0):  # Built and dropped, to find a wrong name or argument before the scans are read.
        Pipeline("augmentation", task.config.augmentation or [], trust=True, keys=training.keys)
        registry.build(offline(task.config.network))
    return task.config
