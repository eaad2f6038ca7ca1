"""DataDict voxels by the fastest means that can: views, the separable kernel, the general kernel, or torch."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from monai_ext.kernels import Displacement, Window, buffers, sample
from monai_ext.kernels.copying import copied
from monai_ext.kernels.exact_zeros import settle_zeros
from monai_ext.kernels.grid import Grid
from monai_ext.kernels.separable import sample_separable
from monai_ext.kernels.smoothing import smooth
from monai_ext.kernels.taps import Taps, confine, point_taps
from monai_ext.transforms._resampling import torch_path
from monai_ext.transforms._steps.modes import Mode
from monai_ext.transforms.deferred.geometry import Shape, as_numbers
from monai_ext.transforms.deferred.voxels import NUMPY_TYPES, Voxels

_KERNEL_MODES = ("linear", "nearest")


def sample_route(
    voxels: Voxels,
    route: Sequence[Window],
    shape: Shape,
    mode: Mode,
    displacement: Displacement | None = None,
    keep_dtype: bool = False,
    grid: Grid | None = None,
) -> Voxels:
    """``route`` leads from the output to the voxels' own grid, its last window. The result is float32 by default.

    ``grid`` is how MONAI would round the coordinates of a route of one window.
    """
    *through, (matrix, _, padding, fill) = route
    array = _as_array(voxels)
    if array is None or isinstance(mode, int) or mode == "bicubic":
        tensor = voxels.tensor()
        points = torch_path.output_points(shape, displacement, tensor)
        return Voxels.of(torch_path.sample_points(tensor, points, route, mode, keep_dtype))
    if grid is not None and grid.is_separable:
        return sample_lines(voxels, grid.lines(array.shape[1:], padding), mode, padding, fill, grid.mixes_in_double)

    matrix, threads = as_numbers(matrix), torch.get_num_threads()
    dtype = NUMPY_TYPES.get(voxels.dtype, np.float32) if keep_dtype else np.float32
    scales = np.diagonal(matrix)[:-1]
    # Solving for a matrix leaves rounding dust off the diagonal. Below a millionth of a voxel, it is dropped.
    is_diagonal = grid is None and (abs(matrix[:-1, :-1] - np.diag(scales)) @ shape).max() < 1e-6
    if is_diagonal and mode in _KERNEL_MODES and not through and displacement is None:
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
    return Voxels.fresh(result).cast(voxels.dtype) if keep_dtype else Voxels.fresh(result)


def sample_at(voxels: Voxels, points: torch.Tensor, mode: Mode, padding: str) -> Voxels:
    """``points`` has the shape (rank, *output)."""
    tensor, route = voxels.tensor(), [Window(np.eye(len(points) + 1), voxels.shape[1:], padding)]
    return Voxels.of(torch_path.sample_points(tensor, points.to(tensor.device), route, mode, False))


def sample_lines(
    voxels: Voxels, lines: Sequence[np.ndarray], mode: Mode, padding: str, fill: float = 0.0, in_double: bool = False
) -> Voxels:
    """DataDict at every combination of one coordinate from each axis's line."""
    shape = voxels.shape[1:]
    if not (isinstance(mode, str) and mode in _KERNEL_MODES):
        return sample_at(
            voxels, torch.stack(torch.meshgrid(*map(torch.from_numpy, lines), indexing="ij")), mode, padding
        )

    taps = [point_taps(line, size, mode, padding) for line, size in zip(lines, shape, strict=True)]
    result = sample_taps(voxels, taps, fill, in_double)
    can_cancel = in_double and mode == "linear" and len(shape) == 3 and fill == 0
    if can_cancel and voxels.is_array and result.source.min() < 0:
        if padding != "zeros":
            lines = [confine(line, size, padding, False)[0] for line, size in zip(lines, shape, strict=True)]
        settle_zeros(voxels.array(), lines, result.source)
    return result


