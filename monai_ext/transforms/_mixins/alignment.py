"""Refuse a step that would take the voxels of two keys for the same place in the world when they are not."""

import functools
import inspect
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from monai.utils import MetaKeys, TraceKeys

from monai_ext.errors import InputError
from monai_ext.transforms._steps.step import Step, is_ours
from monai_ext.transforms.deferred.bad_input import named
from monai_ext.transforms.deferred.geometry import Shape, as_numbers, reach, scale_shift, voxel_sizes, with_rank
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


def check_alignment(name: str, volumes: Mapping[Hashable, Volume], steps: Mapping[Hashable, Step]) -> None:
    """Raise if keys that have a place in the world would be moved differently."""
    placed = [key for key, volume in volumes.items() if volume.is_placed]
    for key in placed[1:]:
        first, other = volumes[placed[0]], volumes[key]
        if _same_grid(first, other) or lacks_geometry(other, first):
            continue
        if (
            first.rank != other.rank
            or steps[key].deforms
            or not _same_motion(first, steps[placed[0]], other, steps[key])
        ):
            raise ValueError(
                f"{name} would move {placed[0]!r} and {key!r} apart, since they lie on different grids "
                f"({_grid(first)}; {_grid(other)}). Bring them onto one with ResampleToMatchd, or use RandWarpd. "
                f"{_WAY_OUT}"
            )


def check_guides(
    name: str, guides: Mapping[Hashable, Volume], volumes: Mapping[Hashable, Volume], *, may_pad: bool = False
) -> None:
    """Raise unless each index of a guide, such as the mask that places a crop, is the same place in every volume.

    A step that ``may_pad`` takes a volume that ends elsewhere than its guide, if their affines show that they agree.
    As in `check_alignment`, an identity affine counts as real only for the first volume.
    """
    for guide_key, guide in guides.items():
        for place, (key, volume) in enumerate(volumes.items()):
            if key == guide_key:
                continue
            are_placed = has_geometry(guide) and (has_geometry(volume) if place else volume.is_placed)
            fits = guide.shape == volume.shape or (may_pad and are_placed and guide.rank == volume.rank)
            if not fits or (are_placed and not _same_places(guide, volume)):
                raise InputError(
                    f"{name} reads {named(guide_key, guide)} and {named(key, volume)} voxel by voxel, but they lie on "
                    f"different grids ({_grid(guide)}; {_grid(volume)}). Bring them onto one with ResampleToMatch"
                    + ("." if key == "img" else f"d. {_WAY_OUT}")
                )


def has_geometry(volume: Volume) -> bool:
    """An array that was never given an affine has the identity, which says nothing of where it lies."""
    return volume.is_placed and not _has_default_affine(volume)


def lacks_geometry(volume: Volume, reference: Volume) -> bool:
    """Whether the volume has no affine of its own, and can be taken to lie on the reference's grid."""
    if not _has_default_affine(volume):
        return False
    return volume.shape == reference.shape or np.array_equal(volume.stored_affine, reference.stored_affine)


def lend_geometry(volumes: dict[Hashable, Volume]) -> None:
    """Put each volume that was never given an affine on the grid of the first that was, if it has that one's shape."""
    lender = next(filter(has_geometry, volumes.values()), None) if len(volumes) > 1 else None
    for key, volume in volumes.items():
        if lender and volume is not lender and volume.shape == lender.shape and not has_geometry(volume):
            if volume.is_placed and key == next(iter(volumes)):  # The first key's identity affine counts as real.
                continue
            pending = np.linalg.solve(volume.stored_affine, volume.affine)
            affine = lender.affine @ np.linalg.inv(with_rank(pending, len(lender.affine) - 1))
            volumes[key] = volume.tracked(track=True).but(stored_affine=affine, has_moved=True)


def _has_default_affine(volume: Volume) -> bool:
    affine = volume.stored_affine
    return MetaKeys.ORIGINAL_AFFINE not in volume.meta and np.array_equal(affine, np.eye(len(affine)))


def _same_grid(first: Volume, other: Volume) -> bool:
    return first.shape == other.shape and _same_places(first, other)


def _same_places(first: Volume, other: Volume) -> bool:
    if first.affine.tobytes() == other.affine.tobytes():
        return True
    a, b = with_rank(first.affine, first.rank), with_rank(other.affine, first.rank)
    excess = _largest(a - b, first.shape) - voxel_sizes(a, first.rank).min() / 2
    return excess <= 0 or excess <= max(_corner_slack(first), _corner_slack(other))


def _corner_slack(volume: Volume) -> float:
    """A step that aligns corners moves a key by up to half of its coarser voxel against one that does not.

    Programs often do that to the image alone, since torch cannot do it by nearest.
    """
    affine, slack = with_rank(volume.affine, volume.rank), 0.0
    for record in reversed([*volume.applied, *(record for _, record in volume.pending)]):
        details = record[TraceKeys.EXTRA_INFO] if is_ours(record) else {}
        if np.shape(details.get("matrix", ())) == affine.shape:
            after, affine = affine, affine @ np.linalg.pinv(as_numbers(details["matrix"]))
            if "mode" in details and (details.get("keeps_corners") or details["align_corners"]):
                slack += max(float(np.linalg.norm(each[:-1, :-1])) for each in (affine, after)) / 2
    return slack


def _same_motion(first: Volume, first_step: Step, other: Volume, other_step: Step) -> bool:
    """Take each key's result as filling that key's field of view, and compare the motions that this implies."""
    affines = [with_rank(volume.affine, first.rank) for volume in (first, other)]
    motions = []
    for affine, step in zip(affines, (first_step, other_step), strict=True):
        refill = _from_unit_cube(step.shape) @ np.linalg.inv(_from_unit_cube(step.source_shape))
        motions.append(affine @ step.matrix @ refill @ np.linalg.pinv(affine))
    finest = min(voxel_sizes(affine, first.rank).min() for affine in affines)
    return _largest((motions[0] - motions[1]) @ affines[0], first.shape) <= finest / 10


def _from_unit_cube(shape: Shape) -> np.ndarray:
    return scale_shift(shape, [-0.5] * len(shape))


def _largest(difference: np.ndarray, shape: Shape) -> float:
    return float(np.abs(reach(difference, shape)).max())


def _grid(volume: Volume) -> str:
    rows = np.round(volume.affine[:-1], 2).tolist()
    return f"shape {volume.shape}, affine {rows}"
