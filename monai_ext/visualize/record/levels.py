"""Continuous values as a layer of a volume record, as finely as an allowance of bytes permits."""

import math
from collections.abc import Iterator
from typing import Any

import deflate
import numpy as np

from monai_ext.visualize.geometry.shrink import shrunk
from monai_ext.visualize.geometry.space import Volume
from monai_ext.visualize.inputs.classes import is_whole
from monai_ext.visualize.record.format import PackedLayer

_STEPS = 250  # Between the least and the greatest value, when a code is one byte.
_TAIL_WEIGHT = 0.25  # What lies on either side of the window gets at most this share of the window's steps.
_MOST_VOXELS_PER_BYTE = 16  # Few scans compress further, and trying costs time and memory.
_FAR_TOO_LARGE = 4  # A layer this many times too large will not fit in two-byte codes of any step.


def packed(volume: Volume, codes: np.ndarray, fields: dict[str, Any]) -> PackedLayer:
    """Compress codes of one or two bytes that lie on the volume's grid. Low bytes come first, then any high ones."""
    planes = np.ascontiguousarray(codes, codes.dtype.newbyteorder("<")).reshape(-1, 1).view(np.uint8).T
    geometry = {"shape": list(volume.values.shape), "affine": volume.affine[:3].tolist(), "bytes": codes.itemsize}
    return PackedLayer(fields | geometry, bytes(deflate.zlib_compress(planes.ravel(), 4)))


def packed_levels(
    volume: Volume, window: tuple[float, float], allowance: int, most_voxels: int, fields: dict[str, Any]
) -> PackedLayer:
    """Fit the allowance by quantising more coarsely, down to one byte a voxel, and only then by downsampling."""
    fields = fields | {"window": [float(end) for end in window]}
    layer = _with_voxels(volume, min(allowance * _MOST_VOXELS_PER_BYTE, most_voxels), allowance, fields, fine=True)
    while len(layer.stream) > allowance and layer.fields["shape"] != [1, 1, 1]:
        layer = _with_voxels(volume, _affordable(layer, allowance, most_voxels), allowance, fields)
        if len(layer.stream) < 0.8 * allowance:  # Averaging takes out noise, so the guess can be far too low.
            larger = _with_voxels(volume, _affordable(layer, allowance, most_voxels), allowance, fields)
            return larger if len(larger.stream) <= allowance else layer
    return layer


def _affordable(layer: PackedLayer, allowance: int, most_voxels: int) -> float:
    return min(0.9 * math.prod(layer.fields["shape"]) * allowance / len(layer.stream), most_voxels)


def _with_voxels(
    volume: Volume, voxels: float, allowance: int, fields: dict[str, Any], *, fine: bool = False
) -> PackedLayer:
    """Return the volume in the finest steps that fit, or else in the coarsest."""
    small = shrunk(volume, voxels)
    is_shrunk = small.values.shape != volume.values.shape
    size = 0
    for knots, values, exact in _scales(small.values, fields["window"], fine=fine):
        if size > _FAR_TOO_LARGE * allowance and knots[-1] > 255:
            continue
        scale = {"codes": knots.tolist(), "values": values.tolist(), "exact": exact and not is_shrunk}
        layer = packed(small, _differences(small.values, knots, values), fields | scale | {"shrunk": is_shrunk})
        if (size := len(layer.stream)) <= allowance:
            break
    return layer


def _scales(values: np.ndarray, window: list[float], *, fine: bool) -> Iterator[tuple[np.ndarray, np.ndarray, bool]]:
    """Yield rising codes, their values, and whether that scale loses nothing; the finest scale first."""
    finite = values[np.isfinite(values)] if values.dtype.kind == "f" else values
    least, most = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    span = most - least
    if span == 0 or (span < (2**16 - 1 if fine else 255) and is_whole(values)):
        yield np.array([1, 1 + max(int(span), 1)]), np.array([least, most]), True
        if span < 255:
            return
    low, high = np.clip(window, least, most)
    breaks = np.unique(np.clip([least, low, 0.0, high, most], least, most))
    weights = np.diff(breaks) / (high - low or span)
    outside = (breaks[1:] <= low) | (breaks[:-1] >= high)
    weights[outside] = np.minimum(weights[outside], _TAIL_WEIGHT)
    steps = np.cumsum([0, *np.maximum(1, (_STEPS * weights / weights.sum()).astype(int))])
    for fineness in (16, 4, 1) if fine else (1,):
        yield 1 + steps * fineness, breaks, False


def _differences(values: np.ndarray, knots: np.ndarray, breaks: np.ndarray) -> np.ndarray:
    """Return each voxel's code less the one before, which compresses better. Code 0 stands for no finite value."""
    codes = np.empty(values.shape, np.min_scalar_type(knots[-1]))
    for index, layer in enumerate(values):  # Interpolation works in float64, so a whole volume would be costly.
        codes[index] = np.where(np.isfinite(layer), np.interp(layer, breaks, knots) + 0.5, 0)
    return np.diff(codes.ravel(), prepend=codes.dtype.type(0))
