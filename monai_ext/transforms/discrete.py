"""Logits to probabilities, those to labels, and labels to one-hot masks."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import torch
from monai import transforms as monai

from monai_ext.kernels import buffers
from monai_ext.kernels.regions import StrayValue, boxes_of
from monai_ext.transforms._mixins.intensity import IntensityTransform, PerKey, runs
from monai_ext.transforms.deferred.deferring import DataDict, Options
from monai_ext.transforms.deferred.volume import Unsampled, Volume
from monai_ext.transforms.deferred.voxels import Voxels, in_full_precision
from monai_ext.transforms.inverse_argmax import labels_after

_FUNCTIONS = ("sigmoid", "softmax", "other")
_CHOICES = ("argmax", "to_onehot", "threshold", "rounding")
_LEAST_VALUES = 2**15  # Below this, torch is done before a loop has been called.


class Activations(IntensityTransform, monai.Activations):
    """Apply a sigmoid, a softmax or a function. In a `Compose`, a softmax before an argmax takes no memory of its own.

    >>> Activations(softmax=True)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    def _change(self, volume: Volume, options: Options) -> Any:
        sigmoid, softmax, other = (options.get(name) or getattr(self, name) for name in _FUNCTIONS)
        is_softmax = softmax and not sigmoid and other is None and self.kwargs.get("dim", 0) == 0
        voxels = self._readable(volume) if is_softmax and not volume.pending else None
        return voxels and Unsampled(volume.tracked(voxels), softmax=True)


@runs("converter", Activations)
class Activationsd(PerKey, monai.Activationsd):
    def _options(self, sample: DataDict, key: Hashable) -> Options:
        return _given(self, key, _FUNCTIONS)


def _given(transform: Any, key: Hashable, names: Sequence[str]) -> Options:
    given = {name: getattr(transform, name)[transform.keys.index(key)] for name in names}
    return {name: value for name, value in given.items() if value is not None}


class AsDiscrete(IntensityTransform, monai.AsDiscrete):
    """Take the best class of each voxel, make one-hot masks of labels, or apply a threshold.

    In a `Compose`, an argmax right after `Invert` is many times faster than the two are apart.

    >>> AsDiscrete(to_onehot=3)(sample["label"]).shape
    torch.Size([3, 40, 48, 40])
    """

    def _needs_floats(self, voxels: Voxels, options: Options) -> bool:
        return False

    def _run(self, name: str, key: Hashable, image: Any, options: Options) -> Any:
        is_waiting = type(image) is Unsampled and options.get("argmax", self.argmax)
        return (is_waiting and self._discrete(image, options)) or super()._run(name, key, image, options)

    def _change(self, volume: Volume, options: Options) -> Volume | None:
        return self._discrete(Unsampled(volume), options)

    def _discrete(self, scores: Unsampled, options: Options) -> Volume | None:
        argmax, classes, threshold, rounding = (options.get(name, getattr(self, name)) for name in _CHOICES)
        volume, dtype = scores.volume, self.kwargs.get("dtype", torch.float32)
        is_plain = threshold is None and rounding is None and self.kwargs.keys() <= {"dtype"} and not volume.is_batch
        is_plain = is_plain and type(classes or 0) is int and isinstance(dtype, torch.dtype)
        if not (is_plain and (argmax or classes) and volume.rank in (2, 3)):
            return None
        labels = _best_of(scores) if argmax else _lone_channel(volume.voxels)
        if labels is None or (masks := labels[None] if classes is None else _one_hot(labels, classes)) is None:
            return None
        return volume.tracked(Voxels.fresh(masks).cast(dtype))


@in_full_precision
def _best_of(scores: Unsampled) -> np.ndarray | None:
    origin, steps = scores.volume.voxels, scores.steps
    if not (origin.is_array and origin.dtype == torch.float32 and origin.size >= (1 if steps else _LEAST_VALUES)):
        return None
    try:
        return labels_after(origin.array().astype(np.float32, copy=False), steps, scores.softmax)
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
