"""Carry a prediction back to the grid of the scan that it was made from."""

import contextlib
import copy
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from monai import transforms as monai
from monai.data import MetaTensor
from monai.transforms.utils import allow_missing_keys_mode, reset_ops_id
from monai.utils import TraceKeys

from monai_ext.registry import register
from monai_ext.transforms.deferred.volume import rewrapped


@register
class Invertd(monai.Invertd):
    """Undo ``transform`` on ``keys``, by the history of ``orig_keys``. Plain tensors and spawned workers work too.

    >>> from monai_ext.transforms import Spacingd
    >>> preprocessing = Spacingd("image", pixdim=4.0)
    >>> coarse = preprocessing(sample)
    >>> coarse["pred"] = coarse["image"] > 150
    >>> Invertd("pred", transform=preprocessing, orig_keys="image")(coarse)["pred"].shape
    torch.Size([1, 40, 48, 40])
    """

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        sample, lent = dict(data), {}
        for key, orig_key in self.key_iterator(sample, self.orig_keys):
            original = sample.get(orig_key)
            if not isinstance(original, MetaTensor):
                continue
            if isinstance(sample[key], torch.Tensor | np.ndarray) and not isinstance(sample[key], MetaTensor):
                sample[key] = MetaTensor(sample[key])
            if self._came_from_another_process(original.applied_operations):
                lent[orig_key] = original
                sample[orig_key] = rewrapped(original)
                sample[orig_key].applied_operations = reset_ops_id(copy.deepcopy(original.applied_operations))
        with contextlib.ExitStack() as stack:  # MONAI does this too, but does not look inside OneOf and its kin.
            for part in _parts(self.transform):
                if isinstance(part, monai.MapTransform):
                    stack.enter_context(allow_missing_keys_mode(part))
            inverted = super().__call__(sample)
        return inverted | {key: value for key, value in lent.items() if key not in self.keys}

    def _came_from_another_process(self, history: list[dict]) -> bool:
        """A history names its transforms by ``id()``, and a spawned worker's copies have other ids."""
        known = {id(transform) for transform in _parts(self.transform)}
        return not any(record.get(TraceKeys.ID) in known for record in history)


def _parts(transform: Any) -> Iterator[Any]:
    yield transform
    for value in vars(transform).values():
        for part in value if isinstance(value, list | tuple) else [value]:
            if isinstance(part, monai.Transform):
                yield from _parts(part)
