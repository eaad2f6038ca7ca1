"""Random crops, flips, quarter turns and zooms of images with their boxes."""

import functools
import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from monai.apps.detection.transforms import dictionary as monai
from monai.transforms.utils import map_spatial_axes

from monai_ext._monai.draws import drawn_turns, is_hit
from monai_ext.apps._boxes.outlines import OnOutlines
from monai_ext.transforms import RandZoom
from monai_ext.transforms.deferred.deferring import Deferring, recast
from monai_ext.transforms.deferred.index_list import VoxelSet
from monai_ext.transforms.deferred.randomness import Drawing, drawing
from monai_ext.transforms.deferred.voxels import Voxels


class RandCropBoxByPosNegLabeld(OnOutlines, Drawing, monai.RandCropBoxByPosNegLabeld):
    """Crop ``num_samples`` patches with their boxes, around a box or elsewhere at the odds ``pos`` to ``neg``.

    >>> patches = RandCropBoxByPosNegLabeld("image", "box", "class", (16, 16, 16), num_samples=4)(boxes)
    >>> len(patches), patches[0]["image"].shape
    (4, torch.Size([1, 16, 16, 16]))
    """

    def randomize(  # type: ignore[override]
        self,
        boxes: Any,
        image_size: Sequence[int],
        fg_indices: Any = None,
        bg_indices: Any = None,
        thresh_image: Any = None,
    ) -> None:
        if (fg_indices is None or bg_indices is None) and thresh_image is None:
            regions = self.generate_fg_center_boxes_np(boxes, image_size)
            fg_indices, bg_indices = _inside_and_outside(regions, tuple(image_size))
        super().randomize(boxes, image_size, fg_indices, bg_indices, thresh_image)

    def _reads(self) -> tuple[Hashable, ...]:
        return (*self.label_keys, self.thresh_image_key)

    def _moved(self, voxels: Voxels, shape: tuple[int, ...], index: int) -> Voxels:
        centres: Any = self.centers
        starts = [max(middle - side // 2, 0) for middle, side in zip(centres[index], self.spatial_size, strict=True)]
        spans = (slice(start, start + side) for start, side in zip(starts, shape, strict=True))
        return voxels.viewed(voxels.source[(slice(None), *spans)])


def _inside_and_outside(boxes: np.ndarray, shape: tuple[int, ...]) -> tuple[VoxelSet, VoxelSet]:
    """The voxels within any of the boxes, and the others. Planes that cut the same boxes are counted once."""
    starts, stops = boxes[:, : len(shape)], boxes[:, len(shape) :]

    def inside(plane: int) -> np.ndarray:
        mask = np.zeros(shape[1:], bool)
        for start, stop in zip(starts, stops, strict=True):
            mask[tuple(map(slice, start[1:], stop[1:]))] |= start[0] <= plane < stop[0]
        return mask

    edges, size = np.unique([0, *starts[:, 0], *stops[:, 0], shape[0]]), math.prod(shape[1:])
    counts = np.repeat([np.count_nonzero(inside(plane)) for plane in edges[:-1]], np.diff(edges))
    return VoxelSet(counts, inside, size, None), VoxelSet(size - counts, lambda plane: ~inside(plane), size, None)


class RandFlipBoxd(OnOutlines, Drawing, monai.RandFlipBoxd):
    """Reverse the given spatial axes of images and their boxes, with probability ``prob``.

    >>> RandFlipBoxd("image", "box", "image", prob=1, spatial_axis=0)(boxes)["box"].tolist()
    [[15.0, 18.0, 15.0, 25.0, 30.0, 25.0]]
    """

    def _moved(self, voxels: Voxels, shape: tuple[int, ...], index: int) -> Voxels:
        axes = map_spatial_axes(len(voxels.shape), self.flipper.spatial_axis)
        return voxels.viewed(np.flip(voxels.source, tuple(axes)), is_free=False) if is_hit(self) else voxels


class RandRotateBox90d(OnOutlines, Drawing, monai.RandRotateBox90d):
    """Rotate images and their boxes by 1 to ``max_k`` quarter turns, with probability ``prob``.

    >>> RandRotateBox90d("image", "box", "image", prob=1, max_k=1)(boxes)["box"].tolist()
    [[18.0, 15.0, 15.0, 30.0, 25.0, 25.0]]
    """

    def _moved(self, voxels: Voxels, shape: tuple[int, ...], index: int) -> Voxels:
        first, second = map_spatial_axes(len(voxels.shape), self.spatial_axes)
        turned = np.rot90(voxels.source, drawn_turns(self), (first, second))
        return voxels.viewed(turned, is_free=False) if is_hit(self) else voxels


class RandZoomBoxd(Deferring, Drawing, monai.RandZoomBoxd):
    """Zoom images and their boxes by a random factor, with probability ``prob``.

    >>> RandZoomBoxd("image", "box", "image", prob=0.5)(boxes)["image"].shape
    torch.Size([1, 40, 48, 40])
    """

    @functools.wraps(monai.RandZoomBoxd.__init__)  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs.pop("label_keys", None)  # Published configs pass it. MONAI 1.6 hands it on to the pad, which fails.
        super().__init__(*args, **kwargs)
        self.rand_zoom = recast(self.rand_zoom, RandZoom)

    def _defer(self, data: Any) -> Any:
        with drawing(self):
            return self._by_monai(data)
