"""One call of a spatial transform, in its array or its dict form: MONAI's random draws, and a `Step` for each key."""

import itertools
import math
from collections.abc import Hashable, Mapping
from typing import Any, ClassVar

import torch
from monai.data import get_track_meta
from monai.transforms import LazyTrait, MapTransform, Randomizable, RandomizableTransform
from monai.utils import TraceKeys

from monai_ext._monai.draws import is_hit
from monai_ext.transforms._mixins.advice import advise
from monai_ext.transforms._mixins.alignment import check_alignment, check_indices, check_patches_fit
from monai_ext.transforms._steps.lazy_records import Pending
from monai_ext.transforms._steps.modes import DEFAULT_MODE, SETTINGS, plain
from monai_ext.transforms._steps.step import Step, skip
from monai_ext.transforms.deferred.bad_input import growing_arguments, grown
from monai_ext.transforms.deferred.deferring import DataDict, Options, for_randomize
from monai_ext.transforms.deferred.geometry import Shape
from monai_ext.transforms.deferred.randomness import drawing
from monai_ext.transforms.deferred.volume import Volume, as_volume
from monai_ext.transforms.label_maps import array_is_mask, check_float32_holds, is_label_map
from monai_ext.transforms.pending import resolve_volume

Volumes = dict[Hashable, Volume]
Steps = dict[Hashable, Step]

# A dict transform has one of these for each key.
_PER_KEY = {*SETTINGS, "dtype", "anti_aliasing", "anti_aliasing_sigma", "scale_extent", "dst_keys"}


