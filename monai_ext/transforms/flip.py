"""Flips, quarter turns and reorientation: whole voxels move, and keep their dtype."""

import math
import warnings
from collections.abc import Hashable
from typing import Any

import nibabel
import numpy as np
from monai import transforms as monai
from monai.utils import MetaKeys, SpaceKeys, ensure_tuple

from monai_ext._monai.draws import drawn_axis, drawn_turns, is_hit
from monai_ext.transforms._mixins.alignment import lend_geometry
from monai_ext.transforms._mixins.array_form import KEY, Options, PlannedArray
from monai_ext.transforms._mixins.planned import DataDict, Planned, Steps, Volumes, drop_in
from monai_ext.transforms._steps.step import Step, permutation, skip
from monai_ext.transforms.deferred.geometry import Shape, middle, scale_shift, with_rank
from monai_ext.transforms.deferred.randomness import Drawing
from monai_ext.transforms.deferred.volume import Volume


def _axes(given: Any, rank: int) -> list[int]:
    axes = range(rank) if given is None else ensure_tuple(given)
    if not all(-rank <= axis < rank for axis in axes) or len({axis % rank for axis in axes}) < len(axes):
        raise ValueError(f"{given!r} are not distinct spatial axes of a {rank}D image")
    return [int(axis) % rank for axis in axes]


def _flip(shape: Shape, spatial_axis: Any) -> Step:
    flipped = _axes(spatial_axis, len(shape))
    return permutation(shape, list(range(len(shape))), [axis in flipped for axis in range(len(shape))])


def _quarter_turns(shape: Shape, k: int, spatial_axes: Any) -> Step:
    """Turn from the first of the two axes towards the second, as ``np.rot90`` does.

    The matrix keeps MONAI's cosine of a right angle, 6e-17, since that decides the ties of a later resampling.
    """
    first, second = _axes(spatial_axes, len(shape))
    turn, turned = np.eye(len(shape) + 1), list(shape)
    turn[first, first] = turn[second, second] = math.cos(math.pi / 2)
    turn[first, second], turn[second, first] = 1, -1
    if k % 2:
        turned[first], turned[second] = shape[second], shape[first]
    matrix = scale_shift(1, -middle(turned))
    for _ in range(k % 4):
        matrix = turn @ matrix
    return Step(scale_shift(1, middle(shape)) @ matrix, shape, tuple(turned))


@drop_in
class Flip(PlannedArray, monai.Flip):
    """Reverse the given spatial axes.

    >>> Flip(spatial_axis=0)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    def _plan(self, volume: Volume, options: Options) -> Step:
        return _flip(volume.shape, self.spatial_axis)


@drop_in
class Flipd(Planned, monai.Flipd):
    """Reverse the given spatial axes.

    >>> flip = Flipd(["image", "label"], spatial_axis=0)
    >>> flip(sample)["image"].shape
    torch.Size([1, 40, 48, 40])
    """

    def _plan(self, volumes: Volumes, sample: DataDict) -> Steps:
        return {key: _flip(volume.shape, self.flipper.spatial_axis) for key, volume in volumes.items()}


@drop_in
class RandFlip(PlannedArray, Drawing, monai.RandFlip):
    """Reverse the given spatial axes, with probability ``prob``.

    >>> RandFlip(prob=0.5, spatial_axis=0)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    def _plan(self, volume: Volume, options: Options) -> Step:
        if options.get("randomize", True):
            self.randomize(None)
        return _flip(volume.shape, self.flipper.spatial_axis) if is_hit(self) else skip(volume.shape)


@drop_in
class RandFlipd(Planned, Drawing, monai.RandFlipd):
    """Reverse the given spatial axes, with probability ``prob``.

    >>> flip = RandFlipd(["image", "label"], prob=0.5, spatial_axis=0)
    >>> flip(sample)["image"].shape
    torch.Size([1, 40, 48, 40])
    """

    def _plan(self, volumes: Volumes, sample: DataDict) -> Steps:
        self.randomize(None)
        axes = self.flipper.spatial_axis
        return {key: _flip(v.shape, axes) if is_hit(self) else skip(v.shape) for key, v in volumes.items()}


