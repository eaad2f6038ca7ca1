"""Refuse a step that would part the anatomy of two keys. `pairing` says which keys show the same anatomy."""

import functools
import inspect
import itertools
import warnings
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from monai_ext.errors import InputError
from monai_ext.transforms._mixins.pairing import Keyed, are_paired, has_geometry, is_identical, same_grid, same_places
from monai_ext.transforms._steps.step import Step
from monai_ext.transforms.deferred.bad_input import named
from monai_ext.transforms.deferred.geometry import Shape, farthest, scale_shift, voxel_sizes, with_rank
from monai_ext.transforms.deferred.volume import Volume

_WAY_OUT = "If their affines do not matter, pass check_alignment=False."


def with_alignment_switch(cls: Any) -> None:
    """Give the class's constructor the keyword ``check_alignment``."""
    construct = cls.__init__
    signature = inspect.signature(construct)

    @functools.wraps(construct)
    def __init__(self: Any, *args: Any, check_alignment: bool = True, **kwargs: Any) -> None:
        self.check_alignment = check_alignment
        construct(self, *args, **kwargs)

    added = inspect.Parameter("check_alignment", inspect.Parameter.KEYWORD_ONLY, default=True, annotation="bool")
    parameters = sorted([*signature.parameters.values(), added], key=lambda parameter: parameter.kind)
    __init__.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    cls.__init__ = __init__


def check_alignment(
    name: str, volumes: Mapping[Hashable, Volume], steps: Mapping[Hashable, Step], sample: Mapping[Hashable, Any]
) -> None:
    """Raise if the steps would move two keys that belong together to different places."""
    for (a, first), (b, other) in itertools.combinations(volumes.items(), 2):
        if is_identical(first, other) or not are_paired((a, first), (b, other), sample) or same_grid(first, other):
            continue
        if steps[b].deforms or not _same_motion(first, steps[a], other, steps[b]):
            raise ValueError(
                f"{name} would move {a!r} and {b!r} apart, since they lie on different grids "
                f"({_grid(first)}; {_grid(other)}). Bring them onto one with ResampleToMatchd, or use RandWarpd. "
                f"{_WAY_OUT}"
            )


def check_indices(name: str, guide: Keyed, guided: Keyed, sample: Mapping[Hashable, Any]) -> None:
    """Raise if two keys belong together, and an index of one is another place than that index of the other."""
    first, other = guided[1], guide[1]
    if not is_identical(first, other) and are_paired(guided, guide, sample) and not same_places(other, first):
        raise InputError(f"{_read_together(name, guide, guided)}. {_advice(guided[0])}")


def check_patches_fit(name: str, guide: Keyed, guided: Keyed) -> None:
    """Raise if a patch that the guide places could reach past the other key's end, and so come out short."""
    first, other = guided[1], guide[1]
    if first.shape == other.shape or first.rank != other.rank:
        return
    are_placed = has_geometry(first) and has_geometry(other)
    if are_placed and not same_places(other, first):  # Scans of their own, or `check_indices` has refused them.
        return
    if any(np.greater(other.shape, first.shape)):
        raise InputError(f"{_read_together(name, guide, guided)}, so a patch could be cut short. {_advice(guided[0])}")
    if not are_placed:
        shapes = f"{guide[0]!r} is smaller than {guided[0]!r}"
        warnings.warn(f"{name}: {shapes}, and no affine relates them, so they are matched by index", stacklevel=2)


def _read_together(name: str, guide: Keyed, guided: Keyed) -> str:
    return (
        f"{name} reads {named(*guide)} and {named(*guided)} voxel by voxel, but they lie on different grids "
        f"({_grid(guide[1])}; {_grid(guided[1])})"
    )


def _advice(key: Hashable) -> str:
    return "Bring them onto one with ResampleToMatch" + ("." if key == "img" else f"d. {_WAY_OUT}")


def _same_motion(first: Volume, first_step: Step, other: Volume, other_step: Step) -> bool:
    """Take each key's result as filling that key's field of view, and compare the motions that this implies."""
    affines = [with_rank(volume.affine, first.rank) for volume in (first, other)]
    motions = []
    for affine, step in zip(affines, (first_step, other_step), strict=True):
        refill = _from_unit_cube(step.shape) @ np.linalg.inv(_from_unit_cube(step.source_shape))
        motions.append(affine @ step.matrix @ refill @ np.linalg.pinv(affine))
    finest = min(voxel_sizes(affine, first.rank).min() for affine in affines)
    return farthest((motions[0] - motions[1]) @ affines[0], first.shape) <= finest / 10


def _from_unit_cube(shape: Shape) -> np.ndarray:
    return scale_shift(shape, [-0.5] * len(shape))


def _grid(volume: Volume) -> str:
    rows = np.round(volume.affine[:-1], 2).tolist()
    return f"shape {volume.shape}, affine {rows}"
