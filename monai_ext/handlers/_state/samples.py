"""One sample of a batch, as arrays and affines ready to be drawn."""

from pathlib import PurePath
from typing import Any

import numpy as np

from monai_ext.handlers._state.batches import ARRAYS, first_field
from monai_ext.visualize.inputs.arrays import Located, is_default, locate, resized_affine


def item_of(field: Any, index: int, image: Located | None = None) -> Any:
    """Return a sample of a batched field, or None.

    Args:
        field: an array with a batch axis, a list of samples, or a tuple such as ``(y_pred, y)``.
        index: which sample. A batch that is too short, as an epoch's last often is, gives its nearest.
        image: the input that this is the label or prediction of.
    """
    if isinstance(field, list | tuple) and _holds_batches(field, image):
        field = first_field(field)
    if not isinstance(field, (list, tuple, *ARRAYS)) or getattr(field, "ndim", 1) == 0 or len(field) == 0:
        return None
    return field[max(-len(field), min(index, len(field) - 1))]


def finest_head(output: Any, image: Any) -> Any:
    """Return the first, finest head if deep supervision has stacked several in one sample's output."""
    return output[0] if getattr(image, "ndim", 0) == 4 and getattr(output, "ndim", 0) == 5 else output


def as_picture(item: Any, image: Located | None = None) -> Located | None:
    """Return values of shape (H, W), (C, H, W) or (C, H, W, D), or None for a class label or a row of scores."""
    if not isinstance(item, ARRAYS) or item.ndim < 2 or 0 in item.shape or max(item.shape[1:]) == 1:
        return None
    sample = locate(item)
    values = sample.values
    if values.ndim < 4 and not (image and image.values.ndim == 4 and values.shape == image.values.shape[1:]):
        return sample
    return sample._replace(values=values.reshape(-1, *values.shape[-3:]))


def covering_affine(sample: Located, image: Located | None) -> np.ndarray | None:
    """Return the sample's own affine. With none, or MONAI's default, it is taken to cover the image's space."""
    if image is None or image.affine is None or image.affine.shape != (4, 4):
        return sample.affine
    if sample.values.ndim != 4 or image.values.ndim != 4 or not (sample.affine is None or is_default(sample.affine)):
        return sample.affine
    return resized_affine(image.affine, image.values.shape[1:], sample.values.shape[1:])


def disagree(image: Located | None, label: Located | None, output: Located | None) -> bool:
    """Tell whether a label that a loss pairs with its image voxel by voxel lies elsewhere in the patient."""
    if not (image and label and image.anatomical and label.anatomical) or image.values.ndim != 4:
        return False
    partners = [each.affine for each in (image, output) if each and each.affine is not None]
    same_shape = image.values.shape[1:] == label.values.shape[1:]
    return same_shape and not any(np.allclose(np.asarray(label.affine), each, atol=0.01) for each in partners)


def short_name(name: str) -> str:
    """Return the file name with its folder, since many data sets give all their files one name."""
    return "/".join(PurePath(name).parts[-2:]).removeprefix("/")


def _holds_batches(items: list | tuple, image: Located | None) -> bool:
    first = first_field(items)
    if first is None or isinstance(first, list | tuple):
        return first is not None
    if getattr(first, "is_batch", False):
        return True
    if image is None:
        return False
    is_scores = isinstance(items, tuple) and first.ndim == 2 and tuple(first.shape) != image.values.shape[-2:]
    return is_scores or first.ndim > max(image.values.ndim, 3)
