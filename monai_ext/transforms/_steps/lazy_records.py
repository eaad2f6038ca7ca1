"""Pending steps to and from a MetaTensor's ``pending_operations``, where other code must be able to read them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from monai.utils import LazyAttr, TraceKeys

from monai_ext.transforms._steps.modes import degree, plain, sampling
from monai_ext.transforms._steps.step import Step, is_ours, pad_settings, recorded_step
from monai_ext.transforms.deferred.geometry import Shape, as_numbers, as_shape, with_rank


class Pending(NamedTuple):
    step: Any
    """A `Step`, or None for an operation that only MONAI's resolver understands."""
    record: Any
    """What the history gets once it has run."""


def read_pending(records: Sequence[Any], shape: Shape) -> list[Pending]:
    pending = []
    for record in records:
        if not (isinstance(record, Mapping) and LazyAttr.AFFINE in record):
            step = None
        elif is_ours(record):
            step, record = recorded_step(record), {k: v for k, v in record.items() if not k.startswith("lazy_")}
        else:
            step = _monais_step(record, shape)
        pending.append(Pending(step, record))
        shape = step.shape if step else shape
    return pending


def write_pending(pending: Sequence[Pending]) -> list[Any]:
    """MONAI's resolver takes the settings of the last operation, so each of ours has those of the run so far."""
    records: list[Any] = []
    for step, record in pending:
        if step and is_ours(record):
            before = records[-1] if records else {}
            mode, padding = before.get(LazyAttr.INTERP_MODE), before.get(LazyAttr.PADDING_MODE)
            if step.mode is not None and (
                mode is None or degree(step.sampling[0]) > degree(sampling(mode, "border")[0])
            ):
                mode = step.sampling[0]
            if (padding is None and step.mode is not None) or (not step.skipped and step.pads):
                padding = step.padding_mode
            record = record | {
                LazyAttr.SHAPE: step.shape,
                LazyAttr.AFFINE: torch.from_numpy(step.matrix),
                LazyAttr.INTERP_MODE: "bilinear" if mode == "linear" else mode,
                LazyAttr.PADDING_MODE: padding,
            }
        records.append(record)
    return records


def keep_settings(value: Any) -> None:
    """Copy the mode and padding of a pending resampling of MONAI's to where its resolver reads them."""
    for record in getattr(value, "pending_operations", ())[-1:]:
        details = record[TraceKeys.EXTRA_INFO]
        record |= {LazyAttr.INTERP_MODE: details["mode"], LazyAttr.PADDING_MODE: details["padding_mode"]}


def _monais_step(record: Mapping[str, Any], source_shape: Shape) -> Step:
    """MONAI's own transforms bury their settings, at varying depth, in a record's details."""
    matrix = with_rank(as_numbers(record[LazyAttr.AFFINE]), len(source_shape))
    step = Step(matrix, source_shape, as_shape(record.get(LazyAttr.SHAPE, source_shape)))
    details = record
    while "mode" not in details and (deeper := details.get(TraceKeys.EXTRA_INFO) or details.get("pad_info")):
        details = deeper
    mode, padding = record.get(LazyAttr.INTERP_MODE), record.get(LazyAttr.PADDING_MODE)
    if "padded" in details:
        return replace(step, **pad_settings(details["mode"], {}) or {"padding_mode": "border"})
    if mode is None and "mode" not in details and _moves_whole_voxels(matrix):
        return replace(step, matrix=matrix.round(), padding_mode=plain(padding) or "zeros")
    mode = plain(details.get("mode", "bilinear") if mode is None else mode)
    step.mode = "bilinear" if mode == "area" else mode
    step.padding_mode = plain(padding or details.get("padding_mode", "border"))
    step.align_corners = details.get("align_corners") is True
    return step


def _moves_whole_voxels(matrix: np.ndarray) -> bool:
    whole = matrix.round()
    axes = whole[:-1, :-1]
    return np.allclose(matrix, whole, rtol=0, atol=1e-6) and np.array_equal(axes @ axes.T, np.eye(len(axes)))