@drop_in
class RandAxisFlip(PlannedArray, Drawing, monai.RandAxisFlip):
    """Reverse one spatial axis, chosen at random, with probability ``prob``.

    >>> RandAxisFlip(prob=0.5)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    def _plan(self, volume: Volume, options: Options) -> Step:
        if options.get("randomize", True):
            self.randomize(self._shown(volume))
        return _flip(volume.shape, drawn_axis(self)) if is_hit(self) else skip(volume.shape)


@drop_in
class RandAxisFlipd(Planned, Drawing, monai.RandAxisFlipd):
    """Reverse one spatial axis, chosen at random, with probability ``prob``.

    >>> flip = RandAxisFlipd(["image", "label"], prob=0.5)
    >>> flip(sample)["image"].shape
    torch.Size([1, 40, 48, 40])
    """

    def _plan(self, volumes: Volumes, sample: DataDict) -> Steps:
        self.randomize(None)
        self.flipper.randomize(next(iter(volumes.values())).voxels.source)
        axis = drawn_axis(self.flipper)
        return {key: _flip(v.shape, axis) if is_hit(self) else skip(v.shape) for key, v in volumes.items()}


@drop_in
class Rotate90(PlannedArray, monai.Rotate90):
    """Rotate by ``k`` quarter turns in the plane of two spatial axes.

    >>> Rotate90(k=1, spatial_axes=(0, 1))(sample["image"]).shape
    torch.Size([1, 48, 40, 40])
    """

    def _plan(self, volume: Volume, options: Options) -> Step:
        return _quarter_turns(volume.shape, self.k, self.spatial_axes)


@drop_in
class Rotate90d(Planned, monai.Rotate90d):
    """Rotate by ``k`` quarter turns in the plane of two spatial axes.

    >>> rotate = Rotate90d(["image", "label"], k=1, spatial_axes=(0, 1))
    >>> rotate(sample)["image"].shape
    torch.Size([1, 48, 40, 40])
    """

    def _plan(self, volumes: Volumes, sample: DataDict) -> Steps:
        return {key: _quarter_turns(v.shape, self.rotator.k, self.rotator.spatial_axes) for key, v in volumes.items()}


@drop_in
class RandRotate90(PlannedArray, Drawing, monai.RandRotate90):
    """Rotate by 1 to ``max_k`` quarter turns, with probability ``prob``.

    >>> RandRotate90(prob=0.5, spatial_axes=(0, 2))(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    def _plan(self, volume: Volume, options: Options) -> Step:
        if options.get("randomize", True):
            self.randomize()
        return (
            _quarter_turns(volume.shape, drawn_turns(self), self.spatial_axes) if is_hit(self) else skip(volume.shape)
        )


@drop_in
class RandRotate90d(Planned, Drawing, monai.RandRotate90d):
    """Rotate by 1 to ``max_k`` quarter turns, with probability ``prob``.

    >>> rotate = RandRotate90d(["image", "label"], prob=0.5, spatial_axes=(0, 2))
    >>> rotate(sample)["image"].shape
    torch.Size([1, 40, 48, 40])
    """

    def _plan(self, volumes: Volumes, sample: DataDict) -> Steps:
        self.randomize()
        if not is_hit(self):
            return {key: skip(volume.shape) for key, volume in volumes.items()}
        return {
            key: _quarter_turns(volume.shape, drawn_turns(self), self.spatial_axes) for key, volume in volumes.items()
        }


def _orientation(key: Hashable, volume: Volume, given: Any) -> Step:
    """The step of one of MONAI's ``Orientation``."""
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


@drop_in
class Orientation(PlannedArray, monai.Orientation):
    """Reorder and reverse the axes so that they point, as nearly as they can, towards ``axcodes``.

    >>> Orientation(axcodes="PIR")(sample["image"]).shape
    torch.Size([1, 48, 40, 40])
    """

    def _plan(self, volume: Volume, options: Options) -> Step:
        return _orientation(KEY, volume, self)


@drop_in
class Orientationd(Planned, monai.Orientationd):
    """Reorder and reverse the axes so that they point, as nearly as they can, towards ``axcodes``.

    >>> orient = Orientationd(["image", "label"], axcodes="PIR")
    >>> orient(sample)["image"].shape
    torch.Size([1, 48, 40, 40])
    """

    _moves_keys = False

    def _plan(self, volumes: Volumes, sample: DataDict) -> Steps:
        lend_geometry(volumes)
        return {key: _orientation(key, volume, self.ornt_transform) for key, volume in volumes.items()}
