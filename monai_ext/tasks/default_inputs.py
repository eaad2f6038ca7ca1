"""The field of view and the preprocessing for a config that leaves them out, chosen from the training scans alone."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from monai_ext.cohort.loading import ScanError
from monai_ext.cohort.samples import Sample
from monai_ext.errors import InputError
from monai_ext.models.config import ModelConfig
from monai_ext.models.field_of_view import cut_out, extent_of
from monai_ext.models.out_of_distribution import ScanStatistics, ras_order
from monai_ext.models.preprocessing import read_input
from monai_ext.tasks.defaults import Component

_SURVEYED_SCANS = 64
_SURVEYED_VOXELS = 20_000
_MOST_VOXELS = 64**3
_MOST_VOXELS_OF_A_REGION = 128**3
_COVERED = 95  # Per cent of the scans or regions, along each axis.
_MARGIN_IN_MM = 8
_AIR_IN_HU = -900
_LARGEST_UNIT = 100  # The usual peak of a scan in a physical unit, such as SUV, is below this. That of raw MR is above.


class _Channel(NamedTuple):
    values: np.ndarray
    """From about the region of interest, if there is one. The other two are of the whole scan."""
    low: float
    high: float


class _SurveyedScan(NamedTuple):
    """One scan, with its axes in RAS order."""

    shape: np.ndarray
    spacing: tuple[float, ...]
    extent: np.ndarray
    """Of any region of interest."""
    channels: list[_Channel]


def default_inputs(config: ModelConfig, samples: Sequence[Sample], keeps_size: bool) -> dict[str, Any]:
    """Orient to RAS, resize to the median scan's proportions, and bring intensities to a common scale.

    Resizing would hide how large things are. With a field of view, every scan is resized by the same factor.
    """
    view, steps = config.field_of_view, config.preprocessing
    needs_view = not view and (config.roi_column or (keeps_size and steps is None))
    if steps is not None and not needs_view:
        return {"field_of_view": view, "preprocessing": steps}
    scans = _survey(samples, config)
    if needs_view:
        extent = np.percentile([scan.extent for scan in scans], _COVERED, axis=0, method="higher")
        view = np.ceil(extent.round(3) + 2 * _MARGIN_IN_MM * bool(config.roi_column)).tolist()
    if steps is None:
        spacing = np.median([scan.spacing for scan in scans], axis=0)
        shape = np.maximum(view / spacing, 1) if view else np.median([scan.shape for scan in scans], axis=0)
        size = _size(shape, spacing, _MOST_VOXELS_OF_A_REGION if config.roi_column else _MOST_VOXELS)
        # Interpolation skips voxels once it shrinks by much, where averaging does not.
        mode = "area" if np.max(shape / size) > 1.5 else "trilinear"
        steps = [
            {"_target_": "Orientationd", "keys": "image", "axcodes": "RAS"},
            {"_target_": "Resized", "keys": "image", "spatial_size": size, "mode": mode},
            _normalisation(scans, keeps_units=bool(view)),
        ]
    return {"field_of_view": view, "preprocessing": steps}


def _survey(samples: Sequence[Sample], config: ModelConfig) -> list[_SurveyedScan]:
    scans, failures = [], []
    random = np.random.default_rng(0)
    for index in random.permutation(len(samples)):
        try:
            scan = read_input(samples[index], config, allow_nan=config.preprocessing is not None)
        except ScanError as error:
            failures.append(error)  # It is reported when all scans are prepared.
            continue
        shape = np.array(scan.shape[1:])[ras_order(scan.affine.numpy())]
        extent = extent_of(scan)
        near = cut_out(scan, extent.tolist()) if config.roi_column else scan
        channels = [
            _Channel(random.choice(part.ravel(), _SURVEYED_VOXELS), float(voxels.min()), float(voxels.max()))
            for part, voxels in zip(near.numpy(), scan.numpy(), strict=True)
        ]
        scans.append(_SurveyedScan(shape, ScanStatistics.of(scan).spacing, extent, channels))
        if len(scans) == _SURVEYED_SCANS:
            break
    if not scans:
        raise InputError(f"none of the training scans can be used; {failures[0]}")
    return scans


def _size(shape: np.ndarray, spacing: np.ndarray, most: int) -> list[int]:
    """Coarsen the finest axes first, towards cubic voxels, until the scan is small enough for a CPU."""
    size, finest = shape, spacing.min()
    while np.prod(np.round(size)) > most:
        finest *= 1.01
        size = np.maximum(shape * spacing / np.maximum(spacing, finest), 1)
    return [round(length) for length in size]


def _normalisation(scans: Sequence[_SurveyedScan], keeps_units: bool) -> Component:
    count = Counter(len(scan.channels) for scan in scans).most_common(1)[0][0]
    channels = zip(*(scan.channels for scan in scans if len(scan.channels) == count), strict=True)
    first, *others = windows = [_window(channel, keeps_units) for channel in channels]
    if any(window != first for window in others):
        return {"_target_": "ScaleChannelsd", "keys": "image", "windows": windows}
    if first is None:
        return {"_target_": "NormalizeIntensityd", "keys": "image", "channel_wise": True}
    window = {"a_min": first[0], "a_max": first[1], "b_min": 0.0, "b_max": 1.0, "clip": True}
    return {"_target_": "ScaleIntensityRanged", "keys": "image", **window}


def _window(scans: Sequence[_Channel], keeps_units: bool) -> list[float] | None:
    """Keep a channel's absolute intensities where they mean the same in every scan. None is to standardise it.

    With ``keeps_units`` that goes for small numbers of any kind, since a lesion's SUV may be the very thing to tell.
    """
    values = np.concatenate([scan.values for scan in scans])
    low, high = min(scan.low for scan in scans), max(scan.high for scan in scans)
    if np.median([scan.low for scan in scans]) <= _AIR_IN_HU and (values > _AIR_IN_HU).any():
        return [-1000.0, max(round(float(np.percentile(values[values > _AIR_IN_HU], 99.5))), 300.0)]
    if low >= 0 and high <= 1:
        return [0.0, 1.0]
    if low >= 0 and high <= 255 and np.array_equal(values, values.round()):
        return [0.0, 255.0]
    if keeps_units and 0 < np.median([max(scan.high, -scan.low) for scan in scans]) <= _LARGEST_UNIT:
        ends = np.percentile([(-scan.values.min(), scan.values.max()) for scan in scans], _COVERED, axis=0)
        below, above = np.ceil(2 * ends.clip(0)).tolist()  # Twice as wide, since the window clips.
        return [0.0 - below, max(above, 1.0)]
    return None
