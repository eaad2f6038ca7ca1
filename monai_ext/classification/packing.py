"""A model folder from a checkpoint that was trained elsewhere."""

import warnings
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np
import torch

from monai_ext.classification.scoring import logits_of
from monai_ext.cohort.loading import ScanError, load_sample
from monai_ext.cohort.samples import Sample
from monai_ext.cohort.sources import unlabelled_samples
from monai_ext.errors import InputError
from monai_ext.io.images.scans import as_scan
from monai_ext.io.locks import folder_lock
from monai_ext.models.config import ConfigSource, read_config
from monai_ext.models.familiarity import Familiar, Traits
from monai_ext.models.folder import RESUME_STATE, check_free, save_model
from monai_ext.models.model import NEEDED_SECTIONS, ScanModel
from monai_ext.models.weights import load_weights, read_checkpoint

_TRIAL_SIZE = (64, 64, 64)
_SURVEYED_SCANS = 500


def pack(
    config: ConfigSource,
    weights: str | PathLike[str],
    out: str | PathLike[str],
    *,
    key: str | None = None,
    trained_on: str | PathLike[str] | None = None,
    image_column: str | None = None,
    scans: str | PathLike[str] | None = None,
    overwrite: bool = False,
) -> Path:
    """Write a model folder from a config and a checkpoint that was trained elsewhere.

    No code in the checkpoint is run. It warns if the preprocessing does not orient scans.

    Args:
        config: a YAML or JSON file, or a mapping, with ``classes``, ``network`` and ``preprocessing``.
        weights: a safetensors file, or one from ``torch.save`` that has the network's state dict anywhere in it.
        out: the model folder.
        key: which entry to take from a checkpoint that holds several networks, such as ``"ema"``.
        trained_on: the training scans, or some of them, in any form that `predict` takes. Without them the model
            cannot tell that a scan's spacing, field of view or intensities are far from theirs.
        image_column: the header of the column of scans in ``trained_on``, if it is a table and that is not ``image``.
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
    folder = Path(out)
    with folder_lock(folder):
        check_free(folder, overwrite=overwrite)
        model = ScanModel(read_config(config, required=NEEDED_SECTIONS), trust=True)
        load_weights(model.network, read_checkpoint(Path(weights)), Path(weights), key)
        _try_on_noise(model)
        if not model.preprocessing.orients:
            warnings.warn(
                "the preprocessing does not orient scans, so the same anatomy stored in another axis order gets other "
                "probabilities; start it with Orientationd and the axcodes of the training scans",
                stacklevel=2,
            )
        if trained_on is not None:
            model.familiar = _survey(unlabelled_samples([trained_on], image_column=image_column, scans=scans))
        save_model(model, folder)
        (folder / RESUME_STATE).unlink(missing_ok=True)  # It would bring back the model that was just replaced.
    return folder


def _survey(samples: Sequence[Sample]) -> Familiar:
    traits = []
    for index in np.random.default_rng(0).permutation(len(samples))[:_SURVEYED_SCANS]:
        try:
            traits.append(Traits.of(load_sample(samples[index], allow_nan=True)))
        except ScanError as error:
            warnings.warn(f"leaving out {error}", stacklevel=3)
    if not traits:
        raise InputError(f"none of the training scans can be read, such as {samples[0].name}")
    return Familiar.of(traits)


@torch.no_grad()
def _try_on_noise(model: ScanModel) -> None:
    """Find now, not at the first prediction, that the network's outputs are not the classes."""
    noise = np.random.default_rng(0).random((model.channels or 1, *_TRIAL_SIZE), dtype=np.float32)
    name = "a trial scan of noise"
    try:
        image = model.preprocessing(as_scan(noise, np.eye(4), name), name)[0]
        logits_of(model, image.as_tensor().float()[None], name)
    except ScanError as error:  # Real scans may differ from the noise in just the way that matters.
        warnings.warn(f"could not check the model on {error}", stacklevel=4)
