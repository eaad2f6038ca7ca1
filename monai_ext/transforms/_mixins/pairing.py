"""Which keys of a sample have a real affine, and which of those show the same anatomy.

Programs move keys together that are no pair: the two scans of a registration, two views of one scan, or a scan and an
array that has no affine. So keys count as a pair only on evidence.
"""

import re
import warnings
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np
from monai.utils import MetaKeys, TraceKeys

from monai_ext.transforms._steps.step import is_ours
from monai_ext.transforms.deferred.deferring import KEY
from monai_ext.transforms.deferred.geometry import (
    Shape,
    as_numbers,
    as_shape,
    farthest,
    is_identity,
    middle,
    reach,
    scale_shift,
    voxel_sizes,
    with_rank,
)
from monai_ext.transforms.deferred.volume import Volume, as_volume
from monai_ext.transforms.label_maps import named_as_label

Keyed = tuple[Hashable, Volume]

# Steps that move the anatomy, unlike those that only put it on another grid. MONAI's records tell no more than a name.
_WARPS = re.compile(r"Rotate(?!90)|Affine|Zoom|Elastic|Distort|Deform|Warp")
_TURNS = re.compile(r"Flip|Rotate90")


def are_paired(first: Keyed, other: Keyed, sample: Mapping[Hashable, Any]) -> bool:
    """Whether two keys have real affines, and are one field of view on two grids, or an image and its label."""
    a, b = first[1], other[1]
    if a.rank != b.rank or _lost_place(a) or _lost_place(b) or is_identity(b.stored_affine):
        return False
    doubts = _is_doubtful(a) + _is_doubtful(b)
    if doubts == 2 or (doubts and _is_loaded(a) != _is_loaded(b)):
        return False
    if not (is_one_view := _is_one_view(a, b)) and doubts:
        return False
    is_labelled = _is_label_of(first, other, sample) or _is_label_of(other, first, sample)
    if not (is_one_view or is_labelled):
        return False
    # A label that is mirrored against its image is a fault whoever did it. Any other motion of one key is meant.
    return not any(_motions(a, kind) != _motions(b, kind) for kind in ([_WARPS] if is_labelled else [_WARPS, _TURNS]))


def is_identical(first: Volume, other: Volume) -> bool:
    """The usual case, which must cost next to nothing: the same numbers for the grid and for each pending step."""
    if first.stored_affine.tobytes() != other.stored_affine.tobytes() or first.shape != other.shape:
        return False
    return not (first.pending or other.pending) or _pending_matrices(first) == _pending_matrices(other)


def same_grid(first: Volume, other: Volume) -> bool:
    return first.shape == other.shape and same_places(first, other)


def same_places(first: Volume, other: Volume) -> bool:
    if first.affine.tobytes() == other.affine.tobytes():
        return True
    a, b = with_rank(first.affine, first.rank), with_rank(other.affine, first.rank)
    excess = farthest(a - b, first.shape) - voxel_sizes(a, first.rank).min() / 2
    return excess <= 0 or excess <= max(_corner_slack(first), _corner_slack(other))


def _corner_slack(volume: Volume) -> float:
    """A step that aligns corners moves a key by up to half of its coarser voxel against one that does not.

    Programs often do that to the image alone, since torch cannot do it by nearest.
    """
    affine, slack = with_rank(volume.affine, volume.rank), 0.0
    for record in reversed(_history(volume)):
        details = record[TraceKeys.EXTRA_INFO] if is_ours(record) else {}
        if np.shape(details.get("matrix", ())) == affine.shape:
            after, affine = affine, affine @ np.linalg.pinv(as_numbers(details["matrix"]))
            if "mode" in details and (details.get("keeps_corners") or details["align_corners"]):
                slack += max(float(np.linalg.norm(each[:-1, :-1])) for each in (affine, after)) / 2
    return slack


def has_geometry(volume: Volume) -> bool:
    """An array that was never given an affine has the identity, and so has a file that was saved without one."""
    return not (is_identity(volume.stored_affine) or _lost_place(volume))


def lacks_geometry(volume: Volume, reference: Volume) -> bool:
    """Whether no affines relate the two, so that the volume can be taken to lie on the reference's grid."""
    if volume.shape != reference.shape:
        return is_identity(volume.stored_affine) and is_identity(reference.stored_affine)
    if _never_had_affine(volume):
        return True
    return not (has_geometry(volume) and has_geometry(reference)) and not _is_one_view(volume, reference)


def lend_geometry(name: str, volumes: dict[Hashable, Volume]) -> None:
    """Put each volume that was never given an affine on the grid of the first that was, if it has that one's shape."""
    if len(volumes) < 2 or not (lender := next(filter(has_geometry, volumes.values()), None)):
        return
    for place, (key, volume) in enumerate(volumes.items()):
        if volume.shape != lender.shape or has_geometry(volume):
            continue
        if _never_had_affine(volume) and (place or not volume.has_meta or volume.is_unplaced):
            pending = np.linalg.solve(volume.stored_affine, volume.affine)
            affine = lender.affine @ np.linalg.inv(with_rank(pending, len(lender.affine) - 1))
            volumes[key] = volume.tracked(track=True).but(stored_affine=affine, has_moved=True)
        elif _have_other_axes(volume, lender, 1e-3) and not _is_one_view(volume, lender):
            warnings.warn(
                f"{name} takes the identity affine of {key!r} for RAS with 1 mm voxels, unlike another key of the same "
                "shape; if the two match voxel by voxel, give them one affine first",
                stacklevel=2,
            )


