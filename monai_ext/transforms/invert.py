"""Carry a prediction back to the grid of the scan that it was made from."""

import contextlib
import copy
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch
from monai import config as monai_config
from monai import transforms as monai
from monai.data import MetaTensor, get_track_meta
from monai.transforms.utils import allow_missing_keys_mode, reset_ops_id
from monai.utils import TraceKeys

from monai_ext._monai.transforms import failure_of
from monai_ext.transforms._mixins.spatial import SpatialArray, SpatialDict
from monai_ext.transforms.compose import Compose
from monai_ext.transforms.deferred.deferring import Deferring, recast
from monai_ext.transforms.deferred.volume import Unsampled, Volume, as_volume, finished, rewrapped


class _DeferredInverse(monai.MapTransform):
    """Stands for a transform in MONAI's inverting steps, and returns `Unsampled` scores in place of resampling them."""

    def __init__(self, transform: Any, to_tensor: Any) -> None:
        super().__init__("unused")
        self.transform, self.to_tensor = transform, to_tensor
        self._softmaxes: list[bool] = []

    def __call__(self, data: Any) -> Any:
        return self.transform(data)

    def lend(self, value: Any) -> Any:
        """MONAI needs a tensor, so it gets the logits, and `inverse` puts the softmax back. Call it key by key."""
        self._softmaxes.append(is_waiting := type(value) is Unsampled and value.softmax and not value.steps)
        return finished(value.volume if is_waiting else value)

    def inverse(self, data: Any) -> Any:
        if self._softmaxes.pop(0):
            data = _mapped(lambda x: Unsampled(Volume(x), softmax=True), data)
        return _mapped(self._typed, self._undone(data))

    def _typed(self, value: Any) -> Any:
        """MONAI would try to make a tensor of an unfinished volume too."""
        return (
            monai.ToTensor()(value)
            if self.to_tensor and not isinstance(value, MetaTensor | Volume | Unsampled)
            else value
        )

    def _undone(self, data: Any) -> Any:
        if type(self.transform) is not Compose:
            return _put_back(self.transform, data)
        for step in reversed(self.transform.flatten().transforms):
            try:
                data = _put_back(step, data) if isinstance(step, monai.InvertibleTransform) else data
            except Exception as error:
                raise failure_of(step) from error
        return data


def _mapped(function: Callable[[Any], Any], data: Any) -> Any:
    return {key: function(value) for key, value in data.items()} if isinstance(data, dict) else function(data)


def _put_back(step: Any, data: Any) -> Any:
    if type(step).inverse in (SpatialDict.inverse, SpatialArray.inverse):
        return step._put_back(data)
    if isinstance(step, monai.MapTransform) and isinstance(data, Mapping) and data.keys().isdisjoint(step.keys):
        return data
    return step.inverse(finished(data))


def _as_it_waits(value: Any) -> Volume | None:
    return value.volume if type(value) is Unsampled else as_volume(value)


def _can_wait(
    devices: Sequence[Any], functions: Sequence[Any], values: Iterable[Any], histories: Iterable[Any]
) -> bool:
    """Whether MONAI's step would accept each history, and do nothing to the inverse's result."""
    stays = all(device is None or torch.device(device).type == "cpu" for device in devices)
    volumes = [_as_it_waits(value) for value in values]
    are_here = all(v and v.has_meta and v.voxels.is_array for v in volumes)
    lenders = [_as_it_waits(value) for value in histories]
    are_sound = all(v and v.has_meta and not any(TraceKeys.STATUSES in r for r in v.applied) for v in lenders)
    return stays and are_here and are_sound and get_track_meta() and not any(map(callable, functions))


class Invert(Deferring, monai.Invert):
    """Undo ``transform`` on an image, by the history that the image carries.

    >>> from monai_ext.transforms import Spacing
    >>> preprocessing = Spacing(pixdim=4.0)
    >>> Invert(preprocessing)(preprocessing(sample["image"])).shape
    torch.Size([1, 40, 48, 40])
    """

    def _defer(self, data: Any) -> Any:
        own = recast(self)
        if _can_wait([self.device], [self.post_func], [data], [data]):
            own.transform, own.to_tensor = _DeferredInverse(self.transform, self.to_tensor), False
            data = own.transform.lend(data)
        return own._by_monai(rewrapped(data))


class Invertd(Deferring, monai.Invertd):
    """Undo ``transform`` on ``keys``, by the history of ``orig_keys``. Plain tensors and spawned workers work too.

    >>> from monai_ext.transforms import Spacingd
    >>> preprocessing = Spacingd("image", pixdim=4.0)
    >>> coarse = preprocessing(sample)
    >>> coarse["pred"] = coarse["image"] > 150
    >>> Invertd("pred", transform=preprocessing, orig_keys="image")(coarse)["pred"].shape
    torch.Size([1, 40, 48, 40])
    """

    __init__ = monai.Invertd.__init__  # Else Python 3.10 shows the arguments of MapTransform.__new__.

    def _defer(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        sample, lent, own = dict(data), {}, recast(self)
        pairs = list(self.key_iterator(sample, self.orig_keys))
        for key, orig_key in pairs:
            original = as_volume(sample.get(orig_key))
            if not (original and original.has_meta):
                continue
            if (volume := _as_it_waits(sample[key])) and not volume.has_meta:
                sample[key] = Unsampled.of(sample[key]).sampled().tracked(track=True)
            if self._came_from_another_process(original.applied):
                lent[orig_key] = sample[orig_key]
                sample[orig_key] = original.but(applied=reset_ops_id(copy.deepcopy(original.applied)))
        if self._can_wait(sample, pairs):
            own.transform, own.to_tensor = (
                _DeferredInverse(self.transform, self.to_tensor[0]),
                (False,) * len(self.keys),
            )
            sample |= {key: own.transform.lend(sample[key]) for key, _ in pairs}
        with contextlib.ExitStack() as stack:  # MONAI does this too, but does not look inside OneOf and its kin.
            for part in _parts(self.transform):
                if isinstance(part, monai.MapTransform):
                    stack.enter_context(allow_missing_keys_mode(part))
            inverted = own._by_monai(sample)
        return inverted | {key: value for key, value in lent.items() if key not in self.keys}

    def _can_wait(self, sample: dict, pairs: Sequence[tuple[Hashable, Hashable]]) -> bool:
        """MONAI reads each history from the sample as it goes, and also keeps one that lies beside its key."""
        lends = any(key != orig_key and orig_key in self.keys for key, orig_key in pairs)
        has_trace = any(monai.InvertibleTransform.trace_key(key) in sample for key in self.orig_keys)
        values, histories = [sample[key] for key, _ in pairs], [sample.get(key) for _, key in pairs]
        is_simple = len(set(self.to_tensor)) == 1 and not (lends or has_trace or monai_config.USE_META_DICT)
        return is_simple and _can_wait(self.device, self.post_func, values, histories)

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
