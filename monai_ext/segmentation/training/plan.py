"""The sections that a segmenter's config leaves out, once its scans are preprocessed, and how they read to a user."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from monai_ext.cohort.label_set import LabelSet
from monai_ext.distributed import world_size
from monai_ext.errors import InputError
from monai_ext.models.config import ModelConfig, TrainingSettings
from monai_ext.models.out_of_distribution import ras_order
from monai_ext.segmentation.training import network as networks
from monai_ext.segmentation.training.augmentation import planned_augmentation
from monai_ext.segmentation.training.capacity import PATCHES, Capacity
from monai_ext.segmentation.training.mirroring import mirrored_axes
from monai_ext.segmentation.training.targets import MaskTarget

TRAINED_PER_WATCHED = 40
"""Voxels trained on for each one that is validated, which then takes about a twentieth of the time."""

_SLICES = 8  # In each process's batch, for a 2D network.
_STEPS_PER_EPOCH = 250
_MOST_EPOCHS = 20
_MOST_PASSES = 150  # Over the training scans' voxels. After that, more steps only learn them by heart.
_FEWEST_STEPS = 500
_LEARNING_RATE = 8e-3
_PASSES_REMEMBERED = 4
_WEIGHT_DECAYS = (0.02, 0.4)
_GENTLE_RATES = {"learning_rate": 2e-3, "weight_decay": 0.02}
_DIRECTIONS = ("left-right", "front-back", "up-down")


def completed(
    config: ModelConfig,
    labels: LabelSet,
    capacity: Capacity,
    shapes: Sequence[Sequence[int]],
    affine: np.ndarray,
    targets: Sequence[MaskTarget],
    is_fine_tuning: bool,
) -> dict[str, Any]:
    assert config.training is not None
    given, spacing = config.training, np.linalg.norm(affine[:3, :3], axis=0)
    is_ours = config.network is None or config.network["_target_"] == "SmallUNet"
    patch = given.patch_size or _patch(config, spacing, np.median(shapes, axis=0)[1:], capacity, is_ours)
    batch = given.batch_size or world_size() * (_SLICES if 1 in patch else PATCHES)
    voxels = math.ceil(batch * math.prod(patch) / (world_size() * PATCHES))
    network = config.network or networks.planned_network(
        spacing, patch, shapes[0][0], labels.outputs, capacity.width(voxels)
    )
    one_scan = steps_per_scan(shapes, batch, patch)
    one_pass = math.ceil(one_scan * len(shapes))
    is_nnunets = network["_target_"] == "NnUNet"
    affordable = (
        capacity.nnunet_steps(voxels, network) if is_nnunets else capacity.steps(voxels, capacity.width(voxels))
    )
    steps = min(affordable, max(_MOST_PASSES * one_pass, _FEWEST_STEPS))
    if given.epochs:
        length = {"steps_per_epoch": min(one_pass, _STEPS_PER_EPOCH)}
    elif given.steps_per_epoch:
        length = {"epochs": math.ceil(steps / given.steps_per_epoch)}
    else:
        length = schedule(steps, one_scan)
    chosen = {"patch_size": patch, "foreground_share": 0.33, "batch_size": batch, **length}
    chosen |= _rates(one_pass) if is_ours and not is_fine_tuning else _GENTLE_RATES
    settings = TrainingSettings.model_validate(chosen | given.model_dump(exclude_none=True))
    flat = slice_axis_of(config.model_copy(update={"network": network, "training": settings}))
    sections = {
        "network": network,
        "training": settings,
        "inferer": config.inferer or networks.planned_inferer(patch, flat, one_scan * batch),
    }
    if config.augmentation is not None:
        return sections
    own = ras_order(affine).tolist()  # The array's axis for each of the world's.
    if config.mirror_axes is None:
        mirrored = mirrored_axes(labels.names, targets)
        if _step(config, "Orientationd"):  # Otherwise an axis of the array is not the same direction in every scan.
            sections["mirror_axes"] = sorted(own[axis] for axis in mirrored if own[axis] != flat)
    else:
        mirrored = [own.index(axis) for axis in config.mirror_axes]
    return sections | {"augmentation": planned_augmentation(spacing, patch, mirrored, own)}


def steps_per_scan(shapes: Sequence[Sequence[int]], batch: int, patch: Sequence[int]) -> float:
    """How many steps have the voxels of an average scan."""
    return float(np.mean([math.prod(shape[1:]) for shape in shapes])) / (batch * math.prod(patch))


def schedule(steps: int, steps_per_scan: float) -> dict[str, int]:
    """An epoch is only the time between two validations and saves. It is long beside the validation of one scan."""
    epochs = int(np.clip(steps // max(_STEPS_PER_EPOCH, TRAINED_PER_WATCHED * steps_per_scan), 1, _MOST_EPOCHS))
    return {"epochs": epochs, "steps_per_epoch": steps // epochs}


def slice_axis_of(config: ModelConfig) -> int | None:
    """The axis of a patch that a 2D network does not get."""
    assert config.network is not None
    assert config.training is not None
    if config.network.get("spatial_dims") != 2:
        return None
    if (axis := networks.flat_axis(config.training.patch_size or ())) is None:
        raise InputError(f"the network is 2D, so training.patch_size needs a 1, and is {config.training.patch_size}")
    return axis


def described(config: ModelConfig, labels: LabelSet) -> list[str]:
    settings, network = config.as_data()["training"], config.as_data()["network"]
    classes = [
        name if (name,) == tuple(map(str, values)) else f"{name} ({', '.join(map(str, values))})"
        for name, values in zip(labels.names[1:], labels.members, strict=True)
    ]
    ignored = f"; {labels.ignore} is ignored" * (labels.ignore is not None)
    lines = [f"{'Regions' if labels.regions else 'Classes'}: {', '.join(classes)}{ignored}"]
    if (
        lengths := _step(config, "Spacingd").get("pixdim", _step(config, "NnUNetPreprocessd").get("spacing"))
    ) is not None:
        shown = (f"{length:.3g}" if length > 0 else "as scanned" for length in np.atleast_1d(lengths))
        lines.append(f"Spacing in mm: {' × '.join(shown)}")
    if windows := _step(config, "ScaleChannelsd").get("windows"):
        shown = (f"a window from {window[0]:g} to {window[1]:g}" if window else "standardised" for window in windows)
        lines.append(f"Scaling of each channel: {', '.join(shown)}")
    lines.append(f"Patches: {settings['batch_size']} of {' × '.join(map(str, settings['patch_size']))} voxels a step")
    widths = f" of {', '.join(map(str, network['channels']))} channels" if network.get("channels") else ""
    rank = 3 if slice_axis_of(config) is None else 2
    lines.append(f"Network: a {rank}D {network['_target_']}{widths}, in {settings['precision']}")
    if flips := [step["flip_prob"] for step in config.augmentation or () if "flip_prob" in step]:
        mirrored = [name for name, chance in zip(_DIRECTIONS, np.broadcast_to(flips[0], 3), strict=True) if chance]
        lines.append(f"Mirroring: {', '.join(mirrored) or 'none, since the classes keep to their sides'}")
    return lines


def _rates(one_pass: int) -> dict[str, float]:
    """The weights forget in a few passes, so that they cannot learn a small cohort by heart."""
    decay = np.clip(1 / (_LEARNING_RATE * _PASSES_REMEMBERED * one_pass), *_WEIGHT_DECAYS)
    return {"learning_rate": _LEARNING_RATE, "weight_decay": float(f"{decay:.2g}")}


def _patch(config: ModelConfig, spacing: np.ndarray, shape: np.ndarray, capacity: Capacity, is_ours: bool) -> list[int]:
    flat = networks.slice_axis(spacing, shape)
    if config.network and config.network.get("spatial_dims") != 2:
        flat = None
    elif config.network and flat is None:
        flat = 2 - int(spacing[::-1].round(3).argmax())
    voxels = capacity.patch_voxels if flat is None else capacity.patch_voxels * PATCHES // _SLICES
    return networks.planned_patch(spacing, shape, voxels, flat, is_ours)


def _step(config: ModelConfig, name: str) -> dict[str, Any]:
    return next((step for step in config.preprocessing or () if step["_target_"] == name), {})