def _is_loaded(volume: Volume) -> bool:
    return MetaKeys.ORIGINAL_AFFINE in volume.meta


def _never_had_affine(volume: Volume) -> bool:
    return volume.is_unplaced or (is_identity(volume.stored_affine) and not _is_loaded(volume))


def _lost_place(volume: Volume) -> bool:
    """Whether it is a plain array, or its affine tells only how it has moved since it was the identity."""
    if volume.is_unplaced or not volume.has_meta:
        return True
    if not _is_loaded(volume) or is_identity(volume.stored_affine):
        return False
    return is_identity(as_numbers(volume.meta[MetaKeys.ORIGINAL_AFFINE]))


def _is_doubtful(volume: Volume) -> bool:
    """Whether its affine is the identity, or other code may have made it of that. `_is_one_view` can confirm it."""
    if is_identity(volume.stored_affine):
        return True
    return not _is_loaded(volume) and not all(map(is_ours, _history(volume)))


def _have_other_axes(first: Volume, other: Volume, tolerance: float) -> bool:
    a, b = (with_rank(volume.affine, first.rank) for volume in (first, other))
    return bool((voxel_sizes(a - b, first.rank) > tolerance * voxel_sizes(a, first.rank)).any())


def _is_one_view(first: Volume, other: Volume) -> bool:
    """Whether both fill one box in the world, with clearly other directions or sizes of voxels.

    So must their files, since random patches of two separate scans could meet by chance.
    """
    if not (_have_other_axes(first, other, 0.1) and _fill_one_box(_indices_in(first, other), first.shape, other.shape)):
        return False
    shapes = [as_shape(np.ravel(volume.meta.get(MetaKeys.SPATIAL_SHAPE, ()))) for volume in (first, other)]
    if not (_is_loaded(first) and _is_loaded(other) and len(shapes[0]) == len(shapes[1]) > 0):
        return True
    a, b = (with_rank(as_numbers(volume.meta[MetaKeys.ORIGINAL_AFFINE]), len(shapes[0])) for volume in (first, other))
    return _fill_one_box(np.linalg.pinv(a) @ b, *shapes)


def _fill_one_box(matrix: np.ndarray, shape: Shape, other_shape: Shape) -> bool:
    """To within a voxel of the coarser grid. The matrix takes the other grid's indices to the first one's."""
    low, high = reach(matrix @ scale_shift(other_shape, [-0.5] * len(shape)), (2,) * len(shape))
    voxel = np.maximum(np.abs(matrix[:-1, :-1]).max(axis=1), 1)
    return bool((np.maximum(abs(low + 0.5), abs(high + 0.5 - shape)) <= voxel * 1.001).all())


def _is_label_of(label: Keyed, image: Keyed, sample: Mapping[Hashable, Any]) -> bool:
    """Whether the label lies over the image, and the sample holds no better match for either."""
    (label_key, a), (image_key, b) = label, image
    if image_key != KEY and (not named_as_label(label_key) or named_as_label(image_key)):
        return False
    if not (_holds_middle(a, b) or _holds_middle(b, a)):
        return False
    origin = as_numbers(a.meta.get(MetaKeys.ORIGINAL_AFFINE, a.stored_affine))[:-1, -1]
    if a.shape == b.shape and not origin.any() and not _is_one_view(a, b):  # It was saved with a spacing alone.
        return False
    others = _other_keys(sample, (label_key, image_key), a.rank)
    return not any(same_grid(volume, b if named_as_label(key) else a) for key, volume in others)


def _other_keys(sample: Mapping[Hashable, Any], keys: tuple, rank: int) -> Iterator[Keyed]:
    for key, value in sample.items():
        if key not in keys and (volume := as_volume(value)) and volume.is_image and volume.rank == rank:
            yield key, volume


def _holds_middle(first: Volume, other: Volume) -> bool:
    index = (_indices_in(first, other) @ [*middle(other.shape), 1])[:-1]
    return bool((abs(index - middle(first.shape)) <= np.divide(first.shape, 2)).all())


def _indices_in(first: Volume, other: Volume) -> np.ndarray:
    """The matrix from the other's indices to the first's."""
    return np.linalg.pinv(with_rank(first.affine, first.rank)) @ with_rank(other.affine, first.rank)


def _motions(volume: Volume, kind: re.Pattern) -> list[tuple[str, Any]]:
    """The transforms of this kind that have moved it."""
    done = (record for record in _history(volume) if record.get(TraceKeys.DO_TRANSFORM, True))
    steps = ((str(record.get(TraceKeys.CLASS_NAME)), record.get(TraceKeys.ID)) for record in done)
    return [step for step in steps if kind.search(step[0])]


def _history(volume: Volume) -> list[Any]:
    records = (*volume.applied, *(record for _, record in volume.pending))
    return [record for record in records if isinstance(record, Mapping)]


def _pending_matrices(volume: Volume) -> list[bytes]:
    return [step.matrix.tobytes() for step, _ in volume.pending if step]
