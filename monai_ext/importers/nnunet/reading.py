"""A results folder: its plans, its labels and channels, and its folds."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import torch

from monai_ext.cohort.dataset_json import labels_in
from monai_ext.cohort.label_set import LabelSet
from monai_ext.errors import InputError
from monai_ext.importers.imported import Imported
from monai_ext.importers.nnunet.checkpoints import Checkpoint, check_trainer, checkpoint_paths, read_fold
from monai_ext.importers.nnunet.plans import configuration_in, network_of, preprocessing_of
from monai_ext.io.documents import read_document
from monai_ext.models.config import read_config
from monai_ext.models.labels import sections_of
from monai_ext.models.networks.ensemble import members_of
from monai_ext.models.networks.nnunet import NnUNet
from monai_ext.models.weights import load_weights
from monai_ext.wording import counted

PLANS, DATASET = "plans.json", "dataset.json"


def read_results(folder: Path, folds: Sequence[int | str] | None, checkpoint: str, trainer: str | None) -> Imported:
    folder = _results_folder(folder)
    plans, labels = read_document(folder / PLANS), _labels(folder / DATASET)
    first, *others = checkpoints = [read_fold(path) for path in checkpoint_paths(folder, folds, checkpoint)]
    for other in others:
        for what in ("trainer", "configuration", "mirror_axes"):
            if (own := getattr(other, what)) != (wanted := getattr(first, what)):
                raise InputError(f"{other.path} has the {what} {own}, and {first.path} has {wanted}")
    check_trainer(trainer or first.trainer, first.path)
    try:
        sections = _sections(plans, first, labels, trainer or first.trainer)
        config = read_config(sections | {"members": len(checkpoints) if others else None})
    except InputError as error:
        raise InputError(f"{folder / PLANS}: {error}") from error
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        cause = f"it has no {error.args[0]}" if isinstance(error, KeyError) else error
        raise InputError(f"{folder / PLANS} is not as nnU-Net v2 writes it: {cause}") from error
    _check_channels(folder, sections["network"]["in_channels"])

    def load(network: torch.nn.Module) -> None:
        patch, multiples = sections["inferer"]["roi_size"], cast(NnUNet, members_of(network)[0]).multiples
        if any(length % multiple for length, multiple in zip(patch, multiples, strict=True)):
            raise InputError(f"{folder / PLANS}: the patch_size {patch} needs multiples of {multiples}")
        for member, fold in zip(members_of(network), checkpoints, strict=True):
            load_weights(member, fold.weights, fold.path, wanted_by=f"{folder / PLANS} and {DATASET}")

    return Imported(str(folder / PLANS), config.model_copy(update=sections_of(labels)), load)


def _results_folder(folder: Path) -> Path:
    """A data set's folder will do, if it has only one model."""
    found = [folder / PLANS] if (folder / PLANS).exists() else sorted(folder.glob(f"*/{PLANS}"))
    if len(found) > 1:
        raise InputError(f"{folder} holds several models; pack one of {', '.join(path.parent.name for path in found)}")
    if not found and (folder / "plans.pkl").exists():
        raise InputError(f"{folder / 'plans.pkl'} is from nnU-Net v1, and pack takes only the folders of v2")
    if not found and (folder.parent / PLANS).exists() and folder.name.startswith("fold_"):
        raise InputError(f"{folder} is one fold; pack {folder.parent} with --fold {folder.name.removeprefix('fold_')}")
    folder = found[0].parent if found else folder
    for name in (PLANS, DATASET):
        if not (folder / name).is_file():
            raise InputError(f"{folder / name} does not exist; nnU-Net writes it beside the folders fold_0 and so on")
    return folder


def _labels(path: Path) -> LabelSet:
    if (labels := labels_in(path)) is None:
        raise InputError(f"{path} has no labels")
    if not labels.regions and labels.values != tuple(range(len(labels.values))):
        raise InputError(f"{path} has the labels {list(labels.values)}, and nnU-Net needs them to count from 0")
    return labels


def _sections(plans: Mapping[str, Any], checkpoint: Checkpoint, labels: LabelSet, trainer: str) -> dict[str, Any]:
    configuration = configuration_in(plans, checkpoint.configuration)
    network = network_of(configuration, len(configuration["normalization_schemes"]), labels.outputs)
    first_axis = 3 - network["spatial_dims"]
    return {
        "task": "segmentation",
        "network": network | ({"norm": "batch", "eps": 1e-5} if "BN" in trainer else {}),
        "preprocessing": preprocessing_of(plans, configuration),
        "inferer": {"_target_": "NnUNetInferer", "roi_size": configuration["patch_size"]},
        "averaging": "logits",
        "mirror_axes": [first_axis + axis for axis in checkpoint.mirror_axes] or None,
        "tta": 2 ** len(checkpoint.mirror_axes) if checkpoint.mirror_axes else None,
    }


def _check_channels(folder: Path, planned: int) -> None:
    dataset = read_document(folder / DATASET)
    names = dataset.get("modality", dataset.get("channel_names"))
    if (count := len(names) if isinstance(names, Mapping | list) else 0) != planned:
        raise InputError(
            f"{folder / DATASET} has {count} channel_names, and {PLANS} normalises {counted(planned, 'channel')}"
        )
