"""Spacing, patch choice, flips, affine motion and deformation in one resampling, in millimetres."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai import transforms as monai
from monai.config import KeysCollection
from monai.utils import ensure_tuple, ensure_tuple_rep

from monai_ext.checks import one_of
from monai_ext.transforms._mixins.pairing import lacks_geometry
from monai_ext.transforms._mixins.planner import Planner, Steps, Volumes
from monai_ext.transforms._mixins.spatial import SpatialDict
from monai_ext.transforms._patches.patch_choice import foreground_voxel, middle_near, placed_middle
from monai_ext.transforms._steps.anti_aliasing import AntiAliasedStep
from monai_ext.transforms._steps.modes import plain
from monai_ext.transforms._steps.spline_field import SplineStep
from monai_ext.transforms._steps.step import recorded_step
from monai_ext.transforms._steps.world_motion import Motions, check_probability, per_axis
from monai_ext.transforms.deferred.bad_input import check_volumes
from monai_ext.transforms.deferred.deferring import DataDict, Deferring
from monai_ext.transforms.deferred.geometry import Shape, as_numbers, as_shape, middle, voxel_sizes, with_rank
from monai_ext.transforms.deferred.randomness import Drawing, drawing
from monai_ext.transforms.deferred.volume import Volume, as_volume, finished
from monai_ext.transforms.deferred.voxels import in_full_precision
from monai_ext.transforms.label_maps import is_label_map
from monai_ext.transforms.pending import resolve_sample

Numbers = Sequence[float] | float

# A history holds MONAI's names, which are those that ``Invertd(nearest_interp=True)`` knows to replace.
_MODES = {"linear": "bilinear", "bilinear": "bilinear", "cubic": "bicubic", "nearest": "nearest"}


class _Default(str):
    """Tells a default from the same word when a caller gives it."""


_LINEAR = _Default("linear")


class _Unadvised(Planner):
    def advise(self, key: Hashable, step: Any) -> None:
        """The warnings are about MONAI's numbers, and this transform has none of those."""


