"""Boxes to masks and back, so that any spatial transform can move them."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from monai.apps.detection.transforms import dictionary as monai
from monai.data import get_track_meta
from monai.utils import convert_to_dst_type

from monai_ext.apps._boxes.outlines import OnOutlines, is_plain, outline
from monai_ext.kernels.copying import Code, Operation
from monai_ext.transforms.deferred.deferring import Deferring
from monai_ext.transforms.deferred.volume import as_volume
from monai_ext.transforms.deferred.voxels import Voxels


class BoxToMaskd(OnOutlines, monai.BoxToMaskd):
    """Draw each box, or the ellipsoid within it, in a channel of its own.

    >>> BoxToMaskd("box", "mask", "class", "image", min_fg_label=0)(boxes)["mask"].sum().item()
    1200
    """


class MaskToBoxd(Deferring, monai.MaskToBoxd):
    """Find the box around what each channel of a mask holds, and its label.

    >>> MaskToBoxd("box", "label", "class", min_fg_label=1)(sample)["box"].tolist()
    [[6.0, 18.0, 15.0, 25.0, 30.0, 25.0]]
    """

    def _defer(self, data: Mapping[Hashable, Any]) -> Any:
        sample = dict(data)
        masks: Any = [
            None if isinstance(v := data.get(key), np.ndarray) else as_volume(v) for key in self.box_mask_keys
        ]
        is_usual = get_track_meta() and len(set(self.box_mask_keys)) == len(masks)
        if not (is_usual and all(is_plain(m) and m.voxels.dtype in (torch.int16, torch.float32) for m in masks)):
            return self._by_monai(sample)
        for volume, *keys in zip(masks, self.box_keys, self.label_keys, self.box_mask_keys, strict=True):
            found = [box for channel in volume.voxels.array() if (box := _box_and_value(channel))]
            corners = np.reshape([box for box, _ in found], (len(found), 2 * volume.rank))
            labels, like = np.array([value for _, value in found]) + self.bg_label, outline(volume)
            sample[keys[0]] = convert_to_dst_type(corners, like, self.converter.box_dtype)[0]
            sample[keys[1]] = convert_to_dst_type(labels, like, self.converter.label_dtype)[0]
            sample[keys[2]] = volume.but(_shifted(volume.voxels, self.bg_label))
        return sample


def _box_and_value(mask: np.ndarray) -> tuple[list[int], float] | None:
    """The corners of the box around the nonzero voxels, and the first of their values."""
    inside, starts, stops = mask != 0, [], []
    for axis in range(mask.ndim):
        others = tuple(other for other in range(mask.ndim) if other != axis)
        if not len(held := np.flatnonzero(inside.any(others))):
            return None
        starts.append(int(held[0]))
        stops.append(int(held[-1]) + 1)
        inside = inside[(slice(None),) * axis + (slice(starts[-1], stops[-1]),)]
    return starts + stops, mask[tuple(map(slice, starts, stops))][inside][0].item()


def _shifted(voxels: Voxels, offset: int) -> Voxels:
    if voxels.dtype == torch.float32:
        return voxels.then(Operation(Code.ADD, offset))
    values = voxels.copy()
    values += offset
    return Voxels.fresh(values)
