"""The matrix of MONAI's affine parameters, with the float32 bits that torch gives it there."""

import functools
from typing import Any

import numpy as np
import torch
from monai.transforms import create_rotate, create_scale, create_shear, create_translate
from monai.utils import ensure_tuple

from monai_ext._monai.versions import COMPOSES_SHEARS

_SHEARS = {2: [(0, 1), (1, 0)], 3: [(0, 1), (0, 2), (1, 0), (1, 2), (2, 0), (2, 1)]}
_PLANES = {"x": (1, 2), "y": (2, 0), "z": (0, 1)}


def motion_of(grid: Any, rank: int) -> np.ndarray:
    """The matrix of an ``AffineGrid``, or of a ``RandAffineGrid``'s latest draw, between positions from the middle."""
    parts = [np.eye(rank + 1)]
    if grid.rotate_params:
        parts.append(_rotation(rank, ensure_tuple(grid.rotate_params), getattr(grid, "rotate_order", "XYZ")))
    if grid.shear_params and not COMPOSES_SHEARS:
        parts.append(np.asarray(create_shear(rank, grid.shear_params)))
    elif grid.shear_params:
        shears = [np.eye(rank + 1) for _ in _SHEARS[rank]]
        for shear, place, value in zip(shears, _SHEARS[rank], ensure_tuple(grid.shear_params), strict=False):
            shear[place] = value
        parts.append(_product(shears, leftwards=True))
    if grid.translate_params:
        parts.append(np.asarray(create_translate(rank, grid.translate_params)))
    if grid.scale_params:
        parts.append(np.asarray(create_scale(rank, grid.scale_params)))
    return _product(parts[1:] or parts)


def _rotation(rank: int, angles: tuple, order: str) -> np.ndarray:
    if order != "XYZ":
        return np.asarray(create_rotate(rank, angles, backend="torch", rotate_order=order))
    planes = ["z"] if rank == 2 else "xyz"
    turns = torch.tensor([float(angle) for angle in angles[: len(planes)]], dtype=torch.float32)
    parts = []
    for plane, sine, cosine in zip(planes, turns.sin().tolist(), turns.cos().tolist(), strict=False):
        part, (a, b) = np.eye(rank + 1), _PLANES[plane]
        part[a, a], part[a, b], part[b, a], part[b, b] = cosine, -sine, sine, cosine
        parts.append(part)
    return _product(parts)


def _product(parts: list[np.ndarray], leftwards: bool = False) -> np.ndarray:
    with np.errstate(over="ignore"):
        tensors = [torch.from_numpy(part.astype(np.float32)) for part in parts]
    return functools.reduce(lambda a, b: b @ a if leftwards else a @ b, tensors).numpy()
