"""Resizing and zooming."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
from monai import transforms as monai
from monai.utils import ensure_tuple, ensure_tuple_rep, fall_back_tuple

from monai_ext._monai.draws import drawn_zoom
from monai_ext._monai.versions import ZOOM_PASSES_PAD_OPTIONS
from monai_ext.transforms._mixins.planner import Planner
from monai_ext.transforms._mixins.spatial import SpatialArray, SpatialDict
from monai_ext.transforms._resampling.grids import precision_of
from monai_ext.transforms._steps.resizing import interpolation, resize_step
from monai_ext.transforms._steps.step import Step, pad_settings
from monai_ext.transforms.deferred.geometry import as_shape
from monai_ext.transforms.deferred.randomness import Drawing
from monai_ext.transforms.deferred.volume import Volume


class _Resizing(Planner):
    inner, resizes, moves_keys = "resizer", True, False

    def can_plan(self) -> bool:
        size = self.given.spatial_size
        if self.given.size_mode == "longest":
            return isinstance(size, int)
        return all(len(ensure_tuple(size)) == volume.rank for volume in self.volumes.values())

    def step(self, key: Hashable, volume: Volume) -> Step:
        source, size = volume.shape, self.given.spatial_size
        if self.given.size_mode == "longest":
            shape = tuple(round(length * (size / max(source))) for length in source)
        else:
            shape = as_shape(fall_back_tuple(size, source))
        if shape == source:
            return Step(np.eye(len(source) + 1), source, shape, to_float=True)
        factors, sigmas = np.divide(source, np.maximum(shape, 1)), None
        if self.option("anti_aliasing", key) and factors.max() > 1:
            sigma = self.option("anti_aliasing_sigma", key)
            widths = (factors - 1) / 2 if sigma is None else ensure_tuple_rep(sigma, len(source))
            sigmas = np.where(factors > 1, widths, 0.0).tolist()
        mode, corners = interpolation(self.settings(key), len(source))
        precision = precision_of(self.option("dtype", key), volume.voxels.dtype)
        return resize_step(source, shape, mode, corners, sigmas=sigmas, precision=precision)


class _Zooming(Planner):
    inner, resizes = "zoomer", True

    def zoom(self) -> Any:
        return self.given.zoom

    def padding(self, key: Hashable) -> dict[str, Any] | None:
        return pad_settings(self.option("padding_mode", key), self.given.kwargs if ZOOM_PASSES_PAD_OPTIONS else {})

    def can_plan(self) -> bool:
        return all(map(self.padding, self.volumes))

    def step(self, key: Hashable, volume: Volume) -> Step:
        factors = ensure_tuple_rep(self.zoom(), volume.rank)
        resized = tuple(math.floor(size * factor) for size, factor in zip(volume.shape, factors, strict=True))
        mode, corners = interpolation(self.settings(key), volume.rank)
        settings = {
            "precision": precision_of(self.option("dtype", key), volume.voxels.dtype),
            **(self.padding(key) or {}),
        }
        return resize_step(volume.shape, resized, mode, corners, self.given.keep_size, **settings)


class _RandomZooming(_Zooming):
    inner, draws_from_image = "rand_zoom", True

    def zoom(self) -> Any:
        return drawn_zoom(self.given)


class Resize(SpatialArray, monai.Resize, planner=_Resizing):
    """Resize to a shape, or to a length of the longest side.

    >>> Resize(spatial_size=(32, 32, 32))(sample["image"]).shape
    torch.Size([1, 32, 32, 32])
    """


class Resized(SpatialDict, monai.Resized, planner=_Resizing):
    """Resize to a shape, or to a length of the longest side.

    >>> resize = Resized(["image", "label"], spatial_size=(32, 32, 32), mode=("area", "nearest-exact"))
    >>> resize(sample)["image"].shape
    torch.Size([1, 32, 32, 32])
    """


class Zoom(SpatialArray, monai.Zoom, planner=_Zooming):
    """Zoom by a fixed factor, and crop or pad to the old shape unless ``keep_size`` is off.

    >>> Zoom(zoom=1.2, mode="trilinear")(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """


class Zoomd(SpatialDict, monai.Zoomd, planner=_Zooming):
    """Zoom by a fixed factor, and crop or pad to the old shape unless ``keep_size`` is off.

    >>> zoom = Zoomd(["image", "label"], zoom=1.2, mode=("trilinear", "nearest-exact"))
    >>> zoom(sample)["image"].shape
    torch.Size([1, 40, 48, 40])
    """


class RandZoom(SpatialArray, Drawing, monai.RandZoom, planner=_RandomZooming):
    """Zoom by a random factor.

    >>> RandZoom(prob=0.5, mode="trilinear")(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """


class RandZoomd(SpatialDict, Drawing, monai.RandZoomd, planner=_RandomZooming):
    """Zoom by a random factor, all keys alike.

    >>> zoom = RandZoomd(["image", "label"], prob=0.5, mode=("trilinear", "nearest-exact"))
    >>> zoom(sample)["image"].shape
    torch.Size([1, 40, 48, 40])
    """
