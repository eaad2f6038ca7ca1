"""`pack`: a model folder from a network that was trained elsewhere."""

import warnings
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch

from monai_ext.cohort.layout import Layout
from monai_ext.cohort.loading import ScanError, load_sample
from monai_ext.cohort.samples import Sample
from monai_ext.cohort.trained_on import training_samples
from monai_ext.errors import InputError
from monai_ext.importers.bundles.reading import read_bundle
from monai_ext.importers.imported import Imported
from monai_ext.importers.nnunet.checkpoints import FINAL
from monai_ext.importers.nnunet.reading import read_results
from monai_ext.io.images.scans import as_scan
from monai_ext.io.locks import folder_lock
from monai_ext.models.config import ConfigSource, name_of, read_config
from monai_ext.models.folder import check_no_model, save_model
from monai_ext.models.model import ScanModel
from monai_ext.models.out_of_distribution import ScanStatistics, TrainingDistribution, modalities_of
from monai_ext.models.run_folder import RunFolder
from monai_ext.models.training_fingerprints import TrainingFingerprints, fingerprint_of
from monai_ext.models.weights import load_weights, read_checkpoint
from monai_ext.tasks.task import Task, task_of

_TRIAL_SIZE = (64, 64, 64)


def pack(
    config: ConfigSource,
    weights: str | PathLike[str],
    out: str | PathLike[str],
    *,
    key: str | None = None,
    trained_on: str | PathLike[str] | None = None,
    image_column: str | Sequence[str] | None = None,
    group_column: str | None = None,
    split_column: str | None = None,
    scans: str | PathLike[str] | None = None,
    overwrite: bool = False,
) -> Path:
    """Write a model folder from a config and a checkpoint that was trained elsewhere.

    No code in the checkpoint is run. Preprocessing that does not orient scans gets the training scans' orientation, or
    else a warning.

    Args:
        config: a YAML or JSON file, or a mapping, with ``classes``, ``network`` and ``preprocessing``. A segmenter's
            also has ``task: segmentation``, and usually ``inferer``.
        weights: a safetensors file, or one from ``torch.save`` that has the network's state dict anywhere in it.
        out: the model folder.
        key: which entry to take from a checkpoint that holds several networks, such as ``"ema"``.
        trained_on: the training data, in any form that `predict` takes. A test split is left out. Without it the model
            cannot tell that it has learned from a scan, or that a scan is unlike those.
        image_column: the header of the column of scans in ``trained_on``, if it is a table and that is not ``image``.
        group_column: the header of its column of patients, as for `train`.
        split_column: the header of its column of splits, as for `train`.
        scans: the folder in which a table's paths or IDs are looked up, if not the table's own.
        overwrite: write into a folder that is not empty, replacing the model in it.

    Returns:
        The model folder's path.

    Raises:
        InputError: the config is wrong; the checkpoint holds code, no weights that fit the network, or several sets
            that do; or ``out`` is not empty.

    Example:
        >>> folder = pack("config.yaml", "checkpoint.pt", "packed", trained_on="scans")
        >>> sorted(file.name for file in folder.iterdir())
        ['config.yaml', 'weights.safetensors']
    """
    found = Imported(name_of(config), read_config(config), Path(weights))
    return _write(
        found,
        Path(out),
        key,
        trained_on,
        Layout(image_column, None, group_column, split_column, scans),
        True,
        overwrite,
    )


def pack_bundle(
    bundle: str | PathLike[str],
    out: str | PathLike[str],
    *,
    weights: str | PathLike[str] | None = None,
    key: str | None = None,
    trained_on: str | PathLike[str] | None = None,
    image_column: str | Sequence[str] | None = None,
    group_column: str | None = None,
    split_column: str | None = None,
    scans: str | PathLike[str] | None = None,
    config_file: Sequence[str | PathLike[str]] = (),
    overrides: Mapping[str, Any] | None = None,
    trust: bool = False,
    overwrite: bool = False,
) -> Path:
    """Write a model folder from a MONAI bundle. It gives the masks or the probabilities that the bundle does.

    Without ``trust``, none of the bundle's code is run. The other arguments are those of `pack`.

    Args:
        bundle: its folder, with ``configs/inference.json`` or ``.yaml``.
        out: the model folder.
        weights: a checkpoint in place of the one that it loads.
        config_file: the files to read in place of that one, each laid over those before it.
        overrides: values in place of the config's, by MONAI's IDs, such as ``{"inferer#overlap": 0.25}``.
        trust: run its expressions and its scripts, and copy the scripts that the model needs into the model folder.

    Returns:
        The model folder's path.

    Raises:
        InputError: a part that changes its results cannot be carried over, or it does not give each voxel one class.

    Example:
        >>> pack_bundle("segmenter_bundle", "packed").name
        'packed'
    """
    names = [Path(name) for name in ([config_file] if isinstance(config_file, str | PathLike) else config_file or ())]
    found = read_bundle(Path(bundle), Path(weights) if weights else None, names, overrides or {}, trust=trust)
    return _write(
        found,
        Path(out),
        key or found.key,
        trained_on,
        Layout(image_column, None, group_column, split_column, scans),
        trust,
        overwrite,
    )


