"""The box around the foreground, as ``CropForeground`` defines it."""

from typing import Any

import numpy as np
import torch
from monai.transforms.utils import compute_divisible_spatial_size, is_positive
from monai.utils import ensure_tuple_rep

from monai_ext.transforms._patches.voxel_sets import Slabs
from monai_ext.transforms.deferred.voxels import Voxels, indexable, memory_order


def foreground_box(voxels: Voxels, cropper: Any) -> tuple[np.ndarray, np.ndarray]:
    """The first index and the end along each axis, by the settings of one of MONAI's croppers."""
    rank, channels = len(voxels.shape) - 1, cropper.channel_indices
    margins = np.array(ensure_tuple_rep(cropper.margin, rank))
    if (margins < 0).any():
        raise ValueError(f"margin={cropper.margin!r} must not be negative")
    if cropper.select_fn is is_positive:
        values = voxels.array() if voxels.is_array else indexable(voxels.source.detach())
        values = values if channels is None else values[list(channels)]
    else:
        values = cropper.select_fn(voxels.tensor() if channels is None else voxels.tensor()[list(channels)])
        is_on_host = getattr(values, "is_cpu", True)
        values = np.asarray(values).astype(bool, copy=False) if is_on_host else values.as_subclass(torch.Tensor).bool()
    shadows = _projections(values) if isinstance(values, np.ndarray) else _tensor_projections(values)
    lines = [np.flatnonzero(line) for line in shadows]
    start, end = np.zeros((2, rank), np.int64)
    if len(lines[0]):
        start, end = (
            np.array([line[0] for line in lines]) - margins,
            np.array([line[-1] + 1 for line in lines]) + margins,
        )
    if cropper.allow_smaller:
        start, end = np.maximum(start, 0), np.minimum(end, voxels.shape[1:])
    size = np.array(compute_divisible_spatial_size((end - start).tolist(), cropper.k_divisible))
    start = start - (size - (end - start)) // 2
    return start, start + size


def _projections(values: np.ndarray) -> list[np.ndarray]:
    """For each spatial axis, where along it any value is positive. The slabs are cut across the slowest axis."""
    order = memory_order(values)[1:]
    planes, across = [], np.zeros([values.shape[axis] for axis in order[1:]], bool)
    for slab in Slabs(values.transpose(0, *order)):
        positive = slab > 0
        planes.append(positive.any(axis=(0, *range(2, slab.ndim))))
        across |= positive.any(axis=(0, 1))
    others = [across.any(axis=tuple(set(range(across.ndim)) - {axis})) for axis in range(across.ndim)]
    shadows: dict[int, Any] = dict(zip(order, [np.concatenate(planes), *others], strict=True))
    return [shadows[axis] for axis in sorted(shadows)]


def _tensor_projections(values: torch.Tensor) -> list[np.ndarray]:
    """The same on the tensor's device, which only the lines leave."""
    positive = values if values.dtype == torch.bool else values > 0
    lines = []
    while positive.ndim > 1:
        lines.append(positive.any(dim=(0, *range(2, positive.ndim))).numpy(force=True))
        positive = positive.any(dim=(0, 1))[None] if positive.ndim > 2 else positive[0, 0]
    return lines
