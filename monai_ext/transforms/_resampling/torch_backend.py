"""The back end for GPU tensors, gradients, and the modes that only torch or SciPy has."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from scipy import ndimage

from monai_ext.kernels import Displacement, Window
from monai_ext.kernels.grid import Grid
from monai_ext.kernels.taps import Taps, confine, fill_margins
from monai_ext.transforms._steps.modes import Mode
from monai_ext.transforms.deferred.geometry import Shape
from monai_ext.transforms.deferred.voxels import Voxels, indexable


def interpolate(
    voxels: Voxels,
    route: Sequence[Window],
    shape: Shape,
    mode: Mode,
    displacement: Displacement | None,
    keep_dtype: bool,
    grid: Grid | None,
) -> Voxels:
    """Its coordinates are float32 on a GPU, where float64 is slow or missing."""
    tensor = voxels.tensor()
    dtype = torch.float64 if tensor.is_cpu else torch.float32
    lines = [torch.arange(size, dtype=dtype, device=tensor.device) for size in shape]
    points = torch.stack(torch.meshgrid(*lines, indexing="ij"))
    points = points if displacement is None else points + torch.from_numpy(displacement.dense()).to(points)
    return Voxels.of(sample_points(tensor, points, route, mode, keep_dtype))


def sample_points(
    tensor: torch.Tensor, points: torch.Tensor, route: Sequence[Window], mode: Mode, keep_dtype: bool
) -> torch.Tensor:
    """Follow the route from these points and interpolate at its end."""
    dtype, tensor = tensor.dtype, indexable(tensor)
    sharp = mode in ("nearest", "vote", 0)
    pads_itself = isinstance(mode, int) or mode == "bicubic"
    fills = []
    for window in route:
        matrix = torch.as_tensor(window.matrix).to(points)
        # Products and sums, since a GPU may run matmul with a 10-bit mantissa.
        lines = [sum(row[axis] * line for axis, line in enumerate(points)) + row[-1] for row in matrix[:-1]]
        if not (pads_itself and window is route[-1]):
            for axis, size in enumerate(window.shape):
                lines[axis], share = confine(lines[axis].nan_to_num(-1.0, 1e18, -1e18), size, window.padding, sharp)
                fills += [] if share is None else [(share, window.fill)]
        points = torch.stack(lines)

    if isinstance(mode, int):
        channels = tensor.detach().cpu().double().numpy()
        where = points.cpu().numpy()
        splines = [ndimage.map_coordinates(channel, where, order=mode, mode=route[-1].padding) for channel in channels]
        result = torch.from_numpy(np.stack(splines)).float().to(tensor.device)
    elif mode in ("linear", "bicubic"):
        result = _grid_sample(tensor, points, mode, route[-1].padding if pads_itself else "border")
    elif mode == "cubic":
        result = sum(weight * values for weight, values in _neighbours(tensor, points, cubic=True))  # type: ignore[assignment]
    else:
        result = _vote(tensor, points) if mode == "vote" else tensor[(slice(None), *points.round().long())]
    result = result if keep_dtype else result.float()

    for share, fill in reversed(fills):
        result = result if sharp else result * share.float() + torch.where(share < 1, (1 - share.float()) * fill, 0)
        result = result.masked_fill(share == 0, fill)
    return result.to(dtype) if keep_dtype else result


def apply_taps(voxels: Voxels, taps: list[Taps], fill: float, in_double: bool) -> Voxels:
    tensor = voxels.tensor().float()
    for dim, (index, weight, _) in enumerate(taps, start=1):
        picks = torch.from_numpy(index).to(tensor.device)
        shares = torch.from_numpy(weight).to(tensor).reshape(*weight.shape, *[1] * (len(taps) - dim))
        source = tensor
        tensor = first = source.index_select(dim, picks[0])
        for pick, share in zip(picks[1:], shares[1:], strict=True):
            tensor = tensor + share * (source.index_select(dim, pick) - first)
    fill_margins(tensor, taps, fill)
    return Voxels.of(tensor)


def smooth(voxels: Voxels, filters: Sequence[np.ndarray], repeat_edge: bool) -> Voxels:
    tensor = voxels.tensor()
    for dim, taps in enumerate(filters, start=1):
        lines = tensor.movedim(dim, -1)
        padded = torch.nn.functional.pad(
            lines.reshape(-1, 1, lines.shape[-1]), [len(taps) // 2] * 2, "replicate" if repeat_edge else "constant"
        )
        # Products and sums, since a GPU may run a convolution with a 10-bit mantissa.
        filtered: Any = sum(tap * padded.narrow(-1, at, lines.shape[-1]) for at, tap in enumerate(taps.tolist()))
        tensor = filtered.reshape(lines.shape).movedim(-1, dim)
    return Voxels.of(tensor)


def pad(voxels: Voxels, margins: list[tuple[int, int]], fill: float | None) -> Voxels:
    widths = [width for pair in reversed(margins) for width in pair]
    return Voxels.of(torch.nn.functional.pad(voxels.tensor(), widths, value=fill))


def _grid_sample(tensor: torch.Tensor, points: torch.Tensor, mode: str, padding: str) -> torch.Tensor:
    if mode == "bicubic" and len(points) != 2:
        raise ValueError("mode 'bicubic' is for 2D images: in 3D, choose the spline order 3")
    corners = padding == "mirror"
    sizes = zip(points, tensor.shape[1:], strict=True)
    lines = [2 * line / max(size - 1, 1) - 1 if corners else (2 * line + 1) / size - 1 for line, size in sizes]
    grid = torch.stack(lines[::-1], dim=-1)[None]
    mode, padding = "bilinear" if mode == "linear" else mode, "reflection" if corners else padding
    return torch.nn.functional.grid_sample(tensor.to(grid.dtype)[None], grid, mode, padding, corners)[0]


def _neighbours(tensor: torch.Tensor, points: torch.Tensor, cubic: bool) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """The weight and the values of each of the voxels around the points."""
    axes = []
    for line, size in zip(points, tensor.shape[1:], strict=True):
        t = (line - line.floor()).float()
        u = 1 - t
        before, after = -t * u * u / 2, -t * t * u / 2
        weights = (
            {-1: before, 0: u - 2 * before + after, 1: t - 2 * after + before, 2: after} if cubic else {0: u, 1: t}
        )
        axes.append([(weight, (line.long() + step).clip(0, size - 1)) for step, weight in weights.items()])
    for taps in itertools.product(*axes):
        yield math.prod(weight for weight, _ in taps), tensor[(slice(None), *(index for _, index in taps))]  # type: ignore[misc]


def _vote(tensor: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
    corners = list(_neighbours(tensor, points, cubic=False))
    best, most = corners[0][1], torch.zeros((), device=tensor.device)
    for _, values in corners:
        votes = torch.stack([weight * (other == values) for weight, other in corners]).sum(dim=0)
        wins = (votes > most) | ((votes == most) & (values < best))
        best, most = torch.where(wins, values, best), torch.maximum(votes, most)
    return best
