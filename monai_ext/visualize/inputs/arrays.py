"""Tensors, NIfTI images and arrays to NumPy arrays, with their affines."""

from typing import Any, NamedTuple

import numpy as np
import torch
from monai.data import MetaTensor
from nibabel.affines import from_matvec
from nibabel.nifti1 import Nifti1Header
from nibabel.spatialimages import SpatialImage
from numpy.lib.recfunctions import structured_to_unstructured

from monai_ext.errors import InputError
from monai_ext.io.images.nifti import FORM_CODES

# What takes each space's axes to RAS, under MONAI's names and NRRD's. In any other, the sides are unknown.
_SIGNS = {
    **dict.fromkeys(("ras", "right-anterior-superior"), (1, 1, 1)),
    **dict.fromkeys(("las", "left-anterior-superior"), (-1, 1, 1)),
    **dict.fromkeys(("lps", "left-posterior-superior"), (-1, -1, 1)),
}


class Located(NamedTuple):
    """Values, and the affine that takes a column (i, j, k, 1) to RAS millimetres if there is one.

    ``anatomical`` is False where the affine may have grown from MONAI's default, which says nothing of the patient.
    """

    values: np.ndarray
    affine: np.ndarray | None = None
    anatomical: bool = False
    stated: np.ndarray | None = None
    """The original affine, if it was to another space than RAS."""
    is_disoriented: bool = False
    """Whether the file leaves the patient's orientation unknown."""
    overlaps: Any = None
    """For a label map of classes that share voxels, its `Overlaps`."""

    def copy(self) -> "Located":
        return self._replace(values=self.values.copy(order="K"))


def as_array(value: Any) -> np.ndarray:
    """Return the values in a type that NumPy computes well with. The result may share memory with the input."""
    if isinstance(value, torch.Tensor):
        value = (value.as_tensor() if isinstance(value, MetaTensor) else value).detach().cpu()
        value = (value.float() if value.is_floating_point() and value.element_size() < 4 else value).numpy()
    return np.asarray(value)


def locate(value: Any) -> Located:
    """Return real numbers with any channels first. The result may share memory with the input."""
    if isinstance(value, Located):
        return value
    if isinstance(value, SpatialImage):
        values = np.asarray(value.dataobj)
        values = structured_to_unstructured(values)[..., :3] if values.dtype.names else values
        values = values.reshape(*(*values.shape, 1, 1)[:3], -1)
        unknown = isinstance(value.header, Nifti1Header) and _has_no_form(value.header)
        return Located(
            _real(np.moveaxis(values, -1, 0)), value.affine, value.affine is not None and not unknown, None, unknown
        )
    values = _real(as_array(value))
    if not isinstance(value, MetaTensor):
        return Located(values)
    affine = as_array(value.affine).astype(np.float64)
    affine = affine[0] if affine.ndim == 3 else affine
    # Only readers of formats that hold a geometry record an original affine.
    given_by_hand = not value.applied_operations and not is_default(affine)
    signs = _SIGNS.get(str(_first(value.meta.get("space", "RAS"))).lower())
    if signs is None or _has_no_form(value.meta):
        return Located(values, affine, is_disoriented=True)
    anatomical = "original_affine" in value.meta or given_by_hand
    if min(signs) > 0 or affine.shape != (4, 4):
        return Located(values, affine, anatomical)
    return Located(values, np.diag([*signs, 1.0]) @ affine, anatomical, affine)


def _has_no_form(fields: Any) -> bool:
    """With both of a NIfTI's codes at 0, a reader's affine is only a guess."""
    return all(str(_first(fields.get(code))) == "0" for code in FORM_CODES)


def _first(value: Any) -> Any:
    """Return the first sample's value from a batch's metadata, or a single sample's value as it is."""
    values = as_array(value).ravel().tolist() if isinstance(value, torch.Tensor | np.ndarray) else value
    return values[0] if isinstance(values, list | tuple) and values else values


def with_channels(values: np.ndarray) -> np.ndarray:
    return values[None] if values.ndim == 2 else values


def is_default(affine: np.ndarray) -> bool:
    return np.array_equal(affine, np.eye(len(affine)))


def resized_affine(affine: np.ndarray, old: tuple[int, ...], new: tuple[int, ...]) -> np.ndarray:
    """Return the affine of a grid of the new shape that fills the same box as one of the old shape."""
    scale = np.divide(old, new)
    return affine @ from_matvec(np.diag(scale), (scale - 1) / 2)


def thinned(values: np.ndarray, spatial_dims: int, most: int = 2**15) -> np.ndarray:
    """Return a regular sample of the voxels, for statistics that need not see every one. Short axes stay whole."""
    sides = np.array(values.shape[values.ndim - spatial_dims :])
    steps = np.ones_like(sides)
    while np.prod(-(-sides // steps)) > most:
        steps[np.argmax(sides / steps)] += 1
    index: tuple[Any, ...] = (..., *(slice(step // 2, None, step) for step in steps))
    return values[index]


def _real(values: np.ndarray) -> np.ndarray:
    kind = values.dtype.kind
    if kind not in "biufc":
        raise InputError(f"a picture needs an array of numbers, not of {values.dtype}")
    if kind == "b":
        return values.view(np.uint8)
    values = np.abs(values) if kind == "c" else values
    return values.astype(np.float32 if values.dtype == np.float16 else values.dtype.newbyteorder("="), copy=False)