class RandWarpd(SpatialDict, Drawing, monai.MapTransform, monai.InvertibleTransform):
    """Cut a randomly moved and deformed patch at a chosen voxel size, computing only the patch.

    Lengths are in millimetres, angles in radians, and axes are the world's: x, y, z point right, anterior, superior.
    Every key comes out on one grid, whose axes lie as the first key's do, whatever grid it was on.

    >>> warp = RandWarpd(["image", "label"], 64, pixdim=1.0, label_keys="label", rotate_range=0.5, deform_range=(0, 6))
    >>> patch = warp(sample)
    >>> patch["image"].shape
    torch.Size([1, 64, 64, 64])
    >>> warp.replay(sample, patch["warp_draw"])["label"].equal(patch["label"])
    True

    Args:
        keys: the images and label maps.
        spatial_size: the patch in voxels. None, or -1 for one axis, covers the first key's whole extent.
        pixdim: the patch's voxel size. None keeps the first key's.
        label_keys: those of ``keys`` that keep their dtype and exact values.
        mode: "linear", "cubic" or "nearest", for all other keys; or one for each key. If you give none, a label map
            among them is treated as one of ``label_keys``.
        label_mode: "nearest", or "vote" for the class with most linear weight, which gives smoother outlines.
        anti_aliasing: blur images along the axes that shrink.
        padding_mode: "zeros" for the constant ``fill``, "border" or "reflection"; or one for each key.
        fill: one value for all images, with 0 for labels; or one for each key.
        center: "center", or "random" for any place at which the unmoved patch fits.
        foreground_prob: how often the patch is centred on a random non-zero voxel of ``foreground_key`` instead.
        foreground_key: defaults to the first of ``label_keys``.
        flip_prob: for every world axis, or for each.
        rotate_range: the largest angle about every world axis, or about each.
        in_plane: rotate only within the slice plane, which lies across the thickest voxel axis, or else the last.
        scale_range: (low, high) magnification, the same along all axes; or a pair for each, drawn separately.
        shear_range: the largest shift along one axis for each millimetre along another.
        translate_range: the largest shift along every world axis, or along each.
        deform_range: (low, high) for how far the knots of the B-spline deformation may move.
        deform_spacing: the distance between knots. ``deform_range`` may reach 0.4 of it, which rules out folding.
        rotate_prob: how often to rotate; ``scale_prob``, ``shear_prob``, ``translate_prob`` and ``deform_prob`` alike.
        point_keys: arrays (..., rank) of landmarks, as voxel indices of the first key, which follow the image.
        draw_key: where the sample keeps its draw for `replay`. None keeps none.
        allow_missing_keys: pass over keys that the sample lacks.
    """

    def __init__(
        self,
        keys: KeysCollection,
        spatial_size: Sequence[int] | int | None = None,
        *,
        pixdim: Numbers | None = None,
        label_keys: KeysCollection = (),
        mode: Sequence[str] | str = _LINEAR,
        label_mode: str = "nearest",
        anti_aliasing: bool = False,
        padding_mode: Sequence[str] | str = "zeros",
        fill: Numbers = 0.0,
        center: str = "center",
        foreground_prob: float = 0.0,
        foreground_key: Hashable | None = None,
        flip_prob: Numbers = 0.0,
        rotate_range: Numbers = 0.0,
        rotate_prob: float = 1.0,
        in_plane: bool = False,
        scale_range: Sequence[Numbers] = (1.0, 1.0),
        scale_prob: float = 1.0,
        shear_range: float = 0.0,
        shear_prob: float = 1.0,
        translate_range: Numbers = 0.0,
        translate_prob: float = 1.0,
        deform_range: Sequence[float] = (0.0, 0.0),
        deform_spacing: float = 32.0,
        deform_prob: float = 1.0,
        point_keys: KeysCollection = (),
        draw_key: Hashable | None = "warp_draw",
        allow_missing_keys: bool = False,
    ) -> None:
        monai.MapTransform.__init__(self, keys, allow_missing_keys)
        self.spatial_size, self.pixdim, self.anti_aliasing = spatial_size, pixdim, anti_aliasing
        self.label_keys, self.point_keys, self.draw_key = ensure_tuple(label_keys), ensure_tuple(point_keys), draw_key
        self.center, self.foreground_prob = one_of("center", center, ("center", "random")), foreground_prob
        self.foreground_key = next(iter(self.label_keys), None) if foreground_key is None else foreground_key
        if strangers := [key for key in self.label_keys if key not in self.keys]:
            raise ValueError(f"label_keys {strangers} are not among the keys {list(self.keys)}")
        if pixdim is not None and not np.min(pixdim) > 0:
            raise ValueError(f"pixdim must be positive, not {pixdim!r}")
        check_probability("foreground_prob", foreground_prob)
        if foreground_prob > 0 and self.foreground_key is None:
            raise ValueError("foreground_prob needs label_keys or a foreground_key")

        self._default_mode = mode if mode is _LINEAR else None
        self._key_settings: dict[Hashable, dict[str, Any]] = {}
        self._label_settings: dict[Hashable, dict[str, Any]] = {}
        per_key = (ensure_tuple_rep(value, len(self.keys)) for value in (mode, padding_mode, fill))
        for key, key_mode, padding, key_fill in zip(self.keys, *per_key, strict=True):
            self._key_settings[key] = {
                "mode": _MODES[one_of("mode", plain(key_mode), tuple(_MODES))],
                "padding_mode": one_of("padding_mode", plain(padding), ("zeros", "border", "reflection")),
                "fill": float(key_fill),
                "keeps_dtype": False,
            }
            self._label_settings[key] = self._key_settings[key] | {
                "mode": one_of("label_mode", plain(label_mode), ("nearest", "vote")),
                "fill": 0.0 if np.ndim(fill) == 0 else float(key_fill),
                "keeps_dtype": True,
            }
        self._motions = Motions(
            *(flip_prob, rotate_range, rotate_prob, in_plane, scale_range, scale_prob, shear_range, shear_prob),
            *(translate_range, translate_prob, deform_spacing, deform_range, deform_prob),
        )

    _call = Deferring._call

    def _defer(self, data: Mapping[Hashable, Any]) -> DataDict:  # type: ignore[override]
        return self._warp(data, None)

    def replay(self, data: Mapping[Hashable, Any], draw: Mapping[str, Any]) -> DataDict:
        """Warp ``data`` by a draw that an earlier call left under ``draw_key``. The random state is not touched."""
        return finished(self._warp(data, draw))

    def randomize(self, data: Any = None) -> None:
        """Nothing to do: a draw belongs to its sample, and is never kept in the transform."""

    def inverse(self, data: Mapping[Hashable, Any]) -> DataDict:
        """Put each patch, and the landmarks, back on the grid that it came from."""
        sample = dict(data)
        first = sample.get(self.first_key(sample))
        if (index := self._find_record(first)) is not None:
            step: Any = recorded_step(first.applied_operations[index])  # type: ignore[union-attr]
            self._move_points(sample, step.to_source, len(step.shape), strict=False)
        return super().inverse(sample)

    def _monai_inverse(self, sample: DataDict, key: Hashable) -> Any:
        raise ValueError(f"RandWarpd cannot invert {key!r}: its history has no record of a warp")

    @in_full_precision
    def _warp(self, data: Mapping[Hashable, Any], draw: Mapping[str, Any] | None) -> DataDict:
        sample = resolve_sample(dict(data), (*self.keys, self.foreground_key))
        volumes = {key: _image(sample, key) for key in self.key_iterator(sample)}
        if not volumes:
            return sample
        first = next(iter(volumes.values()))
        grid, shape = self._patch_grid(_affine(first, first), first.shape)
        if draw is None:
            draw = self._draw(sample, first, grid, shape)
        steps = self._steps(volumes, grid, shape, draw)
        self._move_points(sample, next(iter(steps.values())).to_output, first.rank, strict=not self.allow_missing_keys)  # type: ignore[attr-defined]
        if self.draw_key is not None:
            sample[self.draw_key] = dict(draw)
        return _Unadvised(self, sample, volumes, {}).carry_out(sample, steps)

    def _patch_grid(self, affine: np.ndarray, source: Shape) -> tuple[np.ndarray, Shape]:
        """The world step of each of the patch's axes, as columns, and its shape."""
        rank = len(source)
        present = voxel_sizes(affine, rank)
        wanted = present if self.pixdim is None else per_axis("pixdim", self.pixdim, rank)
        size = per_axis("spatial_size", -1 if self.spatial_size is None else self.spatial_size, rank)
        whole = np.maximum(np.round(source * present / wanted), 1)
        return affine[:rank, :rank] * (wanted / present), as_shape(np.where(size > 0, size, whole))

    def _draw(self, sample: DataDict, first: Volume, grid: np.ndarray, shape: Shape) -> dict[str, Any]:
        affine = _affine(first, first)
        with drawing(self):
            motion = self._motions.draw(self.R, affine)
            (wants_foreground, choice), shares = self.R.rand(2), self.R.rand(first.rank)

        half = middle(shape) * np.linalg.norm(grid, axis=0) / voxel_sizes(affine, first.rank)
        index = placed_middle(first.shape, shape, half, shares if self.center == "random" else None)
        if wants_foreground < self.foreground_prob and (self.foreground_key in sample or not self.allow_missing_keys):
            labels = _image(sample, self.foreground_key)
            if (voxel := foreground_voxel(labels.voxels, choice)) is not None:
                index = middle_near(np.linalg.solve(affine, _affine(labels, first) @ [*voxel, 1])[:-1], shape, half)
        return {"center": (affine @ [*index, 1])[:-1], **motion}

    def _steps(self, volumes: Volumes, grid: np.ndarray, shape: Shape, draw: Mapping[str, Any]) -> Steps:
        """The anatomy at ``center + x`` appears at ``linear @ x + shift`` from the patch's middle, then deforms."""
        first, rank = next(iter(volumes.values())), len(shape)
        back = np.linalg.inv(as_numbers(draw["linear"]))
        to_world = np.eye(rank + 1)
        to_world[:-1, :-1] = back @ grid
        to_world[:-1, -1] = as_numbers(draw["center"]) - back @ (as_numbers(draw["shift"]) + grid @ middle(shape))
        spacing = self._motions.deform_spacing
        deformation = {
            "knot_spacing": (spacing / np.linalg.norm(grid, axis=0)).tolist(),
            "strength": float(draw["deform_mm"]) / spacing,
            "seed": int(draw["deform_seed"]),
            "notes": {"pixdim": np.linalg.norm(grid, axis=0).tolist()},
            "_shared": [],
        }
        steps: Steps = {}
        for key, volume in volumes.items():
            if volume.rank != rank:
                raise ValueError(f"RandWarpd cannot warp the {volume.rank}D {key!r} together with a {rank}D image")
            is_label = key in self.label_keys or (self._default_mode is not None and is_label_map(key, volume.voxels))
            settings = (self._label_settings if is_label else self._key_settings)[key]
            kind = AntiAliasedStep if self.anti_aliasing and settings["mode"] not in ("nearest", "vote") else SplineStep
            matrix = np.linalg.solve(_affine(volume, first), to_world)
            # Rounding errors would otherwise turn a plain crop or flip into an interpolation.
            matrix = np.where(abs(matrix - matrix.round()) < 1e-9, matrix.round(), matrix)
            steps[key] = kind(matrix, volume.shape, shape, **settings, **deformation)
        return steps

    def _move_points(self, sample: DataDict, move: Any, rank: int, strict: bool) -> None:
        for key in self.point_keys:
            if key not in sample and not strict:
                continue
            given = finished(sample[key])
            points = as_numbers(given)
            if points.size and points.shape[-1] != rank:
                raise ValueError(f"the points in {key!r} must have shape (..., {rank}), not {points.shape}")
            moved = move(points.reshape(-1, rank)).reshape(points.shape)
            if isinstance(given, torch.Tensor):
                moved = torch.from_numpy(moved).to(
                    given.device, given.dtype if given.is_floating_point() else torch.float32
                )
            sample[key] = moved


def _image(sample: DataDict, key: Hashable) -> Volume:
    value = sample[key]
    volume = as_volume(value)
    if volume is None or not volume.is_image:
        found = f"shape {volume.voxels.shape}" if volume else type(value).__name__
        raise ValueError(f"RandWarpd needs {key!r} to be one channel-first 2D or 3D image, but got {found}")
    check_volumes("RandWarpd", {key: volume}, {})
    if not abs(np.linalg.det(with_rank(volume.affine, volume.rank))) > 0:
        raise ValueError(f"the affine of {key!r} has no inverse: {volume.affine.tolist()}")
    return volume


def _affine(volume: Volume, first: Volume) -> np.ndarray:
    """An array with no affine of its own lies on the first key's grid."""
    return with_rank((first if lacks_geometry(volume, first) else volume).affine, volume.rank)
