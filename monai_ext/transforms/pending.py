"""Pending operations: how a lazy transform leaves one, and how a run of them is resolved in one resampling."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms.lazy import functional as monai_lazy
from monai.utils import LazyAttr, TraceKeys

from monai_ext._monai.bundles import hide_from_bundles
from monai_ext.transforms._resampling.resolve import run_step, run_steps
from monai_ext.transforms._steps.modes import SETTINGS, degree, plain, sampling
from monai_ext.transforms._steps.step import Step, is_ours, pending_step
from monai_ext.transforms.deferred.bad_input import check_output
from monai_ext.transforms.deferred.deferring import in_full_precision
from monai_ext.transforms.deferred.volume import Record, Volume, finished
from monai_ext.transforms.deferred.voxels import Voxels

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
    result, operations = _apply_pending(None, data, pending, overrides)
    return finished(result), operations


@in_full_precision
def _apply_pending(key: Hashable, data: Any, pending: list | None, overrides: dict | None) -> tuple[Any, list]:
    volume = data if isinstance(data, Volume) else Volume(data)
    operations = list(volume.pending if pending is None else pending)
    if not operations:
        return data, []
    is_described = all(isinstance(operation, Mapping) and LazyAttr.AFFINE in operation for operation in operations)
    if not (volume.is_image and is_described):
        return monai_lazy.apply_pending(finished(data).clone(), pending, overrides)
    return resolve_volume(key, volume.but(pending=operations), overrides), operations


def resolve_sample(data: Any, keys: Collection[Hashable] | None, overrides: Mapping | None = None) -> Any:
    """Resolve a tensor, or the ``keys`` (None for all) of a dict, or each item of a list of those, to volumes."""
    if isinstance(data, list | tuple):
        items = [resolve_sample(item, keys, overrides) for item in data]
        if all(item is old for item, old in zip(items, data, strict=True)):
            return data
        return items if isinstance(data, list) else tuple(items)
    if isinstance(data, dict):
        due = [key for key, value in data.items() if _is_pending(value) and (keys is None or key in keys)]
        done = {key: _apply_pending(key, data[key], None, dict((overrides or {}).get(key) or {}))[0] for key in due}
        return data | done if done else data
    return _apply_pending(None, data, None, dict(overrides or {}))[0] if _is_pending(data) else data


def resolve_volume(
    key: Hashable, volume: Volume, overrides: Mapping | None = None, last: tuple[Step, Record] | None = None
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
    if last and last[0].deforms:  # No matrix holds it, so it cannot join the run.
        return resolve_volume(key, resolve_volume(key, volume), last=last)

    steps, records, shape = [], list(volume.pending), volume.voxels.shape[1:]
    for record in records:
        steps.append(pending_step(record, shape))
        shape = steps[-1].shape
    if last:
        steps.append(last[0])
        records.append(last[1])
    check_output(key, volume, steps[-1].shape)
    affine = volume.moved_affine([step.matrix for step in steps if not step.skipped])
    applied = [*volume.applied, *(_as_history(record) for record in records if record.get(TraceKeys.TRACING, True))]

    voxels = volume.voxels
    if overrides:
        steps = _overridden(steps, overrides)
        voxels = Voxels.of(voxels.tensor().to(overrides["device"])) if overrides.get("device") else voxels
    return volume.replaced(run_steps(voxels, steps, volume.stored_affine), affine, applied)


def pending_record(record: Record, step: Step, volume: Volume) -> Record:
    """Add what MONAI reads. Its resolver takes the settings of the last operation, so that has the whole run's."""
    before = volume.pending[-1] if volume.pending else {}
    mode, padding = before.get(LazyAttr.INTERP_MODE), before.get(LazyAttr.PADDING_MODE)
    if step.mode is not None and (mode is None or degree(step.sampling[0]) > degree(sampling(mode, "border")[0])):
        mode = step.sampling[0]
    if (padding is None and step.mode is not None) or (not step.skipped and step.pads):
        padding = step.padding_mode
    return record | {
        TraceKeys.LAZY: True,
        LazyAttr.SHAPE: step.shape,
        LazyAttr.AFFINE: torch.from_numpy(step.matrix),
        LazyAttr.INTERP_MODE: "bilinear" if mode == "linear" else mode,
        LazyAttr.PADDING_MODE: padding,
    }


def _is_pending(value: Any) -> bool:
    if type(value) is Volume:
        return bool(value.pending)
    return isinstance(value, MetaTensor) and value.has_pending_operations


def _as_history(record: Record) -> Record:
    if LazyAttr.AFFINE not in record or not is_ours(record):
        return record
    return {key: value for key, value in record.items() if not key.startswith("lazy_")}


def _overridden(steps: Sequence[Step], overrides: Mapping) -> list[Step]:
    """Settings for the whole run make it one matrix, as in MONAI's resolver."""
    for name in overrides:
        if name not in _OVERRIDES:
            raise ValueError(f"unknown override {name!r}: the overrides are {', '.join(_OVERRIDES)}")
    changes = {name: plain(overrides[name]) for name in SETTINGS if overrides.get(name) is not None}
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