class Planner:
    """Write `step`. An array is a sample with one key, and ``options`` are its call's other arguments, unless None."""

    inner: ClassVar[str] = ""
    """The attribute in which the dict form keeps MONAI's array form. That becomes ``given``, and has the arguments."""
    part: ClassVar[str] = ""
    """The attribute in which ``given`` may keep some of them, such as its mode."""
    draws_from_image: ClassVar[bool] = False
    guides: ClassVar[Mapping[str, str]] = {}
    """What places the step, such as a mask: the array form's argument, and the dict form's that names its key."""
    moves_keys: ClassVar[bool] = True
    """False where keys on different grids are the point, or come to no harm."""
    rotates: ClassVar[bool] = False
    resizes: ClassVar[bool] = False
    may_pad: ClassVar[bool] = False
    takes_series: ClassVar[bool] = False
    """Whether MONAI's class, and its resolver, resample the first three axes of data that has more."""
    stretches: ClassVar[bool] = False
    """Whether the installed MONAI's class stretches the image under ``align_corners``."""

    def __init__(self, transform: Any, sample: DataDict, volumes: Volumes, options: Options) -> None:
        self.transform, self.sample, self.volumes, self.options = transform, sample, volumes, options
        self.is_dict = isinstance(transform, MapTransform)
        self.given = getattr(transform, self.inner) if self.is_dict and self.inner else transform
        self.defaults = self.given
        for name in self.part.split("."):
            self.defaults = getattr(self.defaults, name, self.defaults)
        self.extras: tuple = ()  # What the array form returns after the image.
        self.resolver_is_ours = False  # Otherwise what is left pending may reach MONAI's resolver.

    def step(self, key: Hashable, volume: Volume) -> Step:
        """What the latest draw does to this key. No voxel is computed here."""
        raise NotImplementedError

    def can_plan(self) -> bool:
        """False for the rare arguments that are left to MONAI's own code."""
        return True

    def draw(self) -> bool:
        """Make MONAI's draws in MONAI's order, and say whether this call moves anything."""
        if not isinstance(self.transform, RandomizableTransform):
            return True
        if self.given is not self.transform:
            self.transform.randomize(None)
        if self.options.get("randomize", True) and isinstance(self.given, Randomizable):
            self.given.randomize(*[for_randomize(self.given, self.first)] if self.draws_from_image else ())
        return is_hit(self.transform)

    def steps(self) -> Steps:
        if not self.draw():
            shapes = {key: volume.shape for key, volume in self.volumes.items()}
            skips = {shape: skip(shape, self.transform._interpolates) for shape in set(shapes.values())}
            return {key: skips[shape] for key, shape in shapes.items()}
        return {key: self.step(key, volume) for key, volume in self.volumes.items()}

    def run(self) -> Any:
        """Return the sample, or a list of them."""
        with drawing(self.transform):
            steps = self.steps()
            for key, step in steps.items() if self.chooses_mode else ():
                self._choose_mode(key, step)
        return self.carry_out(self.sample, steps)

    def largest_shape(self, key: Hashable, volume: Volume) -> Shape:
        """What MONAI's own code may make of the key, so that it is refused first if that is too large."""
        return grown(volume.shape, {**self.transform._growing, **growing_arguments(self.options)})

    @property
    def first(self) -> Volume:
        return next(iter(self.volumes.values()))

    def option(self, name: str, key: Hashable = None) -> Any:
        """What the call, or the dict form for this key, passes to MONAI's array form; or else that one's own."""
        value = self.options.get(name)
        if self.is_dict and name in _PER_KEY and (values := getattr(self.transform, name, None)) is not None:
            value = values[self.transform.keys.index(key)]
        return getattr(self.defaults, name, getattr(self.given, name, None)) if value is None else value

    def settings(self, key: Hashable) -> dict[str, Any]:
        """The key's mode, padding and corner alignment, as far as the transform has them."""
        return {name: plain(value) for name in SETTINGS if (value := self.option(name, key)) is not None}

    def guide(self, name: str) -> Any:
        return self.sample.get(getattr(self.transform, self.guides[name])) if self.is_dict else self.option(name)

    def check_guides(self) -> None:
        names = {getattr(self.transform, key) if self.is_dict else name: name for name, key in self.guides.items()}
        guides = {key: v for key, name in names.items() if (v := as_volume(self.guide(name))) and v.is_image}
        # Keys of one shape that move together get their check in `carry_out`.
        if guides.keys() - self.volumes.keys() or len({volume.shape for volume in self.volumes.values()}) > 1:
            for guide, guided in itertools.product(guides.items(), self.volumes.items()):
                check_indices(type(self.transform).__name__, guide, guided, self.sample)
                if not self.may_pad:
                    check_patches_fit(type(self.transform).__name__, guide, guided)

    def label_key(self, key: Hashable) -> Hashable:
        """The name that says whether this is a label map."""
        return "mask" if not self.is_dict and array_is_mask.get() else key

    @property
    def mode_holder(self) -> Any:
        return self.transform if self.is_dict else self.defaults

    @property
    def chooses_mode(self) -> bool:
        """Whether no mode was given, so that label maps are sampled by nearest."""
        if (default := self.transform._default_mode) is None or "mode" in self.options:
            return False
        return self.mode_holder.mode is default and (self.is_dict or array_is_mask.get())

    @classmethod
    def nearest(cls) -> str:
        """The mode that goes by voxel centres."""
        return "nearest-exact" if cls.resizes else "nearest"

    def carry_out(self, sample: DataDict, steps: Steps) -> DataDict:
        """Run each key's step, or leave it pending if the call is lazy."""
        transform, name = self.transform, type(self.transform).__name__
        lazy = isinstance(transform, LazyTrait) and self.options.get("lazy", transform.lazy)
        if transform.check_alignment and not all(step.skipped for step in steps.values()):
            check_alignment(name, self.volumes, steps, self.sample)
        info = {TraceKeys.CLASS_NAME: name, TraceKeys.ID: id(transform), TraceKeys.TRACING: transform.tracing}
        last = None
        for key, step in steps.items():
            volume = self.volumes[key]
            if step.mode is not None:
                if not math.isfinite(step.matrix.sum()):
                    raise ValueError(f"its matrix is not finite: {step.matrix.tolist()}")
                self.advise(key, step)
            if step.gives_float32 and not any(earlier and earlier.mode is not None for earlier, _ in volume.pending):
                check_float32_holds(name, self.label_key(key), volume)
            waits = bool(lazy and (self.resolver_is_ours or (get_track_meta() and step.fill == 0)))
            if last is None or last.step is not step or waits:  # Keys that share a step can share its record.
                last = Pending(step, info | step.record(waits))
            if waits and step.to_float and not self.resolver_is_ours:  # Ours would convert only the patch.
                volume = volume.but(volume.voxels.cast(torch.float32))
            sample[key] = volume.deferring(last) if waits else resolve_volume(key, volume, last=last)
        return sample

    def advise(self, key: Hashable, step: Step) -> None:
        if key not in self.transform._examined:
            self.transform._examined |= {key}
            advise(type(self.transform).__name__, key, self.volumes[key], step, self.rotates, self.resizes)

    def _choose_mode(self, key: Hashable, step: Any) -> None:
        if step.mode is not None:
            step.notes = step.notes | {DEFAULT_MODE: step.mode}
            if is_label_map(self.label_key(key), self.volumes[key].voxels):
                step.mode = self.nearest()
                if self.resizes:
                    step.sigmas = None
