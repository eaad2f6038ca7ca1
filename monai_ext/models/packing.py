"""A model folder from a checkpoint that was trained elsewhere."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from monai.data import MetaTensor

from monai_ext.cohort.loading import ScanError, load_sample
from monai_ext.cohort.samples import Sample
from monai_ext.cohort.trained_on import TrainingScans
from monai_ext.errors import InputError
from monai_ext.io.images.scans import as_scan
from monai_ext.io.locks import folder_lock
from monai_ext.models.config import ConfigSource, check_task, read_config
from monai_ext.models.folder import check_no_model, save_model
from monai_ext.models.model import NEEDED_SECTIONS, ScanModel
from monai_ext.models.out_of_distribution import ScanStatistics, TrainingDistribution
from monai_ext.models.run_folder import RunFolder
from monai_ext.models.training_fingerprints import TrainingFingerprints, fingerprint_of
from monai_ext.models.weights import load_weights, read_checkpoint

_TRIAL_SIZE = (64, 64, 64)


def built(config: ConfigSource, *, segments: bool, trust: bool = True) -> ScanModel:
    sections = read_config(config, required=NEEDED_SECTIONS)
    check_task(sections, segments, "the config")
    return ScanModel(sections, trust=trust)


def write_packed(
    build: Callable[[], ScanModel],
    trial: Callable[[ScanModel, MetaTensor, str], object],
    weights: Path,
    key: str | None,
    folder: Path,
    trained_on: TrainingScans,
    overwrite: bool,
) -> Path:
    """``trial`` takes a named scan through the model, to find now that the network's outputs are not the classes."""
    with folder_lock(folder):
        check_no_model(folder, overwrite=overwrite)
        model = build()
        load_weights(model.network, read_checkpoint(weights), weights, key)
        _try_on_noise(model, trial)
        if trained_on.source is not None:
            columns = model.columns(trained_on.image_column)
            model.distribution = _survey(trained_on._replace(image_column=columns).samples(model.channels))
        if not model.preprocessing.orients:
            _orient(model)
        run = RunFolder(folder)
        run.move_out_of_model()
        run.keep_edited_files()
        save_model(model, folder)
        run.finish(None)
    return folder


def _orient(model: ScanModel) -> None:
    """Start with the axis order that all the training scans have, which changes none of them."""
    if model.distribution and len(orders := model.distribution.orientations) == 1:
        step = {"_target_": "Orientationd", "keys": "image", "axcodes": orders[0]}
        model.config = model.config.model_copy(update={"preprocessing": [step, *(model.config.preprocessing or ())]})
    else:
        warnings.warn(
            "the preprocessing does not orient scans, so the same anatomy stored in another axis order gets other "
            "results; start it with Orientationd and the axcodes of the training scans",
            stacklevel=4,
        )


def _survey(samples: Sequence[Sample]) -> TrainingDistribution:
    statistics, fingerprints = [], []
    for sample in samples:
        try:
            statistics.append(ScanStatistics.of(scan := load_sample(sample, allow_nan=True)))
            fingerprints.append(fingerprint_of(scan))
        except ScanError as error:
            warnings.warn(f"leaving out {error}", stacklevel=4)
    if not statistics:
        raise InputError(f"none of the training scans can be read, such as {samples[0].name}")
    return TrainingDistribution.of(statistics).model_copy(
        update={"learned": [TrainingFingerprints.of(fingerprints, samples)]}
    )


@torch.no_grad()
def _try_on_noise(model: ScanModel, trial: Callable[[ScanModel, MetaTensor, str], object]) -> None:
    noise = np.random.default_rng(0).random((model.channels or 1, *_TRIAL_SIZE), dtype=np.float32)
    name = "a trial scan of noise"
    try:
        trial(model, as_scan(noise, np.eye(4), name), name)
    except ScanError as error:  # Real scans may differ from the noise in just the way that matters.
        warnings.warn(f"could not check the model on {error}", stacklevel=5)
