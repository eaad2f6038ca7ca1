"""A segmenter's spacing and scaling, chosen from the training scans."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from monai_ext.cohort.grids import ScanGrid
from monai_ext.cohort.label_set import LabelSet
from monai_ext.cohort.loading import ScanError, load_sample
from monai_ext.cohort.samples import Sample
from monai_ext.kernels.regions import Region
from monai_ext.models.out_of_distribution import ras_order
from monai_ext.segmentation.masks import Classes, read_label_map
from monai_ext.segmentation.training.network import slice_axis

_SURVEYED_SCANS = (12, 64)  # At least, and at most.
_SURVEYED_VOXELS = 5e8
_VALUES_PER_CLASS = 2000
_PATCHES_PER_SCAN = 3
_WORTH_RESAMPLING = 1.25
_SCANS_SEEN = 300
_SHARP, _SURVIVES = 0.5, 1.5  # The coarsest spacing, over a class's depth.
_AIR_IN_HU = -900
_MARGIN_IN_HU = 150


class _Scan(NamedTuple):
    """With its axes in RAS order."""

    shape: np.ndarray
    spacing: np.ndarray
    lows: np.ndarray
    """Of each channel."""
    values: np.ndarray
    """Of each channel, at equally many voxels of each class."""
    depths: list[float]
    """For each class, its volume over its surface in mm, or NaN."""


def planned_preprocessing(
    samples: Sequence[Sample], labels: LabelSet, patch_voxels: int, work: float, suv: bool = False
) -> list[dict[str, Any]]:
    """``work`` is how many voxels the whole run will train on."""
    orientation = {"_target_": "Orientationd", "keys": "image", "axcodes": "RAS"}
    if not (scans := list(_surveyed(samples, labels, suv))):  # Reading them all will name each one's fault.
        return [orientation]
    count = Counter(len(scan.lows) for scan in scans).most_common(1)[0][0]
    windows = [_window([scan for scan in scans if len(scan.lows) == count], channel) for channel in range(count)]
    return [
        orientation,
        {"_target_": "Spacingd", "keys": "image", "pixdim": _spacing(scans, patch_voxels, work), "mode": "bilinear"},
        {"_target_": "ScaleChannelsd", "keys": "image", "windows": windows},
    ]


def _surveyed(samples: Sequence[Sample], labels: LabelSet, suv: bool) -> Iterator[_Scan]:
    random, count, voxels = np.random.default_rng(0), 0, 0
    for index in random.permutation(len(samples)):
        try:
            scan = load_sample(sample := samples[index], suv=suv)
            mask = read_label_map(sample.masks[0], grid := ScanGrid.of(scan, sample), sample.name, labels).labels
        except ScanError:
            continue
        channels, order, spacing = scan.numpy(), ras_order(grid.affine), np.linalg.norm(grid.affine[:3, :3], axis=0)
        values, depths = [np.empty((len(channels), 0))], []
        for region in Classes(mask, labels):
            depths.append(_depth(region, spacing) if region else math.nan)
            if region:
                inside = np.stack([channel[region.box][region.inside] for channel in channels])
                values.append(random.choice(inside, _VALUES_PER_CLASS, axis=1))
        yield _Scan(np.array(grid.shape)[order], spacing[order], channels.min((1, 2, 3)), np.hstack(values), depths)
        count, voxels = count + 1, voxels + channels.size
        if count >= _SURVEYED_SCANS[voxels < _SURVEYED_VOXELS]:
            return


def _depth(region: Region, spacing: np.ndarray) -> float:
    """A third of a ball's radius, or half a sheet's thickness. Voxels' faces overstate a surface by half."""
    faces = [np.count_nonzero(np.diff(region.inside, axis=axis, prepend=False, append=False)) for axis in range(3)]
    return 1.5 * region.size / np.sum(faces / spacing)


def _spacing(scans: Sequence[_Scan], patch_voxels: int, work: float) -> list[float]:
    """The median. Its finest axes are coarsened until a patch sees enough of a scan, or a class would blur.

    If the run would then see only a few scans' worth of voxels, that goes on for as long as every class survives.
    """
    spacing = np.percentile([scan.spacing for scan in scans], 50, axis=0, method="lower")
    extent = np.median([scan.shape * scan.spacing for scan in scans], axis=0)
    depths = [np.median(found) for own in np.array([s.depths for s in scans]).T if len(found := own[np.isfinite(own)])]
    finest, depth, wanted = spacing.min(), min(depths, default=0), _PATCHES_PER_SCAN * patch_voxels
    for voxels, coarsest in (wanted, _SHARP * depth), (max(wanted, work / _SCANS_SEEN), _SURVIVES * depth):
        while np.prod(extent / np.maximum(spacing, finest)) > voxels and 1.1 * finest < coarsest:
            finest *= 1.1
    finest = finest if finest > _WORTH_RESAMPLING * spacing.min() else 0
    chosen = [float(f"{own:.6g}" if own >= finest else f"{finest:.3g}") for own in spacing]
    if (axis := slice_axis(np.array(chosen), extent / chosen)) is not None:
        chosen[axis] = -1  # Each scan keeps its own slices.
    return chosen


def _window(scans: Sequence[_Scan], channel: int) -> list[float] | None:
    """A CT keeps its absolute values, in a window somewhat wider than its classes' values. None is to standardise."""
    values = np.concatenate([scan.values[channel] for scan in scans])
    if np.percentile([scan.lows[channel] for scan in scans], 25) > _AIR_IN_HU or not len(values):
        return None
    low, high = np.percentile(values, [0.5, 99.5])
    middle, half = (low + high) / 2, (high - low) / 2 + _MARGIN_IN_HU
    return [float(round(middle - half)), float(round(middle + half))]
