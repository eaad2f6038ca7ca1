"""From the data to preprocessed training and validation scans that have nothing in common."""

from dataclasses import replace
from os import PathLike
from typing import Any

from rich.progress import Progress

from monai_ext import registry
from monai_ext.classification.training import defaults, resuming
from monai_ext.classification.training.fine_tuning import Start
from monai_ext.classification.training.fitting import seeded
from monai_ext.classification.training.prepared import PreparedScans
from monai_ext.cohort.labels import class_numbers
from monai_ext.cohort.samples import Sample
from monai_ext.cohort.sources import labelled_samples
from monai_ext.cohort.splits import check_no_conflicts, hold_out, linked_units
from monai_ext.errors import InputError
from monai_ext.io.tables.delimited import NoHeaderError
from monai_ext.models.config import ModelConfig, TrainingSettings
from monai_ext.models.decision import Decision
from monai_ext.models.model import channels_of, offline
from monai_ext.models.pipeline import Pipeline


def listed_samples(
    data: str | PathLike[str], val: str | PathLike[str] | None, settings: TrainingSettings, layout: dict[str, Any]
) -> list[Sample]:
    """Their splits are None if it is for us to hold some out."""
    samples = labelled_samples(data, ["train", "val"] if val is None else ["train"], **layout)
    if all(sample.split == "val" for sample in samples):
        raise InputError(f"{data} has splits, but no train split")
    if val is None and not settings.folds:
        has_val = any(sample.split == "val" for sample in samples)
        return samples if has_val else [replace(sample, split=None) for sample in samples]
    samples = [replace(sample, split="train") for sample in samples]
    if val is None:
        return samples
    try:
        others = labelled_samples(val, ["val"], **layout)
    except NoHeaderError:  # A table that is all for validation needs no column of splits.
        others = labelled_samples(val, ["val"], **layout | {"split_column": None})
    samples += [replace(sample, split="val") for sample in others]
    check_no_conflicts(samples)
    return samples


def prepare_apart(
    given: ModelConfig, samples: list[Sample], start: Start | None, bars: Progress, is_from_0_1: bool
) -> tuple[ModelConfig, PreparedScans]:
    """As `_prepare`, with no voxels on both sides of training and validation."""
    assert given.training is not None
    seed, we_split = given.training.seed or 0, samples[0].split is None
    if we_split:
        samples = hold_out(samples, seed, resuming.units_of_0_1(samples) if is_from_0_1 else None)
    config, scans = _prepare(given, samples, start, bars)
    if we_split and not is_from_0_1 and scans.leaks():
        # Copies show only once the scans are read. All is done again, since the training scans choose preprocessing.
        found = {scan.sample: scan.fingerprints for scan in (*scans.train, *scans.val)}
        samples = hold_out(samples, seed, linked_units(samples, [found.get(sample, ()) for sample in samples]))
        del scans
        config, scans = _prepare(given, samples, start, bars)
    if not is_from_0_1:
        scans.leave_out_leaks()
    scans.check_enough(given.classes or (), needs_val=not given.training.folds)
    return config, scans


def _prepare(
    given: ModelConfig, samples: list[Sample], start: Start | None, bars: Progress
) -> tuple[ModelConfig, PreparedScans]:
    """Preprocess the scans. The config comes back with that preprocessing."""
    classes = given.classes or []
    labels = class_numbers(samples, classes)
    Decision.of(given)
    if start:
        start.check_columns(given.image_columns)
        preprocessing = start.preprocessing() if given.preprocessing is None else given.preprocessing
        network = given.network or start.network(len(classes))
        given = given.model_copy(update={"network": network, "preprocessing": preprocessing})
    with seeded(0):  # Built and dropped, to meet a wrong name or argument before the scans are read.
        Pipeline("augmentation", given.augmentation or [], trust=True)
        registry.build(offline(given.network))
    channels = channels_of(given.network) if given.network else None
    preprocessing = given.preprocessing
    if preprocessing is None:
        preprocessing = defaults.default_preprocessing([sample for sample in samples if sample.split == "train"])
    scans = PreparedScans(labels, Pipeline("preprocessing", preprocessing, trust=True), channels, bars)
    return given.model_copy(update={"preprocessing": preprocessing}), scans
