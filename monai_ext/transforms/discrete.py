"""Logits to probabilities, those to labels, and labels to one-hot masks."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import torch
from monai import transforms as monai

from monai_ext.kernels import buffers
from monai_ext.kernels.regions import StrayValue, boxes_of
from monai_ext.registry import register
from monai_ext.transforms._mixins.array_form import Options
from monai_ext.transforms._mixins.intensity import IntensityTransform, PerKey, runs
from monai_ext.transforms._mixins.planned import DataDict
from monai_ext.transforms._resampling.unsampled import Unsampled
from monai_ext.transforms.deferred.volume import Volume
from monai_ext.transforms.deferred.voxels import Voxels
from monai_ext.transforms.inverse_argmax import labels_after

_FUNCTIONS = ("sigmoid", "softmax", "other")
_CHOICES = ("argmax", "to_onehot", "threshold", "rounding")
_LEAST_VALUES = 2**15  # Below this, torch is done before a loop has been called.


@register
class Activations(IntensityTransform, monai.Activations):
    """Apply a sigmoid, a softmax or a function. In a `Compose`, a softmax before an argmax takes no memory of its own.

    >>> Activations(softmax=True)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    def _values(self, voxels: Voxels, options: Options) -> Voxels | None:
        sigmoid, softmax, other = (options.get(name) or getattr(self, name) for name in _FUNCTIONS)
        is_softmax = softmax and not sigmoid and other is None and self.kwargs.get("dim", 0) == 0
        return Unsampled(voxels, softmax=True) if is_softmax else None


@runs("converter", Activations)
class Activationsd(PerKey, monai.Activationsd):
    """Apply a sigmoid, a softmax or a function. In a `Compose`, a softmax before an argmax takes no memory of its own.

    >>> Activationsd("image", softmax=True)(sample)["image"].shape
    torch.Size([1, 40, 48, 40])
    """

    def _options(self, sample: DataDict, key: Hashable) -> Options:
        return _given(self, key, _FUNCTIONS)


def _given(transform: Any, key: Hashable, names: Sequence[str]) -> Options:
    given = {name: getattr(transform, name)[transform.keys.index(key)] for name in names}
    return {name: value for name, value in given.items() if value is not None}


@register
class AsDiscrete(IntensityTransform, monai.AsDiscrete):
    """Take the best class of each voxel, make one-hot masks of labels, or apply a threshold.

    In a `Compose`, an argmax right after `Invert` is many times faster than the two are apart.

    >>> AsDiscrete(to_onehot=3)(sample["label"]).shape
    torch.Size([3, 40, 48, 40])
    """

    def _needs_floats(self, voxels: Voxels, options: Options) -> bool:
        return False

    def _change(self, volume: Volume, options: Options) -> Volume | None:
        argmax, classes, threshold, rounding = (options.get(name, getattr(self, name)) for name in _CHOICES)
        is_plain = threshold is None and rounding is None and self.kwargs.keys() <= {"dtype"} and not volume.is_batch
        voxels = volume.voxels
        if not (is_plain and (argmax or classes) and len(voxels.shape) in (3, 4) and type(classes or 0) is int):
            return None
        labels = _best_of(voxels) if argmax else _lone_channel(voxels)
        if labels is None or (masks := labels[None] if classes is None else _one_hot(labels, classes)) is None:
            return None
        dtype = self.kwargs.get("dtype", torch.float32)
        if not isinstance(dtype, torch.dtype):
            return None
        return volume.tracked(Voxels.fresh(masks).cast(dtype))


def _best_of(voxels: Voxels) -> np.ndarray | None:
    waiting = voxels if isinstance(voxels, Unsampled) else Unsampled(voxels)
    origin, steps = waiting.origin, waiting.steps
    if not (origin.is_array and origin.dtype == torch.float32 and origin.size >= (1 if steps else _LEAST_VALUES)):
        return None
    try:
        return labels_after(origin.array().astype(np.float32, copy=False), steps, waiting.softmax)
    except FloatingPointError:
        return None


def _lone_channel(voxels: Voxels) -> np.ndarray | None:
    return voxels.array()[0] if voxels.is_array and voxels.shape[0] == 1 and voxels.size >= _LEAST_VALUES else None


def _one_hot(labels: np.ndarray, classes: int) -> np.ndarray | None:
    try:
        boxes = boxes_of(labels, max(classes, 0))
    except StrayValue:
        return None
    masks = buffers.empty((classes, *labels.shape), np.uint8)
    masks[:] = 0
    for number, box in enumerate(boxes):
        if box:
            np.equal(labels[box], number, out=masks[number].view(bool)[box])
    return masks


@runs("converter", AsDiscrete)
class AsDiscreted(PerKey, monai.AsDiscreted):
    """Take the best class of each voxel, make one-hot masks of labels, or apply a threshold.

    In a `Compose`, an argmax right after `Invertd` is many times faster than the two are apart.

    >>> AsDiscreted("label", to_onehot=3)(sample)["label"].shape
    torch.Size([3, 40, 48, 40])
    """

    def _options(self, sample: DataDict, key: Hashable) -> Options:
        return _given(self, key, _CHOICES)
