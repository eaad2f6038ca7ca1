"""The mixins that make a spatial transform of MONAI's ours. Its array and its dict form share one `Planner`."""

import contextlib
import inspect
import sys
import warnings
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, ClassVar

from monai.data import MetaTensor, get_track_meta
from monai.transforms import LazyTrait, MapTransform
from monai.transforms.utils import allow_missing_keys_mode
from monai.utils import TraceKeys

from monai_ext.transforms._mixins.alignment import with_alignment_switch
from monai_ext.transforms._mixins.planner import Planner
from monai_ext.transforms._mixins.subclassing import describe_like, extended
from monai_ext.transforms._steps.lazy_records import keep_settings
from monai_ext.transforms._steps.modes import DEFAULT_MODE, plain
from monai_ext.transforms._steps.step import is_ours, recorded_step
from monai_ext.transforms.deferred.bad_input import (
    check_output,
    check_volumes,
    growing_arguments,
    per_axis_arguments,
    raise_clearer,
)
from monai_ext.transforms.deferred.deferring import KEY, DataDict, Deferring, Options, call_arguments
from monai_ext.transforms.deferred.randomness import drawing
from monai_ext.transforms.deferred.volume import Unsampled, Volume, as_volume, finished, rewrapped
from monai_ext.transforms.deferred.voxels import in_full_precision
from monai_ext.transforms.label_maps import check_float32_holds, is_label_map
from monai_ext.transforms.pending import resolve_sample


