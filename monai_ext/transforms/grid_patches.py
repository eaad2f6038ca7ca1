"""Cut an image into a grid of patches, each with its own affine."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from monai import transforms as monai
from monai.data import MetaTensor
from monai.utils import ensure_tuple_rep

from monai_ext._monai.transforms import split_steps
from monai_ext.errors import InputError
from monai_ext.registry import register
from monai_ext.transforms._mixins.alignment import with_alignment_switch
from monai_ext.transforms._mixins.intensity import runs
from monai_ext.transforms.deferred.volume import mark_if_unplaced, rewrapped


def _affines(image: MetaTensor, corners: np.ndarray) -> torch.Tensor:
    """One for each row of ``corners``, which holds the index in the image of a patch's first voxel."""
    affine, rank = image.affine, corners.shape[1]
    affines = affine.repeat(len(corners), 1, 1)
    affines[:, :, -1] += torch.as_tensor(corners).to(affine) @ affine[:, :rank].T
    return affines


def _has_affine(image: Any) -> bool:
    return isinstance(image, MetaTensor) and image.affine.ndim == 2 and len(image.affine) >= image.ndim


def _placed(patches: Any, image: Any) -> Any:
    if _has_affine(image) and isinstance(patches, MetaTensor):
        patches.meta["affine"] = _affines(image, patches.meta["location"].T)
        mark_if_unplaced(image, [patches])
    return patches


def _checked(transform: Any, given: Mapping[Hashable, Any], sample: dict[Hashable, Any]) -> dict[Hashable, Any]:
    """MONAI filters and sorts each key's patches by that key's own values."""
    keys = list(transform.key_iterator(given)) if transform.check_alignment else []
    for key in keys[1:]:
        are_alike = np.array_equal(sample[key].meta["location"], sample[keys[0]].meta["location"])
        if given[key].shape[1:] == given[keys[0]].shape[1:] and not are_alike:
            raise InputError(
                f"{type(transform).__name__} would take other patches of {key!r} than of {keys[0]!r}, since threshold "
                "and sort_fn go by each key alone. Leave them out or, for keys that are no pair, "
                "pass check_alignment=False."
            )
    return sample


@register
class GridSplit(monai.GridSplit):
    """Split a 2D image into a list of patches, each with its own affine.

    >>> len(GridSplit(grid=(2, 3))(sample["image"][..., 20]))
    6
    """

    def __call__(self, image: Any, size: Any = None) -> list[Any]:
        patches: list[Any] = super().__call__(image, size)
        if _has_affine(image) and len(patches) > 1 and isinstance(patches[0], MetaTensor):
            steps = split_steps(self, image.shape[1:], self.size if size is None else ensure_tuple_rep(size, 2))
            corners = np.indices(self.grid).reshape(2, -1).T * steps
            for patch, affine in zip(patches, _affines(image, corners), strict=True):
                patch.meta = patch.meta | {"affine": affine}
            mark_if_unplaced(image, patches)
        return patches


@runs("splitter", GridSplit)
class GridSplitd(monai.GridSplitd):
    """Split 2D images into a list of samples, each with its own affine.

    >>> len(GridSplitd("image", grid=(2, 3))({"image": sample["image"][..., 20]}))
    6
    """


@register
class GridPatch(monai.GridPatch):
    """Cut an image into a batch of patches, with an affine for each.

    >>> GridPatch(patch_size=(20, 24, 20))(sample["image"]).affine.shape
    torch.Size([8, 4, 4])
    """

    def __call__(self, array: Any) -> MetaTensor:
        return _placed(super().__call__(rewrapped(array)), array)


@runs("patcher", GridPatch)
class GridPatchd(monai.GridPatchd):
    """Cut each key into a batch of patches, with an affine for each.

    >>> GridPatchd(["image", "label"], patch_size=(20, 24, 20))(sample)["label"].shape
    torch.Size([8, 1, 20, 24, 20])
    """

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return _checked(self, data, super().__call__(data))


@register
class RandGridPatch(monai.RandGridPatch):
    """Cut an image into a batch of patches from a random offset, with an affine for each.

    >>> RandGridPatch(patch_size=(16, 20, 16))(sample["image"]).affine.shape
    torch.Size([8, 4, 4])
    """

    def __call__(self, array: Any, randomize: bool = True) -> MetaTensor:
        return _placed(super().__call__(rewrapped(array), randomize), array)


@runs("patcher", RandGridPatch)
class RandGridPatchd(monai.RandGridPatchd):
    """Cut each key into a batch of patches from one random offset, with an affine for each.

    >>> RandGridPatchd(["image", "label"], patch_size=(16, 20, 16))(sample)["label"].shape
    torch.Size([8, 1, 16, 20, 16])
    """

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return _checked(self, data, super().__call__(data))


with_alignment_switch(GridPatchd)
with_alignment_switch(RandGridPatchd)
