"""The mixins for transforms that change values and leave the grid alone. The dict form runs the array form."""

import functools
from collections.abc import Callable, Hashable, Mapping
from typing import Any, ClassVar, TypeVar

import numpy as np
import torch
from monai.data import MetaTensor, get_track_meta
from monai.utils import convert_to_tensor, get_equivalent_dtype

from monai_ext._monai.draws import is_hit
from monai_ext.registry import register
from monai_ext.transforms._mixins.subclassing import describe_like, extended
from monai_ext.transforms.deferred.bad_input import check_loaded, raise_clearer
from monai_ext.transforms.deferred.deferring import (
    KEY,
    DataDict,
    Deferring,
    Options,
    call_arguments,
    defers,
    for_randomize,
    overrides,
    recast,
)
from monai_ext.transforms.deferred.randomness import Drawing, drawing
from monai_ext.transforms.deferred.volume import Volume, as_volume, rewrapped
from monai_ext.transforms.deferred.voxels import Voxels, in_full_precision
from monai_ext.wording import counted

_FLOAT32 = (np.float32, torch.float32, "float32")


class IntensityTransform(Deferring):
    """For an array transform: put this before the MONAI class among the bases, and write `_values`."""

    _converts: ClassVar[bool] = False  # Whether MONAI's class begins by turning other floats into float32.
    _writes: ClassVar[bool] = False
    _hooks: ClassVar[tuple[str, ...]] = ()  # MONAI's private methods, which a user's subclass may have replaced.

    def _values(self, voxels: Voxels, options: Options) -> Voxels | None:
        """From float32 to float32, on the CPU. None leaves the call to MONAI's own code."""
        raise NotImplementedError

    def _change(self, volume: Volume, options: Options) -> Volume | None:
        voxels = self._readable(volume)
        voxels = voxels and self._values(voxels, options)
        return None if voxels is None else volume.tracked(voxels)

    def _needs_floats(self, voxels: Voxels, options: Options) -> bool:
        """Whether an integer image must become float32 first. MONAI would truncate and wrap around."""
        return True

    def _readable(self, volume: Volume) -> Voxels | None:
        voxels, wanted = volume.voxels, getattr(self, "dtype", np.float32)
        if (
            not voxels.is_array
            or volume.rank < 1
            or voxels.size == 0
            or volume.is_batch
            or overrides(self, *self._hooks)
        ):
            return None
        if voxels.dtype == torch.float32:
            return voxels if wanted is None or _is_float32(wanted) else None
        return voxels.cast(torch.float32) if self._converts and _is_float32(wanted) else None

    def _for_monai(self, image: Any) -> Any:
        """What MONAI's own code gets. A copy if it writes into its input, which may overlap another patch."""
        volume = as_volume(image) if self._writes else None
        return rewrapped(image if volume is None else volume.but(volume.voxels.guarded()))

    def _defer(self, *args: Any, **kwargs: Any) -> Any:
        return self._run(type(self).__name__, KEY, *call_arguments(self, args, kwargs))

    @in_full_precision
    def _run(self, name: str, key: Hashable, image: Any, options: Options) -> Any:
        """``name`` and ``key`` are for messages."""
        volume = as_volume(image)
        if volume and is_whole(dtype := volume.voxels.dtype) and self._needs_floats(volume.voxels, options):
            result = self._run(name, key, volume.but(volume.voxels.cast(torch.float32)), options)
            keeps_type = getattr(self, "dtype", np.float32) is None
            return back.but(back.voxels.cast(dtype)) if keeps_type and (back := as_volume(result)) else result
        try:
            return (volume and self._change(volume, options)) or self._by_monai(self._for_monai(image), **options)
        except Exception as error:
            raise_clearer(error, name, {key: image}, {key: volume} if volume else {}, {})
            raise


