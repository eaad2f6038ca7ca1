"""MONAI's own code, for the transforms that we do not speed up, behind the guards that ours have built in.

Each class here has MONAI's name, arguments and documentation. The lists say what is wrong with the original.
"""

import functools
import inspect
import itertools
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import torch
from monai import transforms as monai
from monai.utils import convert_data_type

from monai_ext.transforms._mixins.alignment import check_indices, with_alignment_switch
from monai_ext.transforms._mixins.intensity import as_torch_dtype, is_whole, skipped
from monai_ext.transforms._mixins.subclassing import extended
from monai_ext.transforms.deferred.deferring import recast
from monai_ext.transforms.deferred.volume import as_volume, finished
from monai_ext.transforms.label_maps import check_float32_holds

# They write into their input.
_WRITING = ("ProbNMS", "RandRicianNoise")
# They fail on integers, or compute in that type.
_ROUNDING = (
    *("AddCoordinateChannels", "ClipIntensityPercentiles", "DetectEnvelope", "GibbsNoise", "IntensityRemap"),
    *("KSpaceSpikeNoise", "LabelToContour", "RandGibbsNoise", "RandIntensityRemap"),
    *("RandKSpaceSpikeNoise", "RandScaleIntensityFixedMean"),
    *("SavitzkyGolaySmooth", "ScaleIntensityFixedMean", "SobelGradients"),
)
# They return floats, unless they skip the call.
_RANDOM_FLOATS = {f"{name}d" for name in (*_ROUNDING, "RandRicianNoise") if name.startswith("Rand")}
# They bring a threshold or a mask to the image's integer type first. Their result keeps that type where it fits.
_SELECTING = ("MaskIntensity", "ThresholdIntensity")
# They take equal indices for the same place: in all their keys, and in the key that this attribute names.
_PAIRING = {
    **dict.fromkeys(("ConcatItemsd", "RandSmoothDeformd"), ""),
    **dict.fromkeys(("HistogramNormalized", "MaskIntensityd"), "mask_key"),
    "AddExtremePointsChanneld": "label_key",
}


def _on_a_copy(call: Callable[[Any], Any], image: Any) -> Any:
    return call(image.clone() if isinstance(image, torch.Tensor) else np.copy(image))


def _in_floats(call: Callable[[Any], Any], image: Any, dtype: torch.dtype = torch.float32) -> Any:
    volume = as_volume(image)
    return call(convert_data_type(image, dtype=dtype)[0] if volume and is_whole(volume.voxels.dtype) else image)


def _through_float64(call: Callable[[Any], Any], image: Any) -> Any:
    volume, result = as_volume(image), _in_floats(call, image, torch.float64)
    if volume is None or not is_whole(volume.voxels.dtype):
        return result
    narrow = result.to(volume.voxels.dtype)
    return narrow if narrow.double().equal(result) else result.float()


def _subclass(base: type) -> Any:
    return type(base)(base.__name__, (base,), {"__module__": __name__, "__doc__": base.__doc__})


def _array_form(name: str, guard: Callable[[Any, Any], Any]) -> type:
    cls = _subclass(getattr(monai, name))
    first = list(inspect.signature(cls.__call__).parameters)[1]

    @functools.wraps(cls.__call__)
    def __call__(self: Any, *args: Any, **kwargs: Any) -> Any:
        image, *others = args or [kwargs.pop(first)]
        return guard(lambda given: super(cls, self).__call__(given, *others, **kwargs), image)

    cls.__call__ = __call__
    return cls


def _dict_form(name: str) -> type:
    """It runs our array form, so a call that it skips costs no copy."""
    cls = _subclass(getattr(monai, name))

    def take_array_form(self: Any, _: Any) -> None:
        for attribute, value in vars(self).items():
            if type(value) is getattr(monai, name[:-1], None) and name[:-1] in CLASSES:
                setattr(self, attribute, recast(value, CLASSES[name[:-1]]))

    @functools.wraps(cls.__call__)
    def __call__(self: Any, data: Mapping[Hashable, Any]) -> Any:
        if name in _PAIRING and self.check_alignment and getattr(self, "dim", 0) == 0:
            _check_pairs(self, data, _PAIRING[name])
        for key in self.keys if name == "RandSmoothDeformd" else ():
            if volume := as_volume(data.get(key)):
                check_float32_holds(name, key, volume)
        result = super(cls, self).__call__(data)
        return _in_one_dtype(self, result) if name in _RANDOM_FLOATS else result

    cls.__init__ = extended(cls.__init__, take_array_form)
    if name in _PAIRING or name in _RANDOM_FLOATS:
        cls.__call__ = __call__
    if name in _PAIRING:
        with_alignment_switch(cls)
    return cls


def _in_one_dtype(transform: Any, sample: dict) -> dict:
    """Give a call that was skipped the dtype of one that was not."""
    inner = next(value for value in vars(transform).values() if isinstance(value, monai.RandomizableTransform))

    def result_dtype(dtype: torch.dtype) -> torch.dtype:
        return as_torch_dtype(getattr(inner, "dtype", None)) or (torch.float32 if is_whole(dtype) else dtype)

    return finished(sample | {key: skipped(sample[key], result_dtype) for key in transform.key_iterator(sample)})


def checks_pairs(attribute: str) -> Callable[[Any], Any]:
    """Give one of our own dict transforms the guard of those in `_PAIRING`."""

    def decorate(cls: Any) -> Any:
        defer = cls._defer

        def _defer(self: Any, data: Mapping[Hashable, Any]) -> Any:
            if self.check_alignment:
                _check_pairs(self, data, attribute)
            return defer(self, data)

        cls._defer = _defer
        with_alignment_switch(cls)
        return cls

    return decorate


def _check_pairs(transform: Any, sample: Mapping[Hashable, Any], attribute: str) -> None:
    if attribute and getattr(transform, attribute) is None:  # With no guide, each key is on its own.
        return
    keys = [*transform.keys, *([getattr(transform, attribute)] if attribute else [])]
    volumes = {key: v for key in keys if (v := as_volume(sample.get(key))) and v.is_image}
    for guided, guide in itertools.combinations(volumes.items(), 2):
        check_indices(type(transform).__name__, guide, guided, sample)


CLASSES = {name: _array_form(name, _on_a_copy) for name in _WRITING}
CLASSES |= {name: _array_form(name, _in_floats) for name in _ROUNDING}
CLASSES |= {name: _array_form(name, _through_float64) for name in _SELECTING}
CLASSES |= {name: _dict_form(name) for name in [*(f"{name}d" for name in CLASSES), *_PAIRING] if hasattr(monai, name)}
globals().update(CLASSES)  # A pickle looks for them here.
