"""The back end for GPU tensors, gradients, and the modes that only torch or SciPy has.

On a GPU each operation is a pass over memory, so these use few, and those that MONAI would wherever it has a way.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from monai.networks.layers import separable_filtering
from scipy import ndimage

from monai_ext.kernels import Displacement, Window
from monai_ext.kernels.grid import Grid
from monai_ext.kernels.taps import Taps, fill_margins
from monai_ext.transforms._resampling.torch_grids import dense_grid, outer_sum
from monai_ext.transforms._steps.modes import Mode
from monai_ext.transforms.deferred.geometry import Shape, as_numbers
from monai_ext.transforms.deferred.voxels import Voxels, indexable

_GRID_MODES = {"nearest": "nearest", "linear": "bilinear", "bicubic": "bicubic"}
_SHARP_MODES = ("nearest", "vote", 0)
_TORCH_PADS = {"edge": "replicate", "reflect": "reflect", "wrap": "circular"}


def _read(voxels: Voxels) -> torch.Tensor:
    """Unlike `Voxels.tensor`, this makes no copy of what a cache holds."""
    return voxels.tensor() if voxels.is_array else voxels.source


def _has_double(device: torch.device) -> bool:
    return device.type != "mps"


def takes_grid(voxels: Voxels, mode: Mode) -> bool:
    """Whether `sample_grid` can sample these through one of MONAI's grids."""
    return mode in _GRID_MODES and (voxels.is_array or _has_double(voxels.source.device))


def sample_grid(voxels: Voxels, grid: torch.Tensor, mode: Mode, padding: str, corners: bool) -> Voxels:
    """``grid`` is as ``grid_sample`` takes it, and its dtype is that of the sampling."""
    return Voxels.of(_grid_sample(_read(voxels), grid, mode, padding, corners).float())


def interpolate(
    voxels: Voxels,
    route: Sequence[Window],
    shape: Shape,
    mode: Mode,
    displacement: Displacement | None,
    keep_dtype: bool,
    grid: Grid | None,
) -> Voxels:
    tensor, last = _read(voxels), route[-1]
    if grid is not None and takes_grid(voxels, mode) and not (last.fill or keep_dtype):
        return sample_grid(voxels, dense_grid(grid, last, shape, tensor.device), mode, last.padding, grid.align_corners)

    device = torch.device("cpu") if isinstance(mode, int) else tensor.device
    has_ties = mode in _SHARP_MODES and displacement is None
    dtype = torch.float64 if device.type == "cpu" or (has_ties and _has_double(device)) else torch.float32
    matrix = as_numbers(route[0].matrix)[:-1]
    terms = [np.outer(np.arange(size), matrix[:, axis]) for axis, size in enumerate(shape)]
    terms[0] += matrix[:, -1]
    points = outer_sum([term.astype(str(dtype).removeprefix("torch.")) for term in terms], dtype, device)
    if displacement is not None:
        _add_products(points, torch.as_tensor(displacement.dense()).to(device), matrix)
    return Voxels.of(sample_points(tensor, points, route, mode, keep_dtype, has_ties))


def _add_products(points: torch.Tensor, lines: torch.Tensor, matrix: np.ndarray) -> torch.Tensor:
    """Add ``matrix @ lines`` term by term, since a GPU may run matmul with a 10-bit mantissa."""
    for line, column in zip(lines, torch.tensor(matrix.T).to(points), strict=False):
        points.addcmul_(line[..., None], column)
    return points


def sample_points(
    tensor: torch.Tensor, points: torch.Tensor, route: Sequence[Window], mode: Mode, keep_dtype: bool, has_ties: bool
) -> torch.Tensor:
    """Follow the route from these points, (*output, rank) in its first window, and interpolate at its end."""
    dtype, tensor, last = tensor.dtype, indexable(tensor), route[-1]
    # grid_sample rounds both the coordinates and the values, so whole voxels are picked by index where that matters.
    by_grid = mode in _GRID_MODES and not (mode == "nearest" and (has_ties or keep_dtype))
    pads_itself = isinstance(mode, int) or mode == "bicubic" or (by_grid and last.fill == 0)
    fills = []
    for number, window in enumerate(route):
        if number:
            matrix = as_numbers(window.matrix)[:-1]
            shifts = torch.tensor(matrix[:, -1]).to(points).expand_as(points).clone()
            points = _add_products(shifts, points.movedim(-1, 0), matrix)
        if not (pads_itself and number == len(route) - 1):
            points, share = _confined(points, window, mode in _SHARP_MODES)
            fills += [] if share is None else [(share.to(tensor.device), window.fill)]

    if isinstance(mode, int):
        channels, where = tensor.detach().cpu().double().numpy(), points.movedim(-1, 0).numpy(force=True)
        splines = [ndimage.map_coordinates(channel, where, order=mode, mode=last.padding) for channel in channels]
        result = torch.from_numpy(np.stack(splines)).float().to(tensor.device)
    elif by_grid:
        padding = last.padding if pads_itself else "border"
        result = _grid_sample(
            tensor, _normalised(points, tensor.shape[1:], padding), mode, padding, padding == "mirror"
        )
    else:
        result = _gathered(tensor, points.nan_to_num(0.0).movedim(-1, 0), mode)
    result = result if keep_dtype else result.float()

    for share, fill in reversed(fills):
        if share.dtype == torch.bool:
            result = result.masked_fill(share, fill)
        else:
            result = (result * share + (1 - share) * fill if fill else result * share).masked_fill(share == 0, fill)
    return result.to(dtype) if keep_dtype else result


