"""Keeping only the largest connected component of a class."""

from collections.abc import Collection

import numpy as np

from monai_ext.cohort.label_set import LabelSet
from monai_ext.errors import InputError
from monai_ext.segmentation.masks import Classes


def keep_largest(labels: np.ndarray, label_set: LabelSet, names: Collection[str]) -> np.ndarray:
    """The label map with one component of each named class. Voxels that share a corner are connected.

    A voxel that leaves a region also leaves those inside it, and stays in those around it. ``labels`` is not changed.
    """
    from scipy import ndimage

    check_class_names(names, label_set)
    classes = Classes(labels, label_set) if names else None
    kept = labels
    for name, values in zip(label_set.names[1:], label_set.members, strict=True):
        if not (classes and name in names and (region := classes.region(values))):
            continue
        # SciPy is several times as fast along the order of memory.
        axes = np.argsort(np.negative(region.inside.strides), kind="stable")
        inside = region.inside.transpose(axes)
        components, count = ndimage.label(inside, np.ones((3,) * labels.ndim))
        if count < 2:
            continue
        numbers = components[inside]
        inside[inside] = numbers != np.bincount(numbers).argmax()
        kept = labels.copy(order="K") if kept is labels else kept
        part = kept[region.box]
        part[region.inside] = _values_outside(values, label_set)[part[region.inside]]
        classes = Classes(kept, label_set) if label_set.regions else classes
    return kept


def check_class_names(names: Collection[str], label_set: LabelSet) -> None:
    for name in names:
        if name not in label_set.names[1:]:
            raise InputError(f"largest_component has {name!r}, and the classes are {', '.join(label_set.names[1:])}")


def _values_outside(removed: Collection[int], label_set: LabelSet) -> np.ndarray:
    """By label value, what a voxel becomes when it may have none of the removed values."""
    table = np.zeros(max(label_set.known) + 1, label_set.dtype)
    for value, members in zip(label_set.values[1:], label_set.members, strict=True):
        if value not in removed:
            table[list(members)] = value
    return table
