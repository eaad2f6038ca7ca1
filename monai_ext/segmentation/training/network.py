"""A segmenter's patch, network and sliding window, from the size and spacing of its preprocessed scans."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

_THICK = 2  # An axis whose spacing is this many times the finest is neither convolved nor halved.
_VERY_THICK = 8
_FEWEST_SLICES = 4
_SMALLEST_TO_HALVE = 8
_LARGE_SCAN = 16  # In patches.
_WIDTHS = (1, 2, 4, 6, 8, 10)
_OTHERS_MULTIPLE = 16  # What the usual networks of four halvings take.


def slice_axis(spacing: np.ndarray, shape: np.ndarray) -> int | None:
    """The axis across the slices, if they are too thick or too few for a 3D network."""
    if spacing.max() >= _VERY_THICK * np.median(spacing):
        return int(spacing.argmax())
    return int(shape.argmin()) if round(shape.min()) < _FEWEST_SLICES else None


def planned_patch(spacing: np.ndarray, shape: np.ndarray, voxels: int, flat: int | None, is_ours: bool) -> list[int]:
    """As near a cube in the world as the scans' shape allows. It has one voxel along the axis ``flat``."""
    size = np.where(np.arange(3) == flat, 1.0, shape)
    while size.prod() > voxels:
        size[np.argmax(size * spacing * (size > _SMALLEST_TO_HALVE))] *= 0.98
    size = size.round().astype(int)
    multiples = np.prod([[1, 1, 1], *_levels(spacing, size)[1]], axis=0) if is_ours else _OTHERS_MULTIPLE
    return np.where(size > 1, np.maximum(np.round(size / multiples), 1) * multiples, 1).astype(int).tolist()


def planned_network(
    spacing: np.ndarray, patch: Sequence[int], channels: int, outputs: int, width: int
) -> dict[str, Any]:
    axes = [axis for axis in range(3) if axis != flat_axis(patch)]
    kernels, strides = (
        [sizes[0] if len(set(sizes := [level[axis] for axis in axes])) == 1 else sizes for level in part]
        for part in _levels(spacing, np.array(patch))
    )
    return {
        "_target_": "SmallUNet",
        "spatial_dims": len(axes),
        "in_channels": channels,
        "out_channels": outputs,
        "channels": [width * factor for factor in _WIDTHS[: len(kernels)]],
        "strides": strides,
        "kernel_sizes": kernels,
        "dropout": 0.2,
    }


def planned_inferer(patch: Sequence[int], flat: int | None, patches_per_scan: float) -> dict[str, Any]:
    """Half overlap runs each voxel of a large scan through the network eight times, and a quarter under three."""
    blending = {"overlap": 0.5 if flat is not None or patches_per_scan < _LARGE_SCAN else 0.25, "mode": "gaussian"}
    if flat is None:
        return {"_target_": "SlidingWindowInferer", "roi_size": list(patch), "sw_batch_size": 2, **blending}
    size = [length for axis, length in enumerate(patch) if axis != flat]
    return {"_target_": "SliceInferer", "roi_size": size, "spatial_dim": flat, "sw_batch_size": 8, **blending}


def flat_axis(patch: Sequence[int]) -> int | None:
    return list(patch).index(1) if 1 in patch else None


def _levels(spacing: np.ndarray, size: np.ndarray) -> tuple[list[list[int]], list[list[int]]]:
    """Each level's kernel, and the strides between them. A thick axis joins in once the others have caught up."""
    kernels, strides = list[list[int]](), list[list[int]]()
    is_used, is_fine = size > 1, np.zeros(3, bool)
    while True:
        is_fine |= is_used & (spacing < _THICK * np.min(spacing[is_used], initial=math.inf))
        kernels.append(np.where(is_fine, 3, 1).tolist())
        can_halve = size >= _SMALLEST_TO_HALVE
        stride = np.where(can_halve & (spacing < _THICK * np.min(spacing[can_halve], initial=math.inf)), 2, 1)
        if np.count_nonzero(stride > 1) < 2 or len(kernels) == len(_WIDTHS):
            return kernels, strides
        strides.append(stride.tolist())
        size, spacing = size / stride, spacing * stride
