"""Refuse a motion that would carry two keys to different places in the world."""

from collections.abc import Hashable, Mapping

import numpy as np
from monai.utils import MetaKeys

from monai_ext.transforms._steps.step import Step
from monai_ext.transforms.deferred.geometry import Shape, reach, scale_shift, voxel_sizes, with_rank
from monai_ext.transforms.deferred.volume import Volume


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
                "If their affines do not matter, pass check_alignment=False."
            )


def lacks_geometry(volume: Volume, reference: Volume) -> bool:
    """An array that was never given an affine has the identity, which says nothing of where it lies."""
    identity = np.array_equal(volume.stored_affine, np.eye(len(volume.stored_affine)))
    if not identity or MetaKeys.ORIGINAL_AFFINE in volume.meta:
        return False
    return volume.shape == reference.shape or np.array_equal(volume.stored_affine, reference.stored_affine)


def _same_grid(first: Volume, other: Volume) -> bool:
    if first.shape != other.shape:
        return False
    if first.affine.tobytes() == other.affine.tobytes():
        return True
    a, b = with_rank(first.affine, first.rank), with_rank(other.affine, first.rank)
    return _largest(a - b, first.shape) <= voxel_sizes(a, first.rank).min() / 2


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