class Spatial(Deferring):
    """A class names its ``planner``. A dict form that moves its keys together gets the keyword ``check_alignment``."""

    check_alignment = False
    _planner: ClassVar[type[Planner]] = Planner
    _stretches = _interpolates = False
    _examined: frozenset[Hashable] = frozenset()
    _per_axis: Mapping[str, Any] = {}
    _growing: Mapping[str, Any] = {}
    _default_mode: Any = None  # The very object that the constructor made of MONAI's default, if it was given no mode.

    def __init_subclass__(cls, planner: type[Planner] | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if planner is None:
            return

        def note_arguments(self: Spatial, given: dict[str, Any]) -> None:
            self._per_axis, self._growing = per_axis_arguments(given), growing_arguments(given)
            if cls._interpolates and given.get("mode") is None:
                self._default_mode = planner(self, {}, {}, {}).mode_holder.mode

        names = inspect.signature(cls.__init__).parameters
        cls.__init__ = extended(cls.__init__, note_arguments)  # type: ignore[method-assign]
        cls._planner, cls._stretches = planner, planner.stretches
        cls._interpolates = "mode" in names and plain(names["mode"].default) in ("bilinear", "area")
        if issubclass(cls, MapTransform):
            describe_like(cls, vars(sys.modules[cls.__module__]).get(cls.__name__[:-1]), '["image", "label"]')
            if planner.moves_keys:
                with_alignment_switch(cls)

    def _left_to_monai(self, call: Planner) -> Any:
        raise NotImplementedError

    @in_full_precision
    def _run(self, sample: DataDict, keys: Any, options: Options, resolver_is_ours: bool) -> Any:
        name, values = type(self).__name__, {key: sample[key] for key in keys}
        volumes = {key: volume for key, value in values.items() if (volume := as_volume(value))}
        check_volumes(name, volumes, self._per_axis)
        call = self._planner(self, sample, volumes, options)
        call.resolver_is_ours = resolver_is_ours
        try:
            if not (0 < len(volumes) == len(values) and all(volume.is_image for volume in volumes.values())):
                return self._left_to_monai(call)
            if call.guides and (self.check_alignment or not call.is_dict):
                call.check_guides()
            if call.can_plan() and not (self._stretches and self._keeps_the_stretch(call)):
                result = call.run()
                if call.is_dict:
                    return result
                image = [each[KEY] for each in result] if isinstance(result, list) else result[KEY]
                return (image, *call.extras) if call.extras else image
            for key, volume in volumes.items():
                check_output(key, volume, call.largest_shape(key, volume))
            return self._left_to_monai(call)
        except Exception as error:
            raise_clearer(error, name, values, volumes, self._per_axis)
            raise

    def _keeps_the_stretch(self, call: Planner) -> bool:
        """Networks have been trained on these numbers, and MONAI's own code gives them."""
        if aligns_corners := any(call.option("align_corners", key) for key in call.volumes):
            warnings.warn(
                f"before MONAI 1.6, {type(self).__name__} with align_corners=True stretches by up to half a voxel, "
                "so MONAI's own slower code runs; leave that argument out, or upgrade MONAI",
                stacklevel=1,
            )
        return aligns_corners

    def _laziness(self, call: Planner) -> dict[str, bool]:
        """MONAI's own code runs at once, as its resolver would lose settings. `keep_settings` can mend a resampling."""
        if not isinstance(self, LazyTrait):
            return {}
        are_series = call.takes_series and all(volume.rank > 3 for volume in call.volumes.values())
        can_wait = are_series and not call.resolver_is_ours and get_track_meta() and self.tracing
        return {"lazy": bool(can_wait and call.options.get("lazy", self.lazy))}

    def _find_record(self, value: Any) -> int | None:
        """The latest record by this object; or the very last, by this class, since a spawned worker has other ids."""
        history = Unsampled.of(value).volume.applied if isinstance(value, MetaTensor | Volume | Unsampled) else []
        for index in reversed(range(len(history))):
            if is_ours(history[index]) and history[index][TraceKeys.ID] == id(self):
                return index
        if not history or not is_ours(history[-1]):
            return None
        if (latest := history[-1][TraceKeys.CLASS_NAME]) != type(self).__name__:
            raise RuntimeError(f"{type(self).__name__} cannot invert data whose latest transform was {latest}")
        return len(history) - 1

    def _undo(self, key: Hashable, value: Any, index: int) -> Unsampled:
        waiting, nearest = Unsampled.of(value), self._planner.nearest()
        applied = list(waiting.volume.applied)
        step = recorded_step(record := applied.pop(index))
        if DEFAULT_MODE in (details := record[TraceKeys.EXTRA_INFO]):
            if details["align_corners"] == TraceKeys.NONE:  # Invertd has asked for nearest.
                step.mode = nearest
            elif step.mode == nearest and not is_label_map("label", waiting.sampled().voxels):
                step.mode = details[DEFAULT_MODE]  # These are scores, which are inverted by a label's history.
        try:
            return waiting.then(step.inverse(waiting.shape, waiting.volume.affine), applied)
        except ValueError as error:
            raise ValueError(f"{type(self).__name__} cannot invert {key!r}: {error}") from error


class SpatialArray(Spatial):
    """For an array transform: put this before the MONAI class among the bases, and name a ``planner`` after them."""

    def _defer(self, *args: Any, **kwargs: Any) -> Any:
        image, options = call_arguments(self, args, kwargs)
        return self._run({KEY: image}, [KEY], options, True)

    def _call(self, *args: Any, **kwargs: Any) -> Any:
        image, options = call_arguments(self, args, kwargs)
        return finished(self._run({KEY: image}, [KEY], options, False))

    def _left_to_monai(self, call: Planner) -> Any:
        is_label = call.volumes and call.chooses_mode and is_label_map("mask", call.first.voxels)
        options = {**call.options, **self._laziness(call), **({"mode": call.nearest()} if is_label else {})}
        with drawing(self):
            result = self._by_monai(rewrapped(resolve_sample(call.sample[KEY], None)), **options)
        keep_settings(result)
        return result

    def inverse(self, data: Any) -> Any:
        return finished(self._put_back(data))

    def _put_back(self, data: Any) -> Any:
        """As `inverse`, but the array that it takes or returns may be unfinished."""
        index = self._find_record(data := resolve_sample(data, None))
        return super().inverse(rewrapped(data)) if index is None else self._undo(KEY, data, index)


class SpatialDict(Spatial):
    """The same for a dict transform."""

    def _defer(self, data: Mapping[Hashable, Any], lazy: bool | None = None) -> Any:
        return self._run(dict(data), self.key_iterator(data), {} if lazy is None else {"lazy": lazy}, True)

    def _call(self, data: Mapping[Hashable, Any], lazy: bool | None = None) -> Any:
        return finished(self._run(dict(data), self.key_iterator(data), {} if lazy is None else {"lazy": lazy}, False))

    def _left_to_monai(self, call: Planner) -> Any:
        """MONAI writes history into the tensors that it is given, so it gets new wrappers."""
        sample = resolve_sample(call.sample, self.keys)
        sample = sample | {key: rewrapped(sample[key]) for key in self.key_iterator(sample)}
        result = self._by_monai(sample, **self._laziness(call))
        for key in call.volumes if call.takes_series else ():
            keep_settings(result[key])
        return result

    def _by_monai(self, data: Any, *args: Any, **kwargs: Any) -> Any:
        with drawing(self), self._modes_for(data):
            return super()._by_monai(data, *args, **kwargs)

    @contextlib.contextmanager
    def _modes_for(self, sample: DataDict) -> Iterator[None]:
        """Have MONAI's own code sample label maps by nearest. A copy would not match the id in its history."""
        volumes = {key: v for key in self.keys if self._interpolates and (v := as_volume(sample.get(key)))}
        for key, volume in volumes.items():
            check_float32_holds(type(self).__name__, key, volume)
        if not self._planner(self, sample, volumes, {}).chooses_mode:
            yield
            return
        labels = [key for key, volume in volumes.items() if is_label_map(key, volume.voxels)]
        modes = zip(self.keys, self._default_mode, strict=True)
        self.mode = tuple(self._planner.nearest() if key in labels else mode for key, mode in modes)
        try:
            yield
        finally:
            self.mode = self._default_mode

    def inverse(self, data: Mapping[Hashable, Any]) -> Any:
        return finished(self._put_back(data))

    def _put_back(self, data: Mapping[Hashable, Any]) -> Any:
        """As `inverse`, but any array that it takes or returns may be unfinished."""
        sample = resolve_sample(dict(data), self.keys)
        for key in self.key_iterator(sample):
            index = self._find_record(sample[key])
            sample[key] = self._monai_inverse(sample, key) if index is None else self._undo(key, sample[key], index)
        return sample

    def _monai_inverse(self, sample: DataDict, key: Hashable) -> Any:
        """Undo what MONAI's own code did: a call left to it, or data from a cache that it filled."""
        with drawing(self), allow_missing_keys_mode(self):
            return super().inverse({key: rewrapped(sample[key])})[key]
