"""Resolve a run of pending steps in one resampling."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import ApplyPendingd, LazyTrait
from monai.transforms.lazy import functional as monai_lazy
from monai.utils import TraceKeys

from monai_ext._monai.bundles import hide_from_bundles
from monai_ext.transforms._resampling.resolve import run_step, run_steps
from monai_ext.transforms._steps.lazy_records import Pending, read_pending
from monai_ext.transforms._steps.modes import SETTINGS, degree, plain
from monai_ext.transforms._steps.step import Step
from monai_ext.transforms.deferred.bad_input import check_output
from monai_ext.transforms.deferred.volume import Volume, finished
from monai_ext.transforms.deferred.voxels import Voxels, in_full_precision

_OVERRIDES = (*SETTINGS, "dtype", "resample_mode", "device")


@hide_from_bundles
def apply_pending(
    data: torch.Tensor, pending: list | None = None, overrides: dict | None = None
) -> tuple[torch.Tensor, list]:
    """Resample ``data`` once for all its pending operations, and return the result and those operations.

    Each step keeps its own mode and padding, and ``data`` is left as it was.

    >>> from monai_ext.transforms import CenterSpatialCropd, Rotated
    >>> waiting = Rotated("image", (0, 0, 0.3), lazy=True)(sample)
    >>> waiting = CenterSpatialCropd("image", 32, lazy=True)(waiting)
    >>> image, operations = apply_pending(waiting["image"])
    >>> image.shape, len(operations)
    (torch.Size([1, 32, 32, 32]), 2)

    Args:
        data: a MetaTensor, usually.
        pending: operations to run in place of the tensor's own.
        overrides: a ``mode``, ``padding_mode`` or ``align_corners`` for the whole run, and a ``device`` to run on.
    """
    volume = Volume(data)
    operations = list(getattr(data, "pending_operations", []) if pending is None else pending)
    if not operations:
        return data, []
    volume.pending = read_pending(operations, volume.voxels.shape[1:])
    if not _can_resolve(volume):
        return monai_lazy.apply_pending(data.clone(), pending, overrides)
    return finished(_resolved(None, volume, overrides)), operations


def joins_run(transform: Any, lazy: bool | None) -> bool:
    """Whether the transform adds its operation to those that are pending, so that they need not run first."""
    can_wait = isinstance(transform, LazyTrait) and not transform.requires_current_data
    return bool(can_wait and (transform.lazy if lazy is None else lazy))


def due_keys(transform: Any) -> tuple | None:
    """The keys to resolve before a transform that does not join the run. None stands for all."""
    return transform.keys if isinstance(transform, ApplyPendingd) else None


def _can_resolve(volume: Volume) -> bool:
    return volume.is_image and all(step for step, _ in volume.pending)


@in_full_precision
def _resolved(key: Hashable, value: Any, overrides: Mapping | None) -> Any:
    volume, overrides = value if isinstance(value, Volume) else Volume(value), dict(overrides or {})
    if _can_resolve(volume):
        return resolve_volume(key, volume, overrides)
    return monai_lazy.apply_pending(volume.wrapped().clone(), None, overrides)[0]


def resolve_sample(data: Any, keys: Collection[Hashable] | None, overrides: Mapping | None = None) -> Any:
    """Resolve a tensor, or the ``keys`` (None for all) of a dict, or each item of a list of those, to volumes."""
    if isinstance(data, list | tuple):
        items = [resolve_sample(item, keys, overrides) for item in data]
        if all(item is old for item, old in zip(items, data, strict=True)):
            return data
        return items if isinstance(data, list) else tuple(items)
    if isinstance(data, dict):
        due = [key for key, value in data.items() if _is_pending(value) and (keys is None or key in keys)]
        done = {key: _resolved(key, data[key], (overrides or {}).get(key)) for key in due}
        return {**data, **done} if done else data
    return _resolved(None, data, overrides) if _is_pending(data) else data


def resolve_volume(
    key: Hashable, volume: Volume, overrides: Mapping | None = None, last: Pending | None = None
) -> Volume:
    """Run the volume's pending operations, and one more after them if given."""
    if last and not volume.pending:
        step, record = last
        affine = volume.stored_affine
        if not step.skipped:
            check_output(key, volume, step.shape)
            affine = volume.moved_affine([step.matrix])
        applied = [*volume.applied, record] if record[TraceKeys.TRACING] else volume.applied
        return volume.replaced(run_step(volume.voxels, step), affine, applied)
    if last and last.step.deforms:  # No matrix holds it, so it cannot join the run.
        return resolve_volume(key, resolve_volume(key, volume), last=last)

    steps, records = zip(*volume.pending, *[last] if last else [], strict=True)
    check_output(key, volume, steps[-1].shape)
    affine = volume.moved_affine([step.matrix for step in steps if not step.skipped])
    applied = [*volume.applied, *(record for record in records if record.get(TraceKeys.TRACING, True))]

    voxels = volume.voxels
    if overrides:
        voxels = Voxels.of(voxels.tensor().to(overrides["device"])) if overrides.get("device") else voxels
        changes = _changes(overrides)
        if changes and len(steps) == 1 and _interpolates_so(steps[0], changes):
            return volume.replaced(run_step(voxels, steps[0]), affine, applied)
        steps = tuple(_overridden(steps, changes))
    return volume.replaced(run_steps(voxels, steps, volume.stored_affine), affine, applied)


def _is_pending(value: Any) -> bool:
    if type(value) is Volume:
        return bool(value.pending)
    return isinstance(value, MetaTensor) and value.has_pending_operations


def _changes(overrides: Mapping) -> dict[str, Any]:
    for name in overrides:
        if name not in _OVERRIDES:
            raise ValueError(f"unknown override {name!r}: the overrides are {', '.join(_OVERRIDES)}")
    return {name: plain(overrides[name]) for name in SETTINGS if overrides.get(name) is not None}


def _interpolates_so(step: Step, changes: Mapping[str, Any]) -> bool:
    """Whether the overrides only repeat the step's settings. Under nearest, the resolver's rounding decides ties."""
    is_smooth = step.mode is not None and degree(step.sampling[0]) > 0
    return is_smooth and all(getattr(step, name) == value for name, value in changes.items())


def _overridden(steps: Sequence[Step], changes: Mapping[str, Any]) -> list[Step]:
    """Settings for the whole run make it one matrix, as in MONAI's resolver."""
    if not changes:
        return list(steps)
    whole_voxels = {name: value for name, value in changes.items() if name != "mode"}
    smooth = [step for step in steps if step.mode is not None]
    if not smooth and "padding_mode" in changes:
        whole_voxels["align_corners"] = True  # MONAI pads such a run as torch's pad does, which mirrors.
    steps = [step.as_affine(**(whole_voxels if step.mode is None else changes), to_float=True) for step in steps]
    if "padding_mode" not in changes:
        return steps
    matrix = np.linalg.multi_dot([np.eye(len(steps[0].matrix)), *(step.matrix for step in steps)])
    leader = max(steps, key=lambda step: -1 if step.mode is None else degree(step.sampling[0]))
    whole = {"matrix": matrix, "source_shape": steps[0].source_shape, "shape": steps[-1].shape}
    return [leader.as_affine(**whole, fill=0.0, skipped=False)]
