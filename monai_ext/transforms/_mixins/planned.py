"""The mixins that make a MONAI spatial transform ours: it draws as MONAI's does, and plans a `Step` for each key."""

import contextlib
import contextvars
import functools
import inspect
import math
import warnings
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, ClassVar, TypeVar

import torch
from monai.data import MetaTensor, get_track_meta
from monai.transforms import LazyTrait
from monai.transforms.utils import allow_missing_keys_mode
from monai.utils import LazyAttr, TraceKeys

from monai_ext.registry import register
from monai_ext.transforms._mixins.advice import advise
from monai_ext.transforms._mixins.alignment import check_alignment, check_guides, with_alignment_switch
from monai_ext.transforms._resampling.unsampled import Unsampled
from monai_ext.transforms._steps.modes import DEFAULT_MODE, SETTINGS, plain
from monai_ext.transforms._steps.step import Step, is_ours, recorded_step
from monai_ext.transforms.deferred.bad_input import (
    check_output,
    check_volumes,
    growing_arguments,
    grown,
    per_axis_arguments,
    raise_clearer,
)
from monai_ext.transforms.deferred.deferring import Deferring, in_full_precision
from monai_ext.transforms.deferred.geometry import Shape
from monai_ext.transforms.deferred.randomness import drawing
from monai_ext.transforms.deferred.volume import FROM_PLAIN_ARRAY, Record, Volume, as_volume, finished, rewrapped
from monai_ext.transforms.label_maps import check_float32_holds, is_label_map
from monai_ext.transforms.pending import pending_record, resolve_sample, resolve_volume

DataDict = dict[Hashable, Any]
Volumes = dict[Hashable, Volume]
Steps = dict[Hashable, Step]


# True while our Compose runs, whose resolver can finish what MONAI's cannot.
resolver_is_ours = contextvars.ContextVar("resolver_is_ours", default=False)