class RandomIntensityTransform(IntensityTransform, Drawing):
    """The same for a random one, whose `_values` reads what MONAI's ``randomize`` has drawn."""

    def _draw(self, image: Any, options: Options) -> None:
        self.randomize(for_randomize(self, image))

    def _change(self, volume: Volume, options: Options) -> Volume | None:
        if is_hit(self):
            return super()._change(volume, options)
        return volume.tracked(volume.voxels.cast(self._result_dtype(volume.voxels.dtype)))

    def _result_dtype(self, dtype: torch.dtype) -> torch.dtype:
        """The dtype when the step is applied, which a skipped call must give too."""
        if hasattr(self, "dtype"):
            return as_torch_dtype(self.dtype) or dtype
        return torch.float32 if self._converts or is_whole(dtype) else dtype

    def _needs_floats(self, voxels: Voxels, options: Options) -> bool:
        return is_hit(self)

    def _defer(self, *args: Any, **kwargs: Any) -> Any:
        image, options = call_arguments(self, args, kwargs)
        with drawing(self):
            if options.get("randomize", True):
                self._draw(image, options)
            drawn = recast(self)  # Another thread's draw cannot change this.
        return drawn._run(type(self).__name__, KEY, image, options | {"randomize": False})


class PerKey(Deferring):
    """For a dict transform: put this before the MONAI class among the bases, and add `runs`."""

    _inner: ClassVar[str]

    def _options(self, sample: DataDict, key: Hashable) -> Options:
        return {}

    def _defer(self, data: Mapping[Hashable, Any]) -> Any:
        sample, inner = dict(data), getattr(self, self._inner)
        if not defers(inner):
            with drawing(self):
                return self._by_monai(sample)
        return self._each(inner, sample)

    def _each(self, inner: Any, sample: DataDict, **shared: Any) -> DataDict:
        for key in self.key_iterator(sample):
            sample[key] = inner._run(type(self).__name__, key, sample[key], {**self._options(sample, key), **shared})
        return sample


class RandomPerKey(PerKey, Drawing):
    """One draw serves all keys."""

    def _each(self, inner: Any, sample: DataDict, **shared: Any) -> DataDict:
        keys = list(self.key_iterator(sample))
        with drawing(self):
            self.randomize(None)
            if not (is_hit(self) and keys):
                return sample | {key: skipped(sample[key], inner._result_dtype) for key in keys}
            check_loaded(type(self).__name__, {keys[0]: sample[keys[0]]})
            inner._draw(sample[keys[0]], {})
            drawn = recast(inner)
        return super()._each(drawn, sample, randomize=False)


Class = TypeVar("Class", bound=type[Any])


def runs(attribute: str, kind: type) -> Callable[[Class], Class]:
    """Register a dict transform, and make ours of the array form that MONAI's constructor puts in ``attribute``."""

    def decorate(cls: Class) -> Class:
        cls.__init__ = extended(
            cls.__init__, lambda self, _: setattr(self, attribute, recast(getattr(self, attribute), kind))
        )
        cls._inner = attribute
        describe_like(cls, kind)
        return register(cls)

    return decorate


def are_numbers(*values: Any) -> bool:
    """Whether torch would round each to float32 first. None stands for an argument that was left out."""
    return all(value is None or isinstance(value, int | float | np.integer | np.floating) for value in values)


def check_channels(draws: np.ndarray, voxels: Voxels) -> None:
    if draws.ndim and len(draws) < voxels.shape[0]:
        raise ValueError(
            f"the draw was for the {counted(len(draws), 'channel')} of the first key; give this one its own step"
        )


def is_whole(dtype: torch.dtype) -> bool:
    return not (dtype.is_floating_point or dtype.is_complex)


def _is_float32(dtype: Any) -> bool:
    return dtype == np.float32 if isinstance(dtype, np.dtype) else dtype in _FLOAT32


@functools.cache
def as_torch_dtype(dtype: Any) -> Any:
    return (
        dtype
        if dtype is None or isinstance(dtype, torch.dtype)
        else get_equivalent_dtype(np.dtype(dtype), torch.Tensor)
    )


def skipped(value: Any, result_dtype: Callable[[torch.dtype], torch.dtype]) -> Any:
    """What a dict transform makes of a value on a call that it skips."""
    if type(value) is MetaTensor and get_track_meta() and (dtype := value.dtype) == result_dtype(dtype):
        return value
    if volume := as_volume(value):
        return volume.tracked(volume.voxels.cast(result_dtype(volume.voxels.dtype)))
    return convert_to_tensor(value, track_meta=get_track_meta())
