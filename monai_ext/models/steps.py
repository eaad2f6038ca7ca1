"""A config's list of transforms: building it, checking it, and saying which step failed."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from monai.transforms import (
    Compose,
    GridPatch,
    GridPatchd,
    GridSplit,
    GridSplitd,
    LoadImaged,
    OneOf,
    Orientationd,
    RandGridPatch,
    RandGridPatchd,
    RandomOrder,
    SomeOf,
    Spacingd,
    Transform,
    Transpose,
    Transposed,
)

from monai_ext import registry
from monai_ext._monai.transforms import failed_step
from monai_ext.errors import InputError, one_line
from monai_ext.transforms.deferred.deferring import keep_monais_mode, recast

# The usual steps from logits to a mask, as a config's postprocessing writes them.
SOFTMAX = {"_target_": "Activationsd", "keys": "pred", "softmax": True}
ARGMAX = {"_target_": "AsDiscreted", "keys": "pred", "argmax": True}
LINEAR = {"_target_": "Invertd", "keys": "pred", "nearest_interp": False}
NEAREST = {**LINEAR, "nearest_interp": True}


def build_quietly(config: Any, *, trust: bool) -> Any:
    """MONAI announces a changed default whenever it is used, as that of every plain Orientationd is."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        return registry.build(config, trust=trust)


def leaves_of(steps: Sequence[Any]) -> Iterator[Any]:
    for step in steps:
        if isinstance(step, Compose):
            yield from leaves_of(step.transforms)
        else:
            yield step


def choosers_in(steps: Sequence[Any]) -> Iterator[Any]:
    """These are random even where all their steps are fixed."""
    for step in steps:
        if isinstance(step, OneOf | SomeOf | RandomOrder):
            yield step
        elif isinstance(step, Compose):
            yield from choosers_in(step.transforms)


def check_dict_transforms(where: str, steps: Sequence[Any]) -> None:
    """Refuse what cannot run on a dict of loaded scans."""
    for step in steps:
        name = type(step).__name__
        if isinstance(step, LoadImaged):
            raise InputError(f"remove {name} from {where}: each scan arrives loaded and channel first")
        if not callable(step):
            raise InputError(f"{name} in {where} is not a transform")
        if isinstance(step, Transform) and f"{name}d" in registry.names("transform", include_monai=True):
            raise InputError(f"{name} in {where} takes an array; use {name}d with keys: image")


def keep_monais_defaults(steps: Sequence[Any]) -> None:
    """A network may have been trained under another MONAI, with its default modes and unmoved affines."""
    for number, step in enumerate(steps):
        keep_monais_mode(step)
        if isinstance(step, GridSplitd):
            step.splitter = recast(step.splitter, GridSplit)
        if isinstance(step, GridPatchd | RandGridPatchd):
            step.patcher = recast(step.patcher, GridPatch if isinstance(step, GridPatchd) else RandGridPatch)
        if isinstance(step, Transposed):
            step.transform = Transpose(step.transform.indices)
            if misled := next((s for s in steps[number:] if isinstance(s, Spacingd | Orientationd)), None):
                warnings.warn(
                    f"in a model's config Transposed leaves the affine behind, as MONAI's does, so "
                    f"{type(misled).__name__} after it takes the wrong axes; for a new model, use Orientationd instead",
                    stacklevel=2,
                )


def failure_in(where: str, error: BaseException) -> str:
    """Name the innermost step that the error came through, and its first cause or our account of that."""
    step = ""
    while error.__cause__ is not None and not isinstance(error, InputError):
        if applying := failed_step(error):
            step = f"{applying} in "
        error = error.__cause__
    return f"{step}{where} failed: {one_line(error)}"