def _confined(points: torch.Tensor, window: Window, sharp: bool) -> tuple[torch.Tensor, torch.Tensor | None]:
    """As `confine`, for all axes at once. A sharp mode gets, in place of the shares, where the fill goes."""
    top = torch.tensor([size - 1 for size in window.shape]).to(points)
    if window.padding not in ("zeros", "border"):
        margin = 0.5 if window.padding == "reflection" else 0.0
        period = (2 * (top + 2 * margin)).clamp(min=1)
        points = points + margin
        points = points.addcmul_((points / period).round_(), period, value=-1).abs_().sub_(margin)
    inside = points.clamp(torch.zeros_like(top), top)
    if window.padding != "zeros":
        return inside, None
    if sharp:
        return inside, (points.round() != inside.round()).any(-1)
    return inside, (1 - (points - inside).abs_()).clamp_(min=0).prod(-1).float()


def _normalised(points: torch.Tensor, source: Sequence[int], padding: str) -> torch.Tensor:
    sizes = torch.tensor(source[::-1]).to(points)
    scale, shift = (2 / (sizes - 1).clamp(min=1), 0 * sizes - 1) if padding == "mirror" else (2 / sizes, 1 / sizes - 1)
    return torch.addcmul(shift, points.flip(-1), scale)[None]


def _grid_sample(tensor: torch.Tensor, grid: torch.Tensor, mode: Any, padding: str, corners: bool) -> torch.Tensor:
    if mode == "bicubic" and tensor.ndim != 3:
        raise ValueError("mode 'bicubic' is for 2D images: in 3D, choose the spline order 3")
    padding = "reflection" if padding == "mirror" else padding
    return torch.nn.functional.grid_sample(tensor.to(grid.dtype)[None], grid, _GRID_MODES[mode], padding, corners)[0]


def resized(voxels: Voxels, shape: Shape, mode: str, keeps_corners: bool) -> Voxels:
    batch = _read(voxels).float()[None]
    return Voxels.of(torch.nn.functional.interpolate(batch, shape, mode=mode, align_corners=keeps_corners or None)[0])


def apply_taps(voxels: Voxels, taps: list[Taps], fill: float, in_double: bool) -> Voxels:
    tensor = _read(voxels).float()
    for dim, (index, weight, _) in enumerate(taps, start=1):
        picks = torch.from_numpy(index).to(tensor.device)
        shares = torch.from_numpy(weight).to(tensor).reshape(*weight.shape, *[1] * (len(taps) - dim))
        source = tensor
        tensor = first = source.index_select(dim, picks[0])
        for pick, share in zip(picks[1:], shares[1:], strict=True):
            tensor = torch.addcmul(tensor, share, source.index_select(dim, pick) - first)
    fill_margins(tensor, taps, fill)
    return Voxels.of(tensor)


def smooth(voxels: Voxels, filters: Sequence[np.ndarray], repeat_edge: bool) -> Voxels:
    tensor = _read(voxels)
    kernels = [torch.tensor(taps).to(tensor) for taps in filters]
    return Voxels.of(separable_filtering(tensor[None], kernels, "replicate" if repeat_edge else "zeros")[0])


def pad(voxels: Voxels, margins: list[tuple[int, int]], fill: float | None) -> Voxels:
    if fill is None:
        return extend(voxels, margins, "edge")
    return Voxels.of(torch.nn.functional.pad(_read(voxels), _widths(margins), value=fill))


def extend(voxels: Voxels, margins: list[tuple[int, int]], mode: Any) -> Voxels:
    """Pad with the image's own voxels, by one of the modes of ``np.pad``."""
    tensor = _read(voxels)
    if mode in _TORCH_PADS:
        with suppress(RuntimeError):  # torch lacks some dtypes, and margins that are wider than the image.
            return Voxels.of(torch.nn.functional.pad(tensor, _widths(margins), _TORCH_PADS[mode]))
    lines = [np.pad(np.arange(size), pair, mode) for size, pair in zip(tensor.shape[1:], margins, strict=True)]
    picks: list[Any] = [torch.from_numpy(line).to(tensor.device) for line in np.ix_(*lines)]
    return Voxels.of(indexable(tensor)[(slice(None), *picks)].to(tensor.dtype))


def _widths(margins: list[tuple[int, int]]) -> list[int]:
    return [width for pair in reversed(margins) for width in pair]


def _gathered(tensor: torch.Tensor, points: torch.Tensor, mode: Mode) -> Any:
    if mode == "cubic":
        return sum(weight * values for weight, values in _neighbours(tensor, points, cubic=True))
    return _vote(tensor, points) if mode == "vote" else tensor[(slice(None), *points.round_().long())]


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