def sample_taps(voxels: Voxels, taps: list[Taps], fill: float = 0.0, in_double: bool = False) -> Voxels:
    array = _as_array(voxels)
    if array is None:
        return Voxels.of(torch_path.apply_taps(voxels.tensor().float(), taps, fill))
    settings = {"fill": fill, "threads": torch.get_num_threads(), "any_order": True}
    only_picks = all(len(t.voxel) == 1 and (t.share is None or np.isin(t.share, (0, 1)).all()) for t in taps)
    if array.dtype == np.uint8 and fill == 0 and only_picks:  # A mask stays small.
        return Voxels(sample_separable(array, taps, dtype=np.uint8, **settings), torch.float32)  # type: ignore[arg-type]
    precision = np.float64 if in_double else np.float32
    return Voxels.fresh(sample_separable(array, taps, precision=precision, **settings))  # type: ignore[arg-type]


def smoothed(voxels: Voxels, filters: Sequence[np.ndarray], repeat_edge: bool = False) -> Voxels:
    """A float32 copy, filtered along each axis."""
    voxels = voxels.cast(torch.float32)
    if not voxels.is_array:
        return Voxels.of(torch_path.apply_filters(voxels.tensor(), filters, repeat_edge))
    array = voxels.copy()
    smooth(array, filters, repeat_edge=repeat_edge, threads=torch.get_num_threads())
    return Voxels.fresh(array)


def move_voxels(voxels: Voxels, window: Window, shape: Shape) -> Voxels:
    """Permute, flip, crop and pad, on any device and in the voxels' dtype. All but a pad is a view."""
    *columns, shifts = as_numbers(window.matrix).T.round().astype(int).tolist()
    sizes = voxels.shape[1:]
    axes, spans, flips, margins = [], [], [], []
    for column, count in zip(columns, shape, strict=True):
        flips.append(1 not in column)
        axes.append(axis := column.index(-1 if flips[-1] else 1))
        start = shifts[axis] - (count - 1 if flips[-1] else 0)
        before = min(max(-start, 0), count)
        after = min(max(start + count - sizes[axis], 0), count - before)
        spans.append(slice(max(start, 0), max(start, 0) + count - before - after))
        margins.append((after, before) if flips[-1] else (before, after))
    pads = any(map(any, margins))
    repeats_edge = window.padding == "border" and voxels.is_array and all(span.stop > span.start for span in spans)
    if pads and window.padding != "zeros" and not repeats_edge:
        return sample_route(voxels, [window], shape, "nearest", keep_dtype=True)
    moved = voxels.moved(axes, spans, flips)
    return _padded(moved, margins, shape, None if repeats_edge else window.fill) if pads else moved


def _padded(voxels: Voxels, margins: list[tuple[int, int]], shape: Shape, fill: float | None) -> Voxels:
    """With no ``fill``, the edge is repeated."""
    if fill or not voxels.is_array:
        widths = [width for pair in reversed(margins) for width in pair]
        return Voxels.of(torch.nn.functional.pad(voxels.tensor(), widths, value=fill))
    array = voxels.array()
    padded = buffers.empty((len(array), *shape), array.dtype)
    inside = [slice(None), *(slice(before, size - after) for (before, after), size in zip(margins, shape, strict=True))]
    padded[tuple(inside)] = array if array.strides[-1] == array.itemsize else copied(array)
    for axis in range(len(shape), 0, -1):
        planes, span = padded[tuple(inside[:axis])].swapaxes(0, axis), inside[axis]
        planes[: span.start] = 0 if fill == 0 else planes[span.start].copy()
        planes[span.stop :] = 0 if fill == 0 else planes[span.stop - 1].copy()
    return Voxels(padded, voxels.dtype, is_free=padded.dtype == NUMPY_TYPES[voxels.dtype])


def _as_array(voxels: Voxels) -> np.ndarray | None:
    """None if the voxels are on a GPU or a gradient must flow through them."""
    if not voxels.is_array and voxels.source.is_cpu and voxels.dtype not in NUMPY_TYPES:
        voxels = voxels.cast(torch.float32 if voxels.dtype.is_floating_point else torch.int64)
    return voxels.array() if voxels.is_array else None
