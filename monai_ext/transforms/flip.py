"""Flips, quarter turns and reorientation: whole voxels move, and keep their dtype."""

import math
import warnings
from collections.abc import Hashable
from typing import Any

import nibabel
import numpy as np
from monai import transforms as monai
from monai.utils import MetaKeys, SpaceKeys, ensure_tuple

from monai_ext._monai.draws import drawn_axis, drawn_turns
from monai_ext.transforms._mixins.pairing import lend_geometry
from monai_ext.transforms._mixins.planner import Planner, Steps
from monai_ext.transforms._mixins.spatial import SpatialArray, SpatialDict
from monai_ext.transforms._steps.step import Step, permutation
from monai_ext.transforms.deferred.geometry import middle, scale_shift, with_rank
from monai_ext.transforms.deferred.randomness import Drawing
from monai_ext.transforms.deferred.volume import Volume


def _axes(given: Any, rank: int) -> list[int]:
    axes = range(rank) if given is None else ensure_tuple(given)
    if not all(-rank <= axis < rank for axis in axes) or len({axis % rank for axis in axes}) < len(axes):
        raise ValueError(f"{given!r} are not distinct spatial axes of a {rank}D image")
    return [int(axis) % rank for axis in axes]


class _Flip(Planner):
    part = "flipper"

    def axes(self) -> Any:
        return self.defaults.spatial_axis

    def step(self, key: Hashable, volume: Volume) -> Step:
        flipped, axes = _axes(self.axes(), volume.rank), list(range(volume.rank))
        return permutation(volume.shape, axes, [axis in flipped for axis in axes])


class _RandomFlip(_Flip):
    draws_from_image = True


class _AxisFlip(_RandomFlip):
    inner = "flipper"

    def axes(self) -> Any:
        return drawn_axis(self.given)


class _QuarterTurns(Planner):
    """They go from the first of the two axes towards the second, as those of ``np.rot90`` do."""

    part = "rotator"

    def turns(self) -> int:
        return self.defaults.k

    def step(self, key: Hashable, volume: Volume) -> Step:
        """The matrix keeps MONAI's cosine of a right angle, 6e-17, since that decides ties in a later resampling."""
        shape, (first, second) = volume.shape, _axes(self.defaults.spatial_axes, volume.rank)
        turn, turned = np.eye(len(shape) + 1), list(shape)
        turn[first, first] = turn[second, second] = math.cos(math.pi / 2)
        turn[first, second], turn[second, first] = 1, -1
        if self.turns() % 2:
            turned[first], turned[second] = shape[second], shape[first]
        matrix = scale_shift(1, -middle(turned))
        for _ in range(self.turns() % 4):
            matrix = turn @ matrix
        return Step(scale_shift(1, middle(shape)) @ matrix, shape, tuple(turned))


class _RandomQuarterTurns(_QuarterTurns):
    def turns(self) -> int:
        return drawn_turns(self.given)


class Flip(SpatialArray, monai.Flip, planner=_Flip):
    """Reverse the given spatial axes.

    >>> Flip(spatial_axis=0)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """


class Flipd(SpatialDict, monai.Flipd, planner=_Flip): ...


class RandFlip(SpatialArray, Drawing, monai.RandFlip, planner=_RandomFlip):
    """Reverse the given spatial axes, with probability ``prob``.

    >>> RandFlip(prob=0.5, spatial_axis=0)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """


class RandFlipd(SpatialDict, Drawing, monai.RandFlipd, planner=_RandomFlip): ...


class RandAxisFlip(SpatialArray, Drawing, monai.RandAxisFlip, planner=_AxisFlip):
    """Reverse one spatial axis, chosen at random, with probability ``prob``.

    >>> RandAxisFlip(prob=0.5)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """


class RandAxisFlipd(SpatialDict, Drawing, monai.RandAxisFlipd, planner=_AxisFlip): ...


class Rotate90(SpatialArray, monai.Rotate90, planner=_QuarterTurns):
    """Rotate by ``k`` quarter turns in the plane of two spatial axes.

    >>> Rotate90(k=1, spatial_axes=(0, 1))(sample["image"]).shape
    torch.Size([1, 48, 40, 40])
    """


class Rotate90d(SpatialDict, monai.Rotate90d, planner=_QuarterTurns): ...


class RandRotate90(SpatialArray, Drawing, monai.RandRotate90, planner=_RandomQuarterTurns):
    """Rotate by 1 to ``max_k`` quarter turns, with probability ``prob``.

    >>> RandRotate90(prob=0.5, spatial_axes=(0, 2))(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """


class RandRotate90d(SpatialDict, Drawing, monai.RandRotate90d, planner=_RandomQuarterTurns): ...


class _Orientation(Planner):
    inner, moves_keys = "ornt_transform", False

    def steps(self) -> Steps:
        lend_geometry(type(self.transform).__name__, self.volumes)
        return super().steps()

    def step(self, key: Hashable, volume: Volume) -> Step:
        given = self.given
        if not volume.has_meta:
            warnings.warn(f"{key!r} is no MetaTensor, so its orientation is taken for RAS", stacklevel=2)
        change = nibabel.io_orientation(with_rank(volume.affine, volume.rank))
        if np.isnan(change).any():
            raise ValueError(f"the affine of {key!r} gives an axis no direction: {volume.affine.tolist()}")
        if not given.as_closest_canonical:
            if len(given.axcodes) < volume.rank:
                raise ValueError(f"axcodes {given.axcodes!r} are too few for the {volume.rank}D {key!r}")
            if len(given.axcodes) > volume.rank:
                warnings.warn(
                    f"{key!r} is {volume.rank}D for axcodes {given.axcodes!r}: is it channel first?", stacklevel=2
                )
            is_lps = volume.meta.get(MetaKeys.SPACE) == SpaceKeys.LPS
            labels = given.labels or (("RL", "AP", "IS") if is_lps else None)
            wanted = nibabel.orientations.axcodes2ornt(given.axcodes[: volume.rank], labels)
            change = nibabel.orientations.ornt_transform(change, wanted)
        axes = np.argsort(change[:, 0]).tolist()
        return permutation(volume.shape, axes, change[axes, 1] < 0)


class Orientation(SpatialArray, monai.Orientation, planner=_Orientation):
    """Reorder and reverse the axes so that they point, as nearly as they can, towards ``axcodes``.

    >>> Orientation(axcodes="PIR")(sample["image"]).shape
    torch.Size([1, 48, 40, 40])
    """


class Orientationd(SpatialDict, monai.Orientationd, planner=_Orientation): ...
