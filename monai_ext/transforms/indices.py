"""List the voxels of each class, for a later sampler to draw from."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from monai import transforms as monai
from monai.data import get_track_meta

from monai_ext.transforms._mixins.intensity import runs
from monai_ext.transforms._patches import voxel_sets
from monai_ext.transforms._patches.centres import as_mask
from monai_ext.transforms.deferred.deferring import Deferring, defers
from monai_ext.transforms.deferred.volume import Volume, as_volume, finished
from monai_ext.transforms.deferred.voxels import Voxels
from monai_ext.transforms.guarded import checks_pairs


def _readable(label: Any, image: Any) -> tuple[Volume, Voxels | None] | None:
    """The label and the image's voxels, if they are tensors on the CPU and of one shape."""
    arrays = [label] if image is None else [label, image]
    given: Any = [None if isinstance(array, np.ndarray) else as_volume(array) for array in arrays]
    if not all(v and v.is_image and v.voxels.is_array and not v.pending and v.shape == given[0].shape for v in given):
        return None
    return (given[0], None if image is None else given[1].voxels) if get_track_meta() else None


def _converted(converter: Any, *arrays: Any) -> Any:
    return converter._defer(*arrays) if defers(converter) else converter(*finished(arrays))


class FgBgToIndices(Deferring, monai.FgBgToIndices):
    """List the flat indices of the foreground, and those of the background where the image is above a threshold.

    >>> foreground, background = FgBgToIndices()(sample["label"])
    >>> len(foreground) + len(background)
    76800
    """

    def _defer(self, label: Any, image: Any = None, output_shape: Any = None) -> Any:
        is_flat = output_shape is None and self.output_shape is None
        if not (is_flat and (readable := _readable(label, image))):
            return self._by_monai(as_mask(finished(label)), image, output_shape)
        volume, voxels = readable
        sets = voxel_sets.foreground_and_background(volume.voxels, voxels, self.image_threshold)
        return tuple(volume.but(Voxels.fresh(each.listed())).wrapped() for each in sets)


@checks_pairs("image_key")
@runs("converter", FgBgToIndices)
class FgBgToIndicesd(Deferring, monai.FgBgToIndicesd):
    """List the flat indices of each key's foreground and background under new keys, for `RandCropByPosNegLabeld`.

    >>> list(FgBgToIndicesd("label", image_key="image")(sample))
    ['image', 'label', 'label_fg_indices', 'label_bg_indices']
    """

    def _defer(self, data: Mapping[Hashable, Any]) -> Any:
        sample, image = dict(data), data[self.image_key] if self.image_key else None
        for key in self.key_iterator(data):
            lists = _converted(self.converter, data[key], image)
            sample[f"{key}{self.fg_postfix}"], sample[f"{key}{self.bg_postfix}"] = lists
        return sample


class ClassesToIndices(Deferring, monai.ClassesToIndices):
    """List the flat indices of each class, where the image is above a threshold.

    >>> len(ClassesToIndices(num_classes=3)(sample["label"]))
    3
    """

    def _defer(self, label: Any, image: Any = None, output_shape: Any = None) -> Any:
        is_flat = output_shape is None and self.output_shape is None
        if not (is_flat and (readable := _readable(label, image))):
            return self._by_monai(label, image, output_shape)
        volume, voxels = readable
        sets = voxel_sets.classes(
            volume.voxels, self.num_classes, voxels, self.image_threshold, self.max_samples_per_class
        )
        return [torch.from_numpy(each.listed()) for each in sets]


@checks_pairs("image_key")
@runs("converter", ClassesToIndices)
class ClassesToIndicesd(Deferring, monai.ClassesToIndicesd):
    """List the flat indices of each key's classes under a new key, for `RandCropByLabelClassesd`.

    >>> len(ClassesToIndicesd("label", num_classes=3)(sample)["label_cls_indices"])
    3
    """

    def _defer(self, data: Mapping[Hashable, Any]) -> Any:
        sample, image = dict(data), data[self.image_key] if self.image_key else None
        for key in self.key_iterator(data):
            lists = _converted(self.converter, data[key], image)
            sample[f"{key}{self.indices_postfix}"] = lists
        return sample
