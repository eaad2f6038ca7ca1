"""Resizing and zooming."""

import math
from typing import Any

import numpy as np
from monai import transforms as monai
from monai.utils import ensure_tuple, ensure_tuple_rep, fall_back_tuple

from monai_ext._monai.draws import drawn_zoom, is_hit
from monai_ext._monai.versions import ZOOM_PASSES_PAD_OPTIONS
from monai_ext.transforms._mixins.array_form import Options, PlannedArray
from monai_ext.transforms._mixins.planned import DataDict, Planned, Steps, Volumes, drop_in
from monai_ext.transforms._steps.resizing import interpolation, resize_step
from monai_ext.transforms._steps.step import Step, pad_settings, skip
from monai_ext.transforms.deferred.geometry import Shape, as_shape
from monai_ext.transforms.deferred.randomness import Drawing
from monai_ext.transforms.deferred.volume import Volume


def _fits(given: Any, rank: int) -> bool:
    size = given.spatial_size
    return isinstance(size, int) if given.size_mode == "longest" else len(ensure_tuple(size)) == rank


def _resize(source: Shape, given: Any, anti_aliasing: bool, sigma: Any, settings: dict[str, Any]) -> Step:
    """The step of one of MONAI's ``Resize``."""
    if given.size_mode == "longest":
        shape = tuple(round(length * (given.spatial_size / max(source))) for length in source)
    else:
        shape = as_shape(fall_back_tuple(given.spatial_size, source))
    if shape == source:
        return Step(np.eye(len(source) + 1), source, shape, to_float=True)
    factors, sigmas = np.divide(source, np.maximum(shape, 1)), None
    if anti_aliasing and factors.max() > 1:
        sigmas = np.where(
            factors > 1, (factors - 1) / 2 if sigma is None else ensure_tuple_rep(sigma, len(source)), 0.0
        )
    mode, corners = interpolation(settings, len(source))
    return resize_step(source, shape, mode, corners, sigmas=None if sigmas is None else sigmas.tolist())


def _padding(given: Any, settings: dict[str, Any]) -> dict[str, Any] | None:
    return pad_settings(settings.get("padding_mode", "edge"), given.kwargs if ZOOM_PASSES_PAD_OPTIONS else {})


def _zoom(source: Shape, given: Any, zoom: Any, settings: dict[str, Any]) -> Step:
    """The step of one of MONAI's ``Zoom`` or ``RandZoom``, which hold ``keep_size`` and the options for padding."""
    factors = ensure_tuple_rep(zoom, len(source))
    resized = tuple(math.floor(size * factor) for size, factor in zip(source, factors, strict=True))
    mode, corners = interpolation(settings, len(source))
    return resize_step(source, resized, mode, corners, given.keep_size, **_padding(given, settings) or {})


@drop_in
class Resize(PlannedArray, monai.Resize):
    """Resize to a shape, or to a length of the longest side.

    >>> Resize(spatial_size=(32, 32, 32))(sample["image"]).shape
    torch.Size([1, 32, 32, 32])
    """

    _resizes = True

    def _can_plan(self, volume: Volume, options: Options) -> bool:
        return _fits(self, volume.rank)

    def _plan(self, volume: Volume, options: Options) -> Step:
        blurs, sigma = self._option(options, "anti_aliasing"), self._option(options, "anti_aliasing_sigma")
        return _resize(volume.shape, self, blurs, sigma, self._settings(options))


@drop_in
class Resized(Planned, monai.Resized):
    """Resize to a shape, or to a length of the longest side.

    >>> resize = Resized(["image", "label"], spatial_size=(32, 32, 32), mode=("area", "nearest-exact"))
    >>> resize(sample)["image"].shape
    torch.Size([1, 32, 32, 32])
    """

    _moves_keys = False
    _resizes = True

    def _can_plan(self, volumes: Volumes) -> bool:
        return all(_fits(self.resizer, volume.rank) for volume in volumes.values())

    def _plan(self, volumes: Volumes, sample: DataDict) -> Steps:
        blurs = dict(zip(self.keys, zip(self.anti_aliasing, self.anti_aliasing_sigma, strict=True), strict=True))
        return {key: _resize(v.shape, self.resizer, *blurs[key], self._settings(key)) for key, v in volumes.items()}


class _ArrayZooming(PlannedArray):
    _resizes = True

    def _can_plan(self, volume: Volume, options: Options) -> bool:
        return _padding(self, self._settings(options)) is not None


class _Zooming(Planned):
    _resizes = True

    @property
    def _zoomer(self) -> Any:
        raise NotImplementedError

    def _can_plan(self, volumes: Volumes) -> bool:
        return all(_padding(self._zoomer, self._settings(key)) for key in volumes)

    def _zoomed(self, volumes: Volumes, zoom: Any) -> Steps:
        return {key: _zoom(volume.shape, self._zoomer, zoom, self._settings(key)) for key, volume in volumes.items()}


@drop_in
class Zoom(_ArrayZooming, monai.Zoom):
    """Zoom by a fixed factor, and crop or pad to the old shape unless ``keep_size`` is off.

    >>> Zoom(zoom=1.2, mode="trilinear")(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    def _plan(self, volume: Volume, options: Options) -> Step:
        return _zoom(volume.shape, self, self.zoom, self._settings(options))


@drop_in
class Zoomd(_Zooming, monai.Zoomd):
    """Zoom by a fixed factor, and crop or pad to the old shape unless ``keep_size`` is off.

    >>> zoom = Zoomd(["image", "label"], zoom=1.2, mode=("trilinear", "nearest-exact"))
    >>> zoom(sample)["image"].shape
    torch.Size([1, 40, 48, 40])
    """

    @property
    def _zoomer(self) -> Any:
        return self.zoomer

    def _plan(self, volumes: Volumes, sample: DataDict) -> Steps:
        return self._zoomed(volumes, self.zoomer.zoom)


@drop_in
class RandZoom(_ArrayZooming, Drawing, monai.RandZoom):
    """Zoom by a random factor.

    >>> RandZoom(prob=0.5, mode="trilinear")(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    def _plan(self, volume: Volume, options: Options) -> Step:
        if options.get("randomize", True):
            self.randomize(self._shown(volume))
        if not is_hit(self):
            return skip(volume.shape, to_float=True)
        return _zoom(volume.shape, self, drawn_zoom(self), self._settings(options))


@drop_in
class RandZoomd(_Zooming, Drawing, monai.RandZoomd):
    """Zoom by a random factor, all keys alike.

    >>> zoom = RandZoomd(["image", "label"], prob=0.5, mode=("trilinear", "nearest-exact"))
    >>> zoom(sample)["image"].shape
    torch.Size([1, 40, 48, 40])
    """

    @property
    def _zoomer(self) -> Any:
        return self.rand_zoom

    def _plan(self, volumes: Volumes, sample: DataDict) -> Steps:
        self.randomize(None)
        self.rand_zoom.randomize(next(iter(volumes.values())).voxels.source)
        if not is_hit(self):
            return {key: skip(volume.shape, to_float=True) for key, volume in volumes.items()}
        return self._zoomed(volumes, drawn_zoom(self.rand_zoom))
