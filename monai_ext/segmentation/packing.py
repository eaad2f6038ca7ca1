"""A segmentation model's folder, from a config and a checkpoint or from a MONAI bundle."""

import warnings
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import torch
from monai.data import MetaTensor

from monai_ext.cohort.loading import ScanError
from monai_ext.errors import InputError
from monai_ext.models.config import ConfigSource
from monai_ext.models.model import ScanModel
from monai_ext.models.packing import TrainingScans, built, write_packed
from monai_ext.segmentation.bundles.reading import read_bundle
from monai_ext.segmentation.grids import ScanGrid
from monai_ext.segmentation.postprocessing import postprocessed
from monai_ext.segmentation.segmenter import Segmenter, check_reversible, own_logits, ready_of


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
    """Write a model folder from a config and a checkpoint that was trained elsewhere. No code in that is run.

    Args:
        config: a YAML or JSON file, or a mapping, with ``task: segmentation``, ``classes``, ``network``,
            ``preprocessing`` and usually ``inferer``.
        weights: a safetensors file, or one from ``torch.save`` that has the network's state dict anywhere in it.
        out: the model folder.
        key: which entry to take from a checkpoint that holds several networks, such as ``"ema"``.
        trained_on: the training data, so that `evaluate` knows those scans, and `predict` warns of unlike ones.
        image_column: the header of the column of scans in ``trained_on``, if it is a table and that is not ``image``.
        group_column: the header of its column of patients, or ``none``.
        split_column: the header of its column of splits, or ``none``.
        scans: the folder in which a table's paths or IDs are looked up, if not the table's own.
        overwrite: write into a folder that is not empty, replacing the model in it.

    Returns:
        The model folder's path.

    Raises:
        InputError: the config is wrong, the checkpoint does not fit it, or ``out`` is not empty.

    Example:
        >>> folder = pack("segmenter.yaml", "segmenter.pt", "packed")
        >>> sorted(file.name for file in folder.iterdir())
        ['config.yaml', 'weights.safetensors']
    """
    training_scans = TrainingScans(trained_on, image_column, scans, group_column, split_column)
    return write_packed(lambda: _built(config, True), _try, Path(weights), key, Path(out), training_scans, overwrite)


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
    trust: bool = False,
    overwrite: bool = False,
) -> Path:
    """Write a model folder from a MONAI bundle. It gives the masks that the bundle does.

    None of the bundle's expressions is run. The other arguments are those of `pack`.

    Args:
        bundle: its folder, with ``configs/inference.json`` or ``.yaml``.
        out: the model folder.
        weights: a checkpoint in place of the one that it loads.
        trust: let its config import code.

    Returns:
        The model folder's path.

    Raises:
        InputError: a part that changes its masks cannot be carried over, or it does not give each voxel one class.

    Example:
        >>> pack_bundle("segmenter_bundle", "packed").name
        'packed'
    """
    found = read_bundle(Path(bundle), Path(weights) if weights else None)

    def build() -> ScanModel:
        try:
            return _built(found.config, trust)
        except InputError as error:
            raise InputError(f"{found.source}: {error}") from error

    training_scans = TrainingScans(trained_on, image_column, scans, group_column, split_column)
    folder = write_packed(build, _try, found.weights, key, Path(out), training_scans, overwrite)
    for note in found.notes:
        warnings.warn(note, stacklevel=2)
    return folder


def _built(config: ConfigSource, trust: bool) -> ScanModel:
    model = built(config, segments=True, trust=trust)
    check_reversible(model)
    return model


def _try(model: ScanModel, scan: MetaTensor, name: str) -> None:
    grid = ScanGrid(tuple(scan.shape[1:]), scan.affine.numpy())
    ready = ready_of(model.preprocessing.ready(scan, name, keep_history=True), grid, name)
    images = Segmenter(model, ready).first_input()
    channels = own_logits(model.output(images, name), images, len(model.classes)).shape[1]
    if model.config.postprocessing:
        logits = torch.randn((channels, *ready.batch.shape[2:]), generator=torch.Generator().manual_seed(0))
        try:
            postprocessed(model, logits, ready.image, grid, name)
        except ScanError as error:  # Unlike the network, these steps take any shape.
            raise InputError(str(error)) from error
