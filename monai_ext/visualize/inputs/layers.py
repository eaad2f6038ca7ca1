"""Bring an image and what lies over it into one space."""

from typing import Any, NamedTuple

import numpy as np

from monai_ext.errors import InputError
from monai_ext.io.images.grids import is_usable
from monai_ext.visualize.inputs.arrays import Located, is_default, locate, resized_affine

_MOST_2D_CHANNELS = 4


class BaseImage(NamedTuple):
    """An image of shape (C, I, J, K), where K is 1 in 2D, and the affine by which it is drawn.

    ``oriented`` tells whether that affine came with the image, and ``anatomical`` whether it describes a patient.
    ``replaced`` is the image's own affine where the caller gave another, or where that was not to RAS.
    """

    values: np.ndarray
    affine: np.ndarray
    spatial_dims: int
    oriented: bool
    anatomical: bool
    replaced: np.ndarray | None = None
    is_disoriented: bool = False


def base_image(image: Any, affine: Any, spatial_dims: int | None) -> BaseImage:
    located = locate(image)
    replaced = located.stated
    if affine is not None:
        replaced = located.affine if _has_affine(located) else None
        located = Located(located.values, locate(affine).values.astype(np.float64), anatomical=True)
    values, own = located.values, located.affine
    if spatial_dims is None:
        # Of (1, H, W) with an affine, nobody can say whether that affine's first axis is the 1 or the H.
        has_channels = values.ndim == 3 and len(values) <= (_MOST_2D_CHANNELS if affine is None else 1)
        spatial_dims = 2 if values.ndim == 2 or has_channels else 3
    if spatial_dims not in (2, 3):
        raise InputError(f"spatial_dims must be 2 or 3, not {spatial_dims!r}")
    values = _channel_first(values, spatial_dims, "image")
    if spatial_dims == 2:
        spacing = np.ones(2) if own is None or own.ndim != 2 else np.linalg.norm(own[:-1, :2], axis=0)
        spacing = spacing if spacing.shape == (2,) and np.all(np.isfinite(spacing) & (spacing > 0)) else np.ones(2)
        return BaseImage(values, np.diag([*spacing, 1.0, 1.0]), 2, False, False)
    if affine is not None and own is not None and not is_usable(own):
        raise InputError(f"affine must be a finite 4×4 matrix that is not flat, not {own.tolist()}")
    if own is None or not _has_affine(located):
        return BaseImage(values, np.eye(4), 3, False, False, None, located.is_disoriented)
    return BaseImage(values, own, 3, True, located.anatomical, replaced, located.is_disoriented)


def layer_on(base: BaseImage, layer: Any, role: str) -> tuple[np.ndarray, np.ndarray]:
    """Return a label, prediction or heat map as values of shape (C, I, J, K) and an affine.

    Without an affine of its own it must have the image's shape. Only a heat map is stretched to fit.
    """
    located = locate(layer)
    values = _channel_first(located.values, base.spatial_dims, role)
    shape, full = values.shape[1:], base.values.shape[1:]
    if base.oriented and located.affine is not None and _has_affine(located):
        own = located.affine
        if base.replaced is not None and np.allclose(own, base.replaced):
            own = base.affine
        # A network hands its input's affine on, even to an output of another size.
        if role == "label" or not np.allclose(own, base.affine):
            return values, own
    if shape != full and role != "heatmap":
        dims = base.spatial_dims
        raise InputError(f"the {role} has shape {shape[:dims]} and the image {full[:dims]}, and no affine relates them")
    return values, resized_affine(base.affine, full, shape)


def _has_affine(located: Located) -> bool:
    affine = located.affine
    return affine is not None and is_usable(affine) and (located.anatomical or not is_default(affine))


def _channel_first(values: np.ndarray, spatial_dims: int, role: str) -> np.ndarray:
    if values.ndim - spatial_dims not in (0, 1) or values.size == 0:
        raise InputError(
            f"the {role} must be one {spatial_dims}D case, with any channels first, not of shape {values.shape}"
        )
    values = values[None] if values.ndim == spatial_dims else values
    return values[..., None] if spatial_dims == 2 else values
