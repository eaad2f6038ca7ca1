"""The mixin that makes one of MONAI's spatial array transforms ours. It shares its planning with the dict form."""

from collections.abc import Hashable, Mapping
from typing import Any

from monai.transforms import LazyTrait

from monai_ext.transforms._mixins.planned import Stepping
from monai_ext.transforms._steps.modes import SETTINGS, plain
from monai_ext.transforms._steps.step import Step
from monai_ext.transforms.deferred.bad_input import check_output, check_volumes, growing_arguments, grown, raise_clearer
from monai_ext.transforms.deferred.deferring import call_arguments, in_full_precision
from monai_ext.transforms.deferred.geometry import Shape
from monai_ext.transforms.deferred.randomness import drawing
from monai_ext.transforms.deferred.volume import Volume, as_volume, finished, rewrapped
from monai_ext.transforms.label_maps import array_is_mask, is_label_map
from monai_ext.transforms.pending import resolve_sample

KEY = "img"  # What messages call the array.

Options = Mapping[str, Any]


class PlannedArray(Stepping):
    """Put this before the MONAI class among the bases, write `_plan`, and add `drop_in`.

    ``options`` are the arguments of a call, beside the array, that are given and not None.
    """

    def _plan(self, volume: Volume, options: Options) -> Step:
        raise NotImplementedError

    def _can_plan(self, volume: Volume, options: Options) -> bool:
        return True

    def _label_key(self, key: Hashable) -> Hashable:
        return "mask" if array_is_mask.get() else key

    def _chooses_mode(self, options: Options) -> bool:
        return array_is_mask.get() and self._has_default_mode and options.get("mode") is None

    def _option(self, options: Options, name: str) -> Any:
        return options.get(name, getattr(self._defaults, name, None))

    def _settings(self, options: Options) -> dict[str, Any]:
        settings = {name: plain(self._option(options, name)) for name in SETTINGS}
        return {name: value for name, value in settings.items() if value is not None}

    def _largest_shape(self, volume: Volume, options: Options) -> Shape:
        """What MONAI's own code may make of the array, so that it is refused first if that is too large."""
        return grown(volume.shape, {**self._growing, **growing_arguments(options)})

    @in_full_precision
    def _defer(self, *args: Any, **kwargs: Any) -> Any:
        image, options = call_arguments(self, args, kwargs)
        volume, name = as_volume(image), type(self).__name__
        volumes: Any = {} if volume is None else {KEY: volume}
        check_volumes(name, volumes, self._per_axis)
        try:
            if volume is not None and volume.is_image:
                if self._guides:
                    self._check_guides({name: self._option(options, name) for name in self._guides}, volumes)
                stretches = self._stretches and self._keeps_the_stretch(self._option(options, "align_corners"))
                if self._can_plan(volume, options) and not stretches:
                    return self._transform(volume, options)
                check_output(KEY, volume, self._largest_shape(volume, options))
            eager = options | ({"lazy": False} if isinstance(self, LazyTrait) else {})
            if volume and self._chooses_mode(options) and is_label_map("mask", volume.voxels):
                eager["mode"] = self._nearest
            with drawing(self):
                return self._by_monai(rewrapped(resolve_sample(image, None)), **eager)
        except Exception as error:
            raise_clearer(error, name, {KEY: image}, volumes, self._per_axis)
            raise

    def _transform(self, volume: Volume, options: Options) -> Any:
        with drawing(self):
            step = self._plan(volume, options)
        return self._take(volume, step, options)

    def _take(self, volume: Volume, step: Step, options: Options) -> Volume:
        if self._chooses_mode(options):
            self._choose_mode("mask", volume, step)
        return self._carry_out({}, {KEY: volume}, {KEY: step}, options.get("lazy"))[KEY]

    def inverse(self, data: Any) -> Any:
        return finished(self._put_back(data))

    def _put_back(self, data: Any) -> Any:
        """As `inverse`, but a `Volume` may stand for the array that it takes or returns."""
        data = resolve_sample(data, None)
        index = self._find_record(data)
        return super().inverse(rewrapped(data)) if index is None else self._undo(KEY, data, index)