class Stepping(Deferring):
    """Carries out, records and undoes steps, for the dict and the array transforms alike."""

    check_alignment = False
    _moves_keys: ClassVar[bool] = False
    _rotates: ClassVar[bool] = False
    _resizes: ClassVar[bool] = False
    _interpolates = False
    _examined: frozenset[Hashable] = frozenset()
    _per_axis: Mapping[str, Any] = {}
    _growing: Mapping[str, Any] = {}
    _guides: ClassVar[tuple[str, ...]] = ()  # The arguments that name or hold what places the step, such as a mask.
    _may_pad: ClassVar[bool] = False
    _stretches = False  # Whether the installed MONAI's class has the fault that `_keeps_the_stretch` names.
    _default_mode: Any = None  # The very object that the constructor made of MONAI's default, if it was given no mode.

    @property
    def _defaults(self) -> Any:
        """The object whose attributes stand in for the options that a call does not give."""
        return self

    @property
    def _has_default_mode(self) -> bool:
        return self._default_mode is not None and self._defaults.mode is self._default_mode

    @property
    def _nearest(self) -> str:
        """The mode that goes by voxel centres."""
        return "nearest-exact" if self._resizes else "nearest"

    def _label_key(self, key: Hashable) -> Hashable:
        """The name that says whether this is a label map."""
        return key

    def _choose_mode(self, key: Hashable, volume: Volume, step: Any) -> None:
        """For a step that was given no mode: sample a label map by nearest."""
        if step.mode is None:
            return
        step.notes = step.notes | {DEFAULT_MODE: step.mode}
        if is_label_map(key, volume.voxels):
            step.mode = self._nearest
            if self._resizes:
                step.sigmas = None

    def _keeps_the_stretch(self, aligns_corners: Any) -> bool:
        """Networks have been trained on these numbers, and MONAI's own code gives them."""
        if aligns_corners:
            warnings.warn(
                f"before MONAI 1.6, {type(self).__name__} with align_corners=True stretches by up to half a voxel, "
                "so MONAI's own slower code runs; leave that argument out, or upgrade MONAI",
                stacklevel=1,
            )
        return bool(aligns_corners)

    def _check_guides(self, guides: Mapping[Hashable, Any], volumes: Volumes) -> None:
        images = {key: guide for key, value in guides.items() if (guide := as_volume(value)) and guide.is_image}
        check_guides(type(self).__name__, images, volumes, may_pad=self._may_pad)

    def _carry_out(self, sample: DataDict, volumes: Volumes, steps: Steps, lazy: bool | None) -> DataDict:
        name, tracing = type(self).__name__, self.tracing
        lazy = isinstance(self, LazyTrait) and (self.lazy if lazy is None else lazy)
        if self.check_alignment and not all(step.skipped for step in steps.values()):
            check_alignment(name, volumes, steps)
        for key, step in steps.items():
            volume = volumes[key]
            if step.mode is not None:
                if not math.isfinite(step.matrix.sum()):
                    raise ValueError(f"its matrix is not finite: {step.matrix.tolist()}")
                self._advise(key, volume, step)
            if step.gives_float32 and not _will_be_resampled(volume):
                check_float32_holds(name, self._label_key(key), volume)
            record = self._record(step, tracing)
            if not volume.has_meta:
                record[FROM_PLAIN_ARRAY] = True
            if lazy and (resolver_is_ours.get() or (get_track_meta() and step.fill == 0)):
                if step.to_float and not resolver_is_ours.get():  # Otherwise it waits, and converts only the patch.
                    volume = volume.but(volume.voxels.cast(torch.float32))
                sample[key] = volume.deferring(pending_record(record, step, volume))
            else:
                sample[key] = resolve_volume(key, volume, last=(step, record))
        return sample

    def _advise(self, key: Hashable, volume: Volume, step: Step) -> None:
        if key not in self._examined:
            self._examined |= {key}
            advise(type(self).__name__, key, volume, step, self._rotates, self._resizes)

    def _record(self, step: Step, tracing: bool) -> Record:
        return {
            TraceKeys.CLASS_NAME: type(self).__name__,
            TraceKeys.ID: id(self),
            TraceKeys.TRACING: tracing,
            TraceKeys.DO_TRANSFORM: not step.skipped,
            TraceKeys.ORIG_SIZE: step.source_shape,
            TraceKeys.LAZY: False,
            TraceKeys.EXTRA_INFO: step.describe(),
        }

    def _find_record(self, value: Any) -> int | None:
        """The latest record by this object; or the very last, by this class, since a spawned worker has other ids."""
        history = Volume(value).applied if isinstance(value, MetaTensor) else getattr(value, "applied", [])
        for index in reversed(range(len(history))):
            if is_ours(history[index]) and history[index][TraceKeys.ID] == id(self):
                return index
        if not history or not is_ours(history[-1]):
            return None
        if history[-1][TraceKeys.CLASS_NAME] != type(self).__name__:
            latest = history[-1][TraceKeys.CLASS_NAME]
            raise RuntimeError(f"{type(self).__name__} cannot invert data whose latest transform was {latest}")
        return len(history) - 1

    def _undo(self, key: Hashable, value: MetaTensor | Volume, index: int) -> Volume:
        volume = value if isinstance(value, Volume) else Volume(value)
        applied = list(volume.applied)
        step = recorded_step(record := applied.pop(index))
        if DEFAULT_MODE in (details := record[TraceKeys.EXTRA_INFO]):
            if details["align_corners"] == TraceKeys.NONE:  # Invertd has asked for nearest.
                step.mode = self._nearest
            elif step.mode == self._nearest and not is_label_map("label", volume.voxels):
                step.mode = details[DEFAULT_MODE]  # Scores, by a label's history.
        try:
            steps = step.inverse(volume.voxels.shape[1:], volume.affine)
        except ValueError as error:
            raise ValueError(f"{type(self).__name__} cannot invert {key!r}: {error}") from error
        affine = volume.moved_affine([step.matrix for step in steps])
        return volume.replaced(Unsampled(volume.voxels, steps), affine, applied)


def _will_be_resampled(volume: Volume) -> bool:
    return bool(volume.pending) and volume.pending[-1].get(LazyAttr.INTERP_MODE) is not None


