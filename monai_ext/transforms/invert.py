"""Carry a prediction back to the grid of the scan that it was made from."""

import contextlib
import copy
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai import transforms as monai
from monai.data import MetaTensor, get_track_meta
from monai.transforms.utils import allow_missing_keys_mode, has_status_keys, reset_ops_id
from monai.utils import TraceKeys, TraceStatusKeys

from monai_ext._monai.transforms import failure_of
from monai_ext.registry import register
from monai_ext.transforms._mixins.array_form import PlannedArray
from monai_ext.transforms._mixins.planned import Planned
from monai_ext.transforms.compose import Compose
from monai_ext.transforms.deferred.deferring import Deferring, recast
from monai_ext.transforms.deferred.volume import Volume, finished, rewrapped


class _Unhurried(monai.MapTransform):
    """Stands for a transform in MONAI's inverting steps, and leaves the last resamplings for when they are needed."""

    def __init__(self, transform: Any, to_tensor: Any) -> None:
        super().__init__("unused")
        self.transform, self.to_tensor = transform, to_tensor

    def __call__(self, data: Any) -> Any:
        return self.transform(data)

    def inverse(self, data: Any) -> Any:
        data = self._undone(data)
        return {key: self._typed(value) for key, value in data.items()} if isinstance(data, dict) else self._typed(data)

    def _typed(self, value: Any) -> Any:
        """MONAI would try to make a tensor of an unfinished volume too."""
        return monai.ToTensor()(value) if self.to_tensor and not isinstance(value, MetaTensor | Volume) else value

    def _undone(self, data: Any) -> Any:
        if type(self.transform) is not Compose:
            return _put_back(self.transform, data)
        if not has_status_keys(data, TraceStatusKeys.PENDING_DURING_APPLY)[0]:
            return self.transform.inverse(data)  # It says why that cannot be.
        for step in reversed(self.transform.flatten().transforms):
            try:
                data = _put_back(step, data) if isinstance(step, monai.InvertibleTransform) else data
            except Exception as error:
                raise failure_of(step) from error
        return data


def _put_back(step: Any, data: Any) -> Any:
    if type(step).inverse in (Planned.inverse, PlannedArray.inverse):
        return step._put_back(data)
    if isinstance(step, monai.MapTransform) and isinstance(data, Mapping) and data.keys().isdisjoint(step.keys):
        return data
    return step.inverse(finished(data))


def _can_wait(devices: Sequence[Any], functions: Sequence[Any], values: Iterable[Any]) -> bool:
    """Whether MONAI's step would do nothing to the inverse's result."""
    stays = all(device is None or torch.device(device).type == "cpu" for device in devices)
    are_here = all(isinstance(value, MetaTensor) and value.is_cpu for value in values)
    return stays and are_here and get_track_meta() and not any(map(callable, functions))


@register
class Invert(Deferring, monai.Invert):
    """Undo ``transform`` on an image, by the history that the image carries.

    >>> from monai_ext.transforms import Spacing
    >>> preprocessing = Spacing(pixdim=4.0)
    >>> Invert(preprocessing)(preprocessing(sample["image"])).shape
    torch.Size([1, 40, 48, 40])
    """

    def _defer(self, data: Any) -> Any:
        data, own = rewrapped(data), recast(self)
        if _can_wait([self.device], [self.post_func], [data]):
            own.transform, own.to_tensor = _Unhurried(self.transform, self.to_tensor), False
        return own._by_monai(data)


@register
class Invertd(Deferring, monai.Invertd):
    """Undo ``transform`` on ``keys``, by the history of ``orig_keys``. Plain tensors and spawned workers work too.

    >>> from monai_ext.transforms import Spacingd
    >>> preprocessing = Spacingd("image", pixdim=4.0)
    >>> coarse = preprocessing(sample)
    >>> coarse["pred"] = coarse["image"] > 150
    >>> Invertd("pred", transform=preprocessing, orig_keys="image")(coarse)["pred"].shape
    torch.Size([1, 40, 48, 40])
    """

    def _defer(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        sample, lent, own = finished(dict(data)), {}, recast(self)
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
        # MONAI reads each history from the sample as it goes, so a key that lends one must be finished.
        lends = len(self.keys) > 1 and self.keys != self.orig_keys and not set(self.keys).isdisjoint(self.orig_keys)
        has_trace = any(monai.InvertibleTransform.trace_key(key) in sample for key in self.orig_keys)
        values = [sample[key] for key in self.key_iterator(sample)]
        if (
            _can_wait(self.device, self.post_func, values)
            and len(set(self.to_tensor)) == 1
            and not (lends or has_trace)
        ):
            own.transform, own.to_tensor = _Unhurried(self.transform, self.to_tensor[0]), (False,) * len(self.keys)
        with contextlib.ExitStack() as stack:  # MONAI does this too, but does not look inside OneOf and its kin.
            for part in _parts(self.transform):
                if isinstance(part, monai.MapTransform):
                    stack.enter_context(allow_missing_keys_mode(part))
            inverted = own._by_monai(sample)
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
