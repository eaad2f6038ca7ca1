"""A classifier's model folder from a checkpoint that was trained elsewhere."""

from collections.abc import Sequence
from functools import partial
from os import PathLike
from pathlib import Path

from monai.data import MetaTensor

from monai_ext.classification.scoring import logits_of
from monai_ext.models.config import ConfigSource
from monai_ext.models.model import ScanModel
from monai_ext.models.packing import TrainingScans, built, write_packed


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
        config: a YAML or JSON file, or a mapping, with ``classes``, ``network`` and ``preprocessing``.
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
    build = partial(built, config, segments=False)
    training_scans = TrainingScans(trained_on, image_column, scans, group_column, split_column)
    return write_packed(build, _classify, Path(weights), key, Path(out), training_scans, overwrite)


def _classify(model: ScanModel, scan: MetaTensor, name: str) -> None:
    logits_of(model, model.preprocessing(scan, name)[0].as_tensor().float()[None], name)
