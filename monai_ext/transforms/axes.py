"""Reorder or drop an array's axes, and its affine with them."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from monai import transforms as monai
from monai.data import MetaTensor
from monai.utils import ImageMetaKey, TraceKeys

from monai_ext.registry import register
from monai_ext.transforms._mixins.intensity import runs
from monai_ext.transforms.deferred.volume import mark_if_unplaced, rewrapped


def _spatial_order(image: MetaTensor, indices: Sequence[int]) -> list[int]:
    """Which of the spatial axes each one becomes. The channels come first, unless the last axis is brought there."""
    indices = [index % image.ndim for index in indices]
    axes = list(range(image.ndim))
    if np.size(image.meta.get(ImageMetaKey.SPATIAL_SHAPE, ())) != image.ndim:  # Otherwise it has no channel axis yet.
        axes.remove(axes[-1] if indices[0] == axes[-1] else 0)
    return [axes.index(index) for index in indices if index in axes]


def _reorder_affine(image: MetaTensor, order: Sequence[int]) -> None:
    if image.affine.ndim == 2 and len(order) < len(image.affine):
        image.affine = image.affine[:, [*order, *range(len(order), len(image.affine))]]


@register
class Transpose(monai.Transpose):
    """Reorder the axes, counting the channels as one. The affine follows.

    >>> Transpose((0, 2, 1, 3))(sample["image"]).shape
    torch.Size([1, 48, 40, 40])
    """

    def __call__(self, img: Any) -> Any:
        moved = super().__call__(img)
        if isinstance(img, MetaTensor) and isinstance(moved, MetaTensor):
            _reorder_affine(moved, _spatial_order(img, self.indices or range(img.ndim)[::-1]))
        return moved


@runs("transform", Transpose)
class Transposed(monai.Transposed):
    """Reorder the axes, counting the channels as one. The affine follows.

    >>> Transposed(["image", "label"], (0, 2, 1, 3))(sample)["image"].shape
    torch.Size([1, 48, 40, 40])
    """

    def inverse(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        sample = super().inverse({key: rewrapped(value) for key, value in data.items()})
        for key in self.key_iterator(sample):
            if isinstance(data[key], MetaTensor) and isinstance(self.transform, Transpose):
                indices = data[key].applied_operations[-1][TraceKeys.EXTRA_INFO]["indices"]
                _reorder_affine(sample[key], np.argsort(_spatial_order(sample[key], indices)).tolist())
        return sample


@register
class SplitDim(monai.SplitDim):
    """Split along an axis. If a spatial one is dropped, the affine keeps the two that remain.

    >>> SplitDim(dim=1, keepdim=False)(sample["image"])[0].shape
    torch.Size([1, 48, 40])
    """

    def __call__(self, img: Any) -> list[Any]:
        parts: list[Any] = super().__call__(img)
        axis = self.dim % img.ndim - 1
        if isinstance(img, MetaTensor) and self.update_meta and not self.keepdim and axis >= 0:
            for index, part in enumerate(parts):
                part.affine = img.affine.clone()  # Before 1.6, MONAI loses the slice's place.
                part.affine[:, -1] += index * img.affine[:, axis]
                _reorder_affine(part, [*range(axis), *range(axis + 1, img.ndim - 1), axis])
        elif isinstance(img, MetaTensor) and axis < 0 and img.affine.shape[:-2] == img.shape[:1]:  # From GridPatch.
            for part, affine in zip(parts, img.affine, strict=True):
                part.meta = part.meta | {"affine": affine[None] if self.keepdim else affine}
        mark_if_unplaced(img, parts)
        return parts


@runs("splitter", SplitDim)
class SplitDimd(monai.SplitDimd):
    """Split along an axis. If a spatial one is dropped, the affine keeps the two that remain.

    >>> SplitDimd("image", dim=1, keepdim=False, list_output=True)(sample)[0]["image"].shape
    torch.Size([1, 48, 40])
    """
