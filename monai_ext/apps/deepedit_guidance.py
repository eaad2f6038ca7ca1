"""The steps that simulate a user's clicks in DeepEdit's training: find slices, draw points, and paint them."""

import json
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from monai.apps.deepedit import transforms as monai
from monai.networks.layers import gaussian_1d

from monai_ext._monai.deepedit import GUIDANCE_HOOKS, draw_points, draw_slice
from monai_ext.kernels import buffers
from monai_ext.transforms.deferred.deferring import Deferring, overrides
from monai_ext.transforms.deferred.randomness import Drawing, drawing
from monai_ext.transforms.deferred.volume import Volume, as_volume
from monai_ext.transforms.deferred.voxels import Voxels, in_full_precision

_NO_SLICES = [-1] * 10  # What stands for the slices of a class that the scan lacks.


def _readable(transform: Any, sample: Mapping[Hashable, Any], key: str) -> Volume | None:
    """Each of these steps works on one fixed key. None leaves the call to MONAI's own code."""
    is_usual = transform.keys == (key,) and not overrides(transform, *GUIDANCE_HOOKS)
    volume = as_volume(sample.get(key)) if is_usual else None
    return volume if volume and volume.is_image and volume.voxels.is_array else None


def _label_map(transform: Any, sample: Mapping[Hashable, Any]) -> np.ndarray | None:
    volume = _readable(transform, sample, "label")
    if volume is None or volume.rank != 3 or volume.voxels.shape[0] != 1:
        return None
    are_plain = all(type(number) is int and 0 <= number < 2**24 for number in sample["label_names"].values())
    return volume.voxels.array()[0] if are_plain else None


class FindAllValidSlicesMissingLabelsd(Deferring, monai.FindAllValidSlicesMissingLabelsd):
    """List, for each class in ``label_names``, the slices along the last axis that hold it.

    >>> found = FindAllValidSlicesMissingLabelsd("label")({**sample, "label_names": {"background": 0}})
    >>> len(found["sids"]["background"])
    40
    """

    def _defer(self, data: Mapping[Hashable, Any]) -> Any:
        if (labels := _label_map(self, data)) is None or not data["label_names"]:
            return self._by_monai(data)
        slices = {
            name: np.flatnonzero((labels == number).any(axis=0).any(axis=0)).tolist() or [*_NO_SLICES]
            for name, number in data["label_names"].items()
        }
        return {**data, self.sids: slices}


class AddInitialSeedPointMissingLabelsd(Deferring, Drawing, monai.AddInitialSeedPointMissingLabelsd):
    """Draw one of each class's slices, and a first click in each of its connected regions there.

    >>> from monai_ext.apps import FindAllValidSlicesMissingLabelsd
    >>> found = FindAllValidSlicesMissingLabelsd("label")({**sample, "label_names": {"organ": 1, "background": 0}})
    >>> list(AddInitialSeedPointMissingLabelsd("label")(found)["guidance"])
    ['organ', 'background']
    """

    def _defer(self, data: Mapping[Hashable, Any]) -> Any:
        labels, clicks = _label_map(self, data), {}
        with drawing(self):
            if labels is None or data["label_names"].get("background", 0) != 0:
                return self._by_monai(data)
            for name in data["sids"]:
                index, number = draw_slice(self, data, name), data["label_names"][name]
                # Only the drawn slice is read, so it can stand for every slice.
                inside = (labels if index is None else labels[..., index, None]) == number
                inside &= number != 0 or name == "background"
                points = draw_points(self, np.broadcast_to(inside, (1, *labels.shape)), index)
                clicks[name] = json.dumps(points.astype(int).tolist())
        return {**data, self.guidance: clicks}


class AddGuidanceSignalDeepEditd(Deferring, monai.AddGuidanceSignalDeepEditd):
    """Give the image a channel for each class, with a Gaussian at each of its clicks.

    >>> clicks = {"organ": [[1, 20, 24, 20]], "background": []}
    >>> AddGuidanceSignalDeepEditd("image")({**sample, "guidance": clicks})["image"].shape
    torch.Size([3, 40, 48, 40])
    """

    @in_full_precision
    def _defer(self, data: Mapping[Hashable, Any]) -> Any:
        volume = _readable(self, data, "image")
        is_plain = isinstance(self.sigma, int | float) and self.sigma > 0
        if not (volume and is_plain and volume.voxels.dtype == torch.float32 and data[self.guidance]):
            return self._by_monai(data)
        clicks, voxels = data[self.guidance], volume.voxels
        if (kept := len(voxels.source[: self.number_intensity_ch])) < voxels.shape[0]:
            voxels = Voxels(voxels.array()[:kept], voxels.dtype)
        channels = buffers.empty((kept + len(clicks), *voxels.shape[1:]), np.float32)
        voxels.write(channels[:kept])
        weights = gaussian_1d(torch.tensor(float(self.sigma))).numpy()
        for channel, points in zip(channels[kept:], clicks.values(), strict=True):
            _paint(channel, json.loads(points) if isinstance(points, str) else points, weights)
        if volume.has_meta:
            return {**data, "image": volume.but(Voxels.fresh(channels))}
        return {**data, "image": channels}


def _paint(channel: np.ndarray, points: Any, weights: np.ndarray) -> None:
    """Blur the points and scale the result to 0 to 1, touching only the voxels within the Gaussian's reach."""
    channel.fill(0)
    shape, reach, boxes = channel.shape, len(weights) // 2, []
    given = (point[-len(shape) :] for point in points if min(point) >= 0)
    for centre in {tuple(min(int(at), size - 1) for at, size in zip(point, shape, strict=True)) for point in given}:
        box = tuple(
            slice(max(at - reach, 0), min(at + reach + 1, size)) for at, size in zip(centre, shape, strict=True)
        )
        blob = np.float32(1)
        for at, span in zip(centre, box, strict=True):
            blob = np.multiply.outer(blob, weights[span.start - at + reach : span.stop - at + reach])
        channel[box] += blob
        boxes.append(box)
    if boxes:
        around = (slice(min(s.start for s in spans), max(s.stop for s in spans)) for spans in zip(*boxes, strict=True))
        painted = channel[tuple(around)]
        painted -= painted.min() if painted.size == channel.size else 0
        painted /= painted.max()
