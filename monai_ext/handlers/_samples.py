"""One sample of a batch, as arrays and affines ready to be drawn."""

from typing import Any, NamedTuple

import numpy as np
from monai.data import MetaTensor

from monai_ext.handlers._batches import ARRAYS, as_array, first_field


class Sample(NamedTuple):
    """Values of shape (H, W), (C, H, W) or (C, H, W, D), and for the last an affine if one is known."""

    values: np.ndarray
    affine: np.ndarray | None


def pick(field: Any, index: int, image: Sample | None = None) -> Sample | None:
    """Return a sample of a batched field, or None if it is no picture, as a class label or a row of scores is not.

    Args:
        field: an array with a batch axis, a list of samples, or a tuple such as ``(y_pred, y)``.
        index: which sample. A batch that is too short, as an epoch's last often is, gives its nearest.
        image: the input that this is the label or prediction of.
    """
    if isinstance(field, list | tuple) and _holds_batches(field, image):
        field = first_field(field)
    if not isinstance(field, (list, tuple, *ARRAYS)) or getattr(field, "ndim", 1) == 0 or len(field) == 0:
        return None
    item = field[max(-len(field), min(index, len(field) - 1))]
    if not isinstance(item, ARRAYS):
        return None
    values = as_array(item)
    if values.ndim < 2 or values.size == 0 or max(values.shape[1:]) == 1:
        return None
    if values.dtype.kind == "c":
        values = np.abs(values)
    elif values.dtype.kind == "b":
        values = values.view(np.uint8)
    if values.ndim < 4 and not (image and image.values.ndim == 4 and values.shape == image.values.shape[1:]):
        return Sample(values, None)
    values = values.reshape(-1, *values.shape[-3:])
    return Sample(values, _affine(item, values.shape[1:], image))


def _holds_batches(items: list | tuple, image: Sample | None) -> bool:
    first = first_field(items)
    if first is None or isinstance(first, list | tuple):
        return first is not None
    if getattr(first, "is_batch", False):
        return True
    if image is None:
        return False
    is_scores = isinstance(items, tuple) and first.ndim == 2 and tuple(first.shape) != image.values.shape[-2:]
    return is_scores or first.ndim > max(image.values.ndim, 3)


def _affine(item: Any, shape: tuple[int, ...], image: Sample | None) -> np.ndarray | None:
    """Use the item's own affine. With none, or MONAI's default, it is taken to cover the image's space."""
    own = as_array(item.affine).astype(np.float64) if isinstance(item, MetaTensor) else None
    if own is not None and own.ndim == 3:
        own = own[0]
    if image is None or image.affine is None or image.affine.shape != (4, 4):
        return own
    if own is not None and not np.array_equal(own, np.eye(4)):
        return own
    return image.affine * np.append(np.divide(image.values.shape[1:], shape), 1)