class Planned(Stepping):
    """For a dict transform: put this before the MONAI class among the bases, write `_plan`, and add `drop_in`."""

    _moves_keys = True  # False where keys on different grids are the point, or come to no harm.

    def _plan(self, volumes: Volumes, sample: DataDict) -> Steps:
        """Make MONAI's draws, in MONAI's order, and say what happens to each key. No voxel is computed here."""
        raise NotImplementedError

    def _can_plan(self, volumes: Volumes) -> bool:
        """False for the rare arguments that are left to MONAI's own code."""
        return True

    def _largest_shape(self, key: Hashable, volume: Volume, sample: DataDict) -> Shape:
        """What MONAI's own code may make of the key, so that it is refused first if that is too large."""
        return grown(volume.shape, self._growing)

    @in_full_precision
    def _defer(self, data: Mapping[Hashable, Any], lazy: bool | None = None) -> Any:
        sample, name = dict(data), type(self).__name__
        values = {key: as_volume(sample[key]) for key in self.key_iterator(sample)}
        volumes = {key: volume for key, volume in values.items() if volume is not None}
        check_volumes(name, volumes, self._per_axis)
        are_images = 0 < len(volumes) == len(values) and all(volume.is_image for volume in volumes.values())
        try:
            if not are_images:
                return self._leave_to_monai(sample)
            if self._can_plan(volumes) and not (self._stretches and self._keeps_the_stretch(any(self.align_corners))):
                result = self._transform(sample, volumes, lazy)
            else:
                for key, volume in volumes.items():
                    check_output(key, volume, self._largest_shape(key, volume, sample))
                result = self._leave_to_monai(sample)
            if self._guides and self.check_alignment:
                self._check_guide_keys(data, volumes)
            return result
        except Exception as error:
            raise_clearer(error, name, {key: sample[key] for key in values}, volumes, self._per_axis)
            raise

    def _check_guide_keys(self, sample: Mapping[Hashable, Any], volumes: Volumes) -> None:
        guides = {key: sample[key] for argument in self._guides if (key := getattr(self, argument)) in sample}
        # Keys of one shape that have moved together need no second look.
        if guides.keys() - volumes.keys() or len({volume.shape for volume in volumes.values()}) > 1:
            self._check_guides(guides, volumes)

    def _transform(self, sample: DataDict, volumes: Volumes, lazy: bool | None) -> Any:
        with drawing(self):
            steps = self._plan(volumes, sample)
            for key in steps if self._has_default_mode else ():
                self._choose_mode(key, volumes[key], steps[key])
        return self._carry_out(sample, volumes, steps, lazy)

    def inverse(self, data: Mapping[Hashable, Any]) -> Any:
        return finished(self._put_back(data))

    def _put_back(self, data: Mapping[Hashable, Any]) -> Any:
        """As `inverse`, but a `Volume` may stand for any array that it takes or returns."""
        sample = resolve_sample(dict(data), self.keys)
        for key in self.key_iterator(sample):
            index = self._find_record(sample[key])
            sample[key] = self._monai_inverse(sample, key) if index is None else self._undo(key, sample[key], index)
        return sample

    def _settings(self, key: Hashable) -> dict[str, Any]:
        """The key's mode, padding and corner alignment, as far as the transform has them."""
        index = self.keys.index(key)
        settings = {name: plain(getattr(self, name)[index]) for name in SETTINGS if hasattr(self, name)}
        return {name: value for name, value in settings.items() if value is not None}

    def _leave_to_monai(self, sample: DataDict) -> Any:
        """MONAI writes history into the tensors that it is given, so it gets new wrappers."""
        sample = resolve_sample(sample, self.keys)
        sample.update({key: rewrapped(sample[key]) for key in self.key_iterator(sample)})
        with drawing(self):
            return self._by_monai(sample, **{"lazy": False} if isinstance(self, LazyTrait) else {})

    def _by_monai(self, data: Any, *args: Any, **kwargs: Any) -> Any:
        with drawing(self), self._modes_for(data):
            return super()._by_monai(data, *args, **kwargs)

    @contextlib.contextmanager
    def _modes_for(self, sample: DataDict) -> Iterator[None]:
        """Have MONAI's own code sample label maps by nearest. A copy would not match the id in its history."""
        volumes = {key: v for key in self.keys if self._interpolates and (v := as_volume(sample.get(key)))}
        for key, volume in volumes.items():
            check_float32_holds(type(self).__name__, key, volume)
        if not self._has_default_mode:
            yield
            return
        labels = [key for key, volume in volumes.items() if is_label_map(key, volume.voxels)]
        modes = zip(self.keys, self._default_mode, strict=True)
        self.mode = tuple(self._nearest if key in labels else mode for key, mode in modes)
        try:
            yield
        finally:
            self.mode = self._default_mode

    def _monai_inverse(self, sample: DataDict, key: Hashable) -> Any:
        """Undo what MONAI's own code did: a call left to it, or data from a cache that it filled."""
        with drawing(self), allow_missing_keys_mode(self):
            return super().inverse({key: rewrapped(sample[key])})[key]


Class = TypeVar("Class", bound=type[Stepping])


def drop_in(cls: Class) -> Class:
    """Register the class and, if it moves its keys together, give it the keyword ``check_alignment``."""
    construct = cls.__init__
    names = inspect.signature(construct).parameters

    @functools.wraps(construct)
    def __init__(self: Stepping, *args: Any, **kwargs: Any) -> None:
        construct(self, *args, **kwargs)
        given = dict(zip(names, (self, *args), strict=False)) | kwargs
        self._per_axis, self._growing = per_axis_arguments(given), growing_arguments(given)
        if cls._interpolates and given.get("mode") is None:
            self._default_mode = self._defaults.mode

    cls.__init__ = __init__  # type: ignore[assignment]
    cls._interpolates = "mode" in names and plain(names["mode"].default) in ("bilinear", "area")
    if cls._moves_keys:
        with_alignment_switch(cls)
    return register(cls)