def pack_nnunet(
    results: str | PathLike[str],
    out: str | PathLike[str],
    *,
    fold: Sequence[int | str] | None = None,
    weights: str | PathLike[str] | None = None,
    trainer: str | None = None,
    trained_on: str | PathLike[str] | None = None,
    image_column: str | Sequence[str] | None = None,
    group_column: str | None = None,
    split_column: str | None = None,
    scans: str | PathLike[str] | None = None,
    overwrite: bool = False,
) -> Path:
    """Write a model folder from a results folder of nnU-Net v2. It gives nnU-Net's masks, and does not need nnU-Net.

    No code in the checkpoints is run. The other arguments are those of `pack`.

    Args:
        results: the folder with ``plans.json``, ``dataset.json`` and a folder for each fold.
        out: the model folder.
        fold: the folds to take, such as ``[0, 1]`` or ``["all"]``. By default every numbered one.
        weights: the name of each fold's checkpoint, if not ``checkpoint_final.pth``.
        trainer: for a custom trainer, the one of nnU-Net's own whose network it keeps.

    Returns:
        The model folder's path.

    Raises:
        InputError: a fold is missing, the plans do not fit the weights or the channels, or they have a part that
            cannot be reproduced, such as a cascade.

    Example:
        >>> pack_nnunet("nnunet_results", "packed", fold=[0]).name
        'packed'
    """
    folds = [fold] if isinstance(fold, int | str) else fold
    found = read_results(Path(results), folds, str(weights or FINAL), trainer)
    layout = Layout(image_column, None, group_column, split_column, scans)
    return _write(found, Path(out), None, trained_on, layout, False, overwrite)


def _write(
    found: Imported,
    folder: Path,
    key: str | None,
    trained_on: str | PathLike[str] | None,
    layout: Layout,
    trust: bool,
    overwrite: bool,
) -> Path:
    with folder_lock(folder):
        check_no_model(folder, overwrite=overwrite)
        task = task_of(found.config.model_copy(update={"pet_units": found.config.units_of_pet}), found.source)
        model = task.build(found.source, trust=trust)
        if callable(found.weights):
            found.weights(model.network)
        else:
            load_weights(model.network, read_checkpoint(found.weights), found.weights, key)
        _try_on_noise(task, model)
        if trained_on is not None:
            layout = layout._replace(image_column=model.columns(layout.image_column), modalities=task.config.modalities)
            _survey(model, training_samples(trained_on, layout, model.channels))
        if not model.preprocessing.orients:
            _orient(model)
        run = RunFolder(folder)
        run.move_out_of_model()
        run.keep_edited_files()
        save_model(model, folder)
        run.finish(None)
    for note in found.notes:
        warnings.warn(note, stacklevel=3)
    return folder


def _orient(model: ScanModel) -> None:
    """Start with the axis order that all the training scans have, which changes none of them."""
    if model.distribution and len(orders := model.distribution.orientations) == 1:
        step = {"_target_": "Orientationd", "keys": "image", "axcodes": orders[0]}
        model.config = model.config.model_copy(update={"preprocessing": [step, *(model.config.preprocessing or ())]})
    else:
        warnings.warn(
            "the preprocessing does not orient scans, so the same anatomy stored in another axis order gets other "
            "results; start it with Orientationd and the axcodes of the training scans, or pass those as --trained-on",
            stacklevel=4,
        )


def _survey(model: ScanModel, samples: Sequence[Sample]) -> None:
    """Tell the model what its training scans are like."""
    statistics, fingerprints = [], []
    for sample in samples:
        try:
            statistics.append(ScanStatistics.of(scan := load_sample(sample, allow_nan=True, suv=model.config.suv)))
            fingerprints.append(fingerprint_of(scan))
        except ScanError as error:
            warnings.warn(f"leaving out {error}", stacklevel=4)
    if not statistics:
        raise InputError(f"none of the training scans can be read, such as {samples[0].name}")
    model.config = model.config.model_copy(update={"modalities": modalities_of(statistics) or model.config.modalities})
    model.distribution = TrainingDistribution.of(statistics).model_copy(
        update={"learned": [TrainingFingerprints.of(fingerprints, samples)]}
    )


@torch.no_grad()
def _try_on_noise(task: Task, model: ScanModel) -> None:
    channels, files = model.channels or 1, len(model.config.image_columns or [None])
    takes_a_slice = any(step["_target_"] == "SqueezeDimd" for step in (model.config.preprocessing or [])[:1])
    shape = (files if channels % files else channels, *_TRIAL_SIZE[:2], 1 if takes_a_slice else _TRIAL_SIZE[2])
    noise = np.random.default_rng(0).random(shape, dtype=np.float32)
    name = "a trial scan of noise"
    try:
        task.try_on(model, as_scan(noise, np.eye(4), name), name)
    except ScanError as error:  # Real scans may differ from the noise in just the way that matters.
        warnings.warn(f"could not check the model on {error}", stacklevel=5)
