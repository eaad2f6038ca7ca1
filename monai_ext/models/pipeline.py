"""A list of transforms from a config, built and checked."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from monai.data import MetaTensor
from monai.transforms import (
    CastToTyped,
    ComputeHoVerMapsd,
    ForegroundMaskd,
    GridDistortiond,
    GridPatchd,
    GridSplitd,
    MapTransform,
    Orientationd,
    RandomizableTrait,
    SignalFillEmptyd,
    Transposed,
)

from monai_ext import registry
from monai_ext._monai.versions import with_steady_defaults
from monai_ext.cohort.loading import ScanError
from monai_ext.errors import InputError
from monai_ext.models.steps import (
    build_quietly,
    check_dict_transforms,
    choosers_in,
    failure_in,
    keep_monais_defaults,
    leaves_of,
)
from monai_ext.registry.signatures import package_of
from monai_ext.transforms.channel_keys import OnChannelsd
from monai_ext.transforms.deferred.deferring import call_unfinished
from monai_ext.transforms.deferred.volume import Volume, finished

_OTHER_MOVES = ("Transposed", "RandSmoothDeformd")
_UNTRACKED = (Transposed, GridDistortiond, GridPatchd, GridSplitd)
_OTHER_CHANNELS = (ComputeHoVerMapsd, ForegroundMaskd, GridPatchd, GridSplitd)


class Pipeline:
    """The ``preprocessing`` or ``augmentation`` section of a config, built and checked."""

    def __init__(
        self,
        section: str,
        steps: Sequence[Mapping[str, Any]],
        *,
        trust: bool,
        stored: bool = False,
        keys: Sequence[str] = ("image",),
    ) -> None:
        built = build_quietly(with_steady_defaults(steps), trust=trust)
        leaves = list(leaves_of(built))
        check_dict_transforms(section, leaves)
        if "label" in keys:
            _check_moves_label(section, leaves)
        else:  # MONAI's default modes would blur a label.
            keep_monais_defaults(leaves)
        if section == "preprocessing" and (
            drawer := next((s for s in leaves if isinstance(s, RandomizableTrait)), None)
        ):
            raise InputError(_is_random(drawer))
        _check_keys(section, leaves, keys)
        if section == "preprocessing" and (chooser := next(choosers_in(built), None)):
            if not stored:
                raise InputError(_is_random(chooser))
            warnings.warn(_is_random(chooser), stacklevel=2)  # A model folder that has one must still open.
        self._section = section
        self._compose = registry.get("Compose")(built)
        self.fills_nan = any(isinstance(step, SignalFillEmptyd) for step in leaves)
        self.orients = any(isinstance(step, Orientationd) for step in leaves)
        self.keeps_channels = all(_keeps_channels(step) for step in leaves)
        """Whether the steps are known to leave as many channels as they get."""
        self.untracked = next((type(step).__name__ for step in leaves if isinstance(step, _UNTRACKED)), None)
        """The name of a step that moves voxels and leaves the affine as it was, if there is one."""

    def seed(self, seed: int) -> None:
        self._compose.set_random_state(seed)

    def __call__(self, image: MetaTensor, name: str) -> list[MetaTensor]:
        """Return the transformed image, or several if a step draws several crops."""
        images = finished([item["image"] for item in self.unfinished({"image": image}, name)])
        return [image if isinstance(image, MetaTensor) else MetaTensor(image) for image in images]

    def unfinished(self, images: dict[str, MetaTensor | Volume], name: str) -> list[dict[str, Any]]:
        """The same by key for a loader, whose collation writes the voxels straight into the batch."""
        try:
            result = call_unfinished(self._compose, dict(images))
            return [{key: item[key] for key in images} for item in (result if isinstance(result, list) else [result])]
        except Exception as error:
            raise ScanError(f"{name}: {failure_in(self._section, error)}") from error


def _is_random(step: Any) -> str:
    return f"{type(step).__name__} is random, so predictions would not repeat; move it to augmentation"


def _keeps_channels(step: Any) -> bool:
    if isinstance(step, OnChannelsd):
        return step.result is None
    kinds = ("spatial", "croppad", "intensity")
    is_known = any(
        kind.__module__.startswith(f"monai.transforms.{name}") for kind in type(step).mro() for name in kinds
    )
    is_as_written = package_of(type(step)) in ("monai", "monai_ext") and not isinstance(step, _OTHER_CHANNELS)
    return is_as_written and (is_known or isinstance(step, CastToTyped))


def _check_keys(section: str, steps: Sequence[Any], known: Sequence[str]) -> None:
    for step in steps:
        if not isinstance(step, MapTransform) or hasattr(step, "names") or hasattr(step, "name"):
            break  # From here on there may be other keys.
        if set(step.keys).isdisjoint(known) or not (set(step.keys) <= set(known) or step.allow_missing_keys):
            keys, only = ", ".join(map(str, step.keys)), "keys are" if len(known) > 1 else "key is"
            raise InputError(
                f"{type(step).__name__} in {section} has keys: {keys}, but the only {only} {' and '.join(known)}"
            )


def _check_moves_label(section: str, steps: Sequence[Any]) -> None:
    """A step that moves voxels must move the label's too, and one that changes intensities must leave them alone."""
    for step in filter(lambda step: isinstance(step, MapTransform), steps):
        name, packages = type(step).__name__, {part for kind in type(step).mro() for part in kind.__module__.split(".")}
        moves = not packages.isdisjoint(("spatial", "croppad")) or name in _OTHER_MOVES
        if moves and not {"image", "label"} <= set(step.keys):
            raise InputError(
                f"{name} in {section} would move the image and its label apart; write keys: [image, label]"
            )
        if "intensity" in packages and "label" in step.keys:
            raise InputError(f"{name} in {section} would change the label's values; write keys: image")
