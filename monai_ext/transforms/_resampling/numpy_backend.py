"""The back end for arrays on the CPU: the separable kernel where it can, or else the general one."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from monai_ext.kernels import Displacement, Window, sample, smoothing
from monai_ext.kernels.copying import copied
from monai_ext.kernels.grid import Grid
from monai_ext.kernels.separable import sample_separable
from monai_ext.kernels.taps import Taps, point_taps
from monai_ext.transforms._steps.modes import Mode
from monai_ext.transforms.deferred.geometry import Shape, as_numbers
from monai_ext.transforms.deferred.voxels import NUMPY_TYPES, Voxels, empty_in_order_of


def interpolate(
    voxels: Voxels,
    route: Sequence[Window],
    shape: Shape,
    mode: Mode,
    displacement: Displacement | None,
    keep_dtype: bool,
    grid: Grid | None,
) -> Voxels:
    array, (*through, (matrix, _, padding, fill)) = voxels.array(), route
    matrix, threads = as_numbers(matrix), torch.get_num_threads()
    dtype = NUMPY_TYPES.get(voxels.dtype, np.float32) if keep_dtype else np.float32
    scales = np.diagonal(matrix)[:-1]
    # Solving for a matrix leaves rounding errors off the diagonal. Below a millionth of a voxel, they are dropped.
    is_diagonal = grid is None and (abs(matrix[:-1, :-1] - np.diag(scales)) @ shape).max() < 1e-6
    if is_diagonal and mode in ("linear", "nearest") and not through and displacement is None:
        lines = [
            scale * np.arange(size) + shift for scale, size, shift in zip(scales, shape, matrix[:, -1], strict=False)
        ]
        taps = [point_taps(line, size, mode, padding) for line, size in zip(lines, array.shape[1:], strict=True)]
        result = sample_separable(array, taps, fill=fill, dtype=dtype, threads=threads, any_order=True)
    else:
        is_scattered = array.strides[-1] != array.itemsize and 8 * math.prod(shape) > array[0].size
        array = copied(array, threads=threads) if is_scattered or min(array.strides) < 0 else array
        settings = {"mode": mode, "padding": padding, "fill": fill, "dtype": dtype, "threads": threads, "grid": grid}
        result = sample(array, matrix, shape, through=through, displacement=displacement, **settings)  # type: ignore[arg-type]
    return Voxels.fresh(result)


def apply_taps(voxels: Voxels, taps: list[Taps], fill: float, in_double: bool) -> Voxels:
    array = voxels.array()
    settings = {"fill": fill, "threads": torch.get_num_threads(), "any_order": True}
    only_picks = all(len(t.voxel) == 1 and (t.share is None or np.isin(t.share, (0, 1)).all()) for t in taps)
    if array.dtype == np.uint8 and fill == 0 and only_picks:  # A mask stays uint8.
        return Voxels(sample_separable(array, taps, dtype=np.uint8, **settings), torch.float32)  # type: ignore[arg-type]
    precision = np.float64 if in_double else np.float32
    return Voxels.fresh(sample_separable(array, taps, precision=precision, **settings))  # type: ignore[arg-type]


def smooth(voxels: Voxels, filters: Sequence[np.ndarray], repeat_edge: bool) -> Voxels:
    smoothing.smooth(array := voxels.copy(), filters, repeat_edge=repeat_edge, threads=torch.get_num_threads())
    return Voxels.fresh(array)


def pad(voxels: Voxels, margins: list[tuple[int, int]], fill: float | None) -> Voxels:
    array = voxels.array()
    shape = [size + sum(pair) for size, pair in zip(array.shape[1:], margins, strict=True)]
    padded = empty_in_order_of(array, (len(array), *shape), array.dtype)
    inside = [slice(None), *(slice(before, size - after) for (before, after), size in zip(margins, shape, strict=True))]
    padded[tuple(inside)] = array
    for axis in range(len(shape), 0, -1):
        planes, span = padded[tuple(inside[:axis])].swapaxes(0, axis), inside[axis]
        planes[: span.start] = 0 if fill == 0 else planes[span.start].copy()
        planes[span.stop :] = 0 if fill == 0 else planes[span.stop - 1].copy()
    return Voxels(padded, voxels.dtype, is_free=padded.flags.c_contiguous and padded.dtype == NUMPY_TYPES[voxels.dtype])
