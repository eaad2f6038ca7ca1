"""Sample a tensor by the fastest means that can: views, the separable kernel, the general kernel, or torch."""

from collections.abc import Sequence

import numpy as np
import torch

from monai_ext.kernels import Displacement, Window, sample
from monai_ext.kernels.separable import sample_separable
from monai_ext.kernels.smoothing import smooth
from monai_ext.kernels.taps import Taps, point_taps
from monai_ext.transforms._engine import torch_path
from monai_ext.transforms._engine.geometry import Shape, as_numbers
from monai_ext.transforms._engine.modes import Mode


def sample_route(
    tensor: torch.Tensor,
    route: Sequence[Window],
    shape: Shape,
    mode: Mode,
    displacement: Displacement | None = None,
    keep_dtype: bool = False,
) -> torch.Tensor:
    """``route`` leads from the output to the tensor's own grid, its last window. The result is float32 by default."""
    *through, (matrix, _, padding, fill) = route
    array = _as_array(tensor)
    if array is None or isinstance(mode, int) or mode == "bicubic":
        points = torch_path.output_points(shape, displacement, tensor)
        return torch_path.sample_points(tensor, points, route, mode, keep_dtype)

    matrix, threads = as_numbers(matrix), torch.get_num_threads()
    dtype = array.dtype if keep_dtype else np.float32
    scales = np.diagonal(matrix)[:-1]
    # Solving for a matrix leaves rounding dust off the diagonal. Below a millionth of a voxel, it is dropped.
    is_diagonal = (abs(matrix[:-1, :-1] - np.diag(scales)) @ shape).max() < 1e-6
    if is_diagonal and mode in ("linear", "nearest") and not through and displacement is None:
        lines = [
            scale * np.arange(size) + shift for scale, size, shift in zip(scales, shape, matrix[:, -1], strict=False)
        ]
        taps = [point_taps(line, size, mode, padding) for line, size in zip(lines, array.shape[1:], strict=True)]
        result = sample_separable(array, taps, fill=fill, dtype=dtype, threads=threads)
    else:
        settings = {"mode": mode, "padding": padding, "fill": fill, "dtype": dtype, "threads": threads}
        result = sample(array, matrix, shape, through=through, displacement=displacement, **settings)  # type: ignore[arg-type]
    return torch.from_numpy(result).to(tensor.dtype) if keep_dtype else torch.from_numpy(result)


def sample_lines(tensor: torch.Tensor, lines: Sequence[np.ndarray], mode: Mode, padding: str) -> torch.Tensor:
    """Sample at every combination of one coordinate from each axis's line."""
    shape = tensor.shape[1:]
    if isinstance(mode, str) and mode in ("linear", "nearest"):
        return sample_taps(tensor, [point_taps(line, n, mode, padding) for line, n in zip(lines, shape, strict=True)])
    points = torch.stack(torch.meshgrid(*map(torch.from_numpy, lines), indexing="ij")).to(tensor.device)
    return torch_path.sample_points(tensor, points, [Window(np.eye(tensor.ndim), shape, padding)], mode, False)


def sample_taps(tensor: torch.Tensor, taps: list[Taps], fill: float = 0.0) -> torch.Tensor:
    array = _as_array(tensor)
    if array is None:
        return torch_path.apply_taps(tensor.float(), taps, fill)
    return torch.from_numpy(sample_separable(array, taps, fill=fill, threads=torch.get_num_threads()))


def smoothed(tensor: torch.Tensor, filters: Sequence[np.ndarray], repeat_edge: bool = False) -> torch.Tensor:
    """A float32 copy, filtered along each axis."""
    array = _as_array(tensor)
    if array is None:
        return torch_path.apply_filters(tensor.float(), filters, repeat_edge)
    array = np.array(array, np.float32, order="C")
    smooth(array, filters, repeat_edge=repeat_edge, threads=torch.get_num_threads())
    return torch.from_numpy(array)


def move_voxels(tensor: torch.Tensor, window: Window, shape: Shape) -> torch.Tensor:
    """Permute, flip, crop and pad, on any device and in the tensor's dtype. What can be a view is one."""
    columns = as_numbers(window.matrix).T.round().astype(int).tolist()
    axes = [next(axis for axis, entry in enumerate(column) if entry) for column in columns[:-1]]
    moved = tensor if axes == sorted(axes) else tensor.permute(0, *(axis + 1 for axis in axes))

    flips: list[int] = []
    margins: list[int] = []
    for dim, (axis, count) in enumerate(zip(axes, shape, strict=True), start=1):
        size, forwards = moved.shape[dim], columns[dim - 1][axis] > 0
        start = columns[-1][axis] - (0 if forwards else count - 1)
        before = min(max(-start, 0), count)
        after = min(max(start + count - size, 0), count - before)
        if (kept := count - before - after) != size:
            moved = moved.narrow(dim, min(max(start, 0), size - kept), kept)
        flips += [] if forwards else [dim]
        margins = ([before, after] if forwards else [after, before]) + margins
    if any(margins) and window.padding != "zeros":
        return sample_route(tensor, [window], shape, "nearest", keep_dtype=True)
    moved = moved.flip(flips) if flips else moved
    return torch.nn.functional.pad(moved, margins, value=window.fill) if any(margins) else moved


def _as_array(tensor: torch.Tensor) -> np.ndarray | None:
    """None if the tensor is on a GPU or a gradient must flow through it."""
    if not tensor.is_cpu or (tensor.requires_grad and torch.is_grad_enabled()):
        return None
    return (tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor).detach().numpy()
