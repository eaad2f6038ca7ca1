"""Resample, filter and pad voxels, on the back end that can read them."""

import functools
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import torch

from monai_ext.kernels import Displacement, Window
from monai_ext.kernels.exact_zeros import settle_zeros
from monai_ext.kernels.grid import Grid
from monai_ext.kernels.taps import Taps, confine, point_taps
from monai_ext.transforms._resampling import numpy_backend, torch_backend
from monai_ext.transforms._steps.modes import Mode
from monai_ext.transforms.deferred.geometry import Shape, as_numbers
from monai_ext.transforms.deferred.voxels import NUMPY_TYPES, Voxels


class Backend(Protocol):
    def interpolate(
        self,
        voxels: Voxels,
        route: Sequence[Window],
        shape: Shape,
        mode: Mode,
        displacement: Displacement | None,
        keep_dtype: bool,
        grid: Grid | None,
    ) -> Voxels: ...

    def apply_taps(self, voxels: Voxels, taps: list[Taps], fill: float, in_double: bool) -> Voxels: ...

    def smooth(self, voxels: Voxels, filters: Sequence[np.ndarray], repeat_edge: bool) -> Voxels: ...

    def pad(self, voxels: Voxels, margins: list[tuple[int, int]], fill: float | None) -> Voxels:
        """With no ``fill``, the edge is repeated."""


def _on_backend(voxels: Voxels, needs_torch: bool = False) -> tuple[Backend, Voxels]:
    """Our kernels read arrays. torch takes what is on a GPU, and what a gradient must flow through."""
    if not voxels.is_array and voxels.source.is_cpu and voxels.dtype not in NUMPY_TYPES:
        voxels = voxels.cast(torch.float32 if voxels.dtype.is_floating_point else torch.int64)
    return numpy_backend if voxels.is_array and not needs_torch else torch_backend, voxels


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
    backend, readable = _on_backend(voxels, needs_torch=isinstance(mode, int) or mode == "bicubic")
    if backend is numpy_backend and grid is not None and grid.is_separable:
        _, _, padding, fill = route[-1]
        return sample_lines(readable, grid.lines(voxels.shape[1:], padding), mode, padding, fill, grid.mixes_in_double)
    result = backend.interpolate(readable, route, shape, mode, displacement, keep_dtype, grid)
    return result.cast(voxels.dtype) if keep_dtype else result


def sample_at(voxels: Voxels, points: torch.Tensor, mode: Mode, padding: str) -> Voxels:
    """``points`` has the shape (rank, *output)."""
    tensor, route = voxels.tensor(), [Window(np.eye(len(points) + 1), voxels.shape[1:], padding)]
    points = points.movedim(0, -1).to("cpu" if isinstance(mode, int) else tensor.device)
    return Voxels.of(torch_backend.sample_points(tensor, points, route, mode, keep_dtype=False, has_ties=True))


def sample_lines(
    voxels: Voxels, lines: Sequence[np.ndarray], mode: Mode, padding: str, fill: float = 0.0, in_double: bool = False
) -> Voxels:
    """Sample at every combination of one coordinate from each axis's line."""
    shape = voxels.shape[1:]
    if mode not in ("linear", "nearest"):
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
    backend, voxels = _on_backend(voxels)
    return backend.apply_taps(voxels, taps, fill, in_double)


def smoothed(voxels: Voxels, filters: Sequence[np.ndarray], repeat_edge: bool = False) -> Voxels:
    """A float32 copy, filtered along each axis."""
    backend, voxels = _on_backend(voxels.cast(torch.float32))
    return backend.smooth(voxels, filters, repeat_edge)


def move_voxels(voxels: Voxels, window: Window, shape: Shape) -> Voxels:
    """Permute, flip, crop and pad, on any device and in the voxels' dtype. All but a pad is a view."""
    sizes = voxels.shape[1:]
    axes, spans, flips, margins = _moves(as_numbers(window.matrix).tobytes(), sizes, tuple(shape))
    pads = any(map(any, margins))
    kept = [span.stop - span.start for span in spans]
    repeats_edge = window.padding == "border" and min(kept) > 0
    if pads and window.padding != "zeros" and not repeats_edge:
        is_within = all(n == sizes[axis] or n > max(pair) for n, axis, pair in zip(kept, axes, margins, strict=True))
        if voxels.is_array or not is_within:
            return sample_route(voxels, [window], shape, "nearest", keep_dtype=True)
        mode = "reflect" if window.padding == "mirror" else "symmetric"
        return torch_backend.extend(voxels.moved(axes, spans, flips), margins, mode)
    moved = voxels.moved(axes, spans, flips)
    fill = None if repeats_edge else window.fill
    backend: Backend = numpy_backend if moved.is_array and not fill else torch_backend
    return backend.pad(moved, margins, fill) if pads else moved


@functools.lru_cache(maxsize=64)  # Each key of a sample asks for the same, and so does each flip.
def _moves(matrix: bytes, sizes: Shape, shape: Shape) -> tuple[list[int], list[slice], list[bool], list[Any]]:
    """For each output axis: the source's axis, the part of it that is kept, whether it is flipped, and its margins."""
    *columns, shifts = np.frombuffer(matrix).reshape(len(shape) + 1, -1).T.round().astype(int).tolist()
    axes, spans, flips, margins = [], [], [], []
    for column, count in zip(columns, shape, strict=True):
        flips.append(1 not in column)
        axes.append(axis := column.index(-1 if flips[-1] else 1))
        start = shifts[axis] - (count - 1 if flips[-1] else 0)
        before = min(max(-start, 0), count)
        after = min(max(start + count - sizes[axis], 0), count - before)
        spans.append(slice(max(start, 0), max(start, 0) + count - before - after))
        margins.append((after, before) if flips[-1] else (before, after))
    return axes, spans, flips, margins
