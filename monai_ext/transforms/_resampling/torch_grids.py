"""Build on a device the grids that `grids` describes, so that ``grid_sample`` decides ties as it does in MONAI."""

from collections.abc import Sequence

import numpy as np
import torch
from monai.networks.utils import to_norm_affine

from monai_ext.kernels import Window
from monai_ext.kernels.grid import Grid, Summing
from monai_ext.transforms.deferred.geometry import Shape, as_numbers


def dense_grid(grid: Grid, window: Window, shape: Shape, device: torch.device) -> torch.Tensor:
    """The argument of ``grid_sample``, in the dtype of the sampling."""
    if not grid.last_first:
        return _centred(grid, device)
    # A card may round these small products otherwise than the CPU, so they are made where MONAI makes them.
    matrix = torch.from_numpy(as_numbers(window.matrix).astype(grid.scale.dtype)).to(device)
    theta = to_norm_affine(matrix[None], window.shape, shape, grid.align_corners)[:, :-1]
    theta = torch.cat([theta[..., :-1].flip(1, 2), theta[..., -1:].flip(1)], dim=2)
    return torch.nn.functional.affine_grid(theta, [1, 1, *shape], grid.align_corners)


def _centred(grid: Grid, device: torch.device) -> torch.Tensor:
    """MONAI multiplies on the CPU. These sums round as that does, while a card's matmul may keep only ten bits."""
    matrix = grid.matrix[::-1]
    exact = np.float64 if grid.summing == Summing.FUSED else matrix.dtype  # float64 holds a product of two float32.
    terms = [np.outer(line.astype(exact), matrix[:, axis].astype(exact)) for axis, line in enumerate(grid.positions)]
    terms[0] = terms[0].astype(matrix.dtype)
    shift, scale = (torch.from_numpy(row.copy()).to(device) for row in (matrix[:, -1], grid.scale[::-1]))
    return (outer_sum(terms, shift.dtype, device).add_(shift) * scale)[None]


def outer_sum(terms: Sequence[np.ndarray], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """``result[i, j, k] = terms[0][i] + terms[1][j] + terms[2][k]``, rounded to ``dtype`` after each sum."""
    total, *others = (torch.from_numpy(term).to(device) for term in terms)
    for term in others:
        out = torch.empty((*total.shape[:-1], *term.shape), dtype=dtype, device=device)
        total = torch.add(total[..., None, :], term, out=out)
    return total
