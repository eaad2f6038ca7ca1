"""Give the classes of a label map other numbers, or a channel for each region."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import torch
from monai import transforms as monai
from monai.data import get_track_meta

from monai_ext.kernels import buffers
from monai_ext.kernels.copying import copied
from monai_ext.kernels.tables import looked_up
from monai_ext.transforms._mixins.intensity import IntensityTransform, PerKey, are_numbers, runs
from monai_ext.transforms.deferred.deferring import Options
from monai_ext.transforms.deferred.volume import Volume
from monai_ext.transforms.deferred.voxels import NUMPY_TYPES, Voxels

_MOST_VALUES = 2**16


class _Relabelling(IntensityTransform):
    def _relabelled(self, voxels: Voxels) -> Voxels | None:
        """None leaves the call to MONAI's own code."""
        raise NotImplementedError

    def _needs_floats(self, voxels: Voxels, options: Options) -> bool:
        return False

    def _change(self, volume: Volume, options: Options) -> Volume | None:
        voxels = volume.voxels
        if not (voxels.is_array and voxels.size and voxels.shape and get_track_meta()) or volume.is_batch:
            return None
        result = self._relabelled(voxels)
        return None if result is None else volume.but(result)

    def _run(self, name: str, key: Hashable, image: Any, options: Options) -> Any:
        """A NumPy array stays one."""
        return self._by_monai(image) if isinstance(image, np.ndarray) else super()._run(name, key, image, options)


class ConvertToMultiChannelBasedOnBratsClasses(_Relabelling, monai.ConvertToMultiChannelBasedOnBratsClasses):
    """Turn BraTS labels into three masks: the tumour's core, the whole tumour, and its enhancing part.

    >>> ConvertToMultiChannelBasedOnBratsClasses()(sample["label"]).shape
    torch.Size([3, 40, 48, 40])
    """

    def _relabelled(self, voxels: Voxels) -> Voxels | None:
        number = getattr(self, "et_label", 4)
        if voxels.shape[:-3] not in ((), (1,)) or type(number) is not int or not 0 <= number < 128:
            return None
        labels = voxels.array()
        labels = labels if labels.ndim == 4 else labels[None]
        # Putting one channel in C order now costs less than putting three in it later.
        labels = (labels if labels.flags.c_contiguous else copied(labels))[0]
        masks = buffers.empty((3, *labels.shape), bool)
        core, whole, enhancing = masks.reshape(3, -1)
        for value, mask in ((1, core), (2, whole), (number, enhancing)):
            np.equal(labels.reshape(-1), value, out=mask)
        core |= enhancing
        whole |= core
        return Voxels.fresh(masks)


@runs("converter", ConvertToMultiChannelBasedOnBratsClasses)
class ConvertToMultiChannelBasedOnBratsClassesd(PerKey, monai.ConvertToMultiChannelBasedOnBratsClassesd): ...


class MapLabelValue(_Relabelling, monai.MapLabelValue):
    """Replace each of ``orig_labels`` by its match in ``target_labels``, in one pass however many there are.

    >>> MapLabelValue([1, 2], [5, 7])(sample["label"]).unique().tolist()
    [0.0, 5.0, 7.0]
    """

    def _relabelled(self, voxels: Voxels) -> Voxels | None:
        labels = voxels.array()
        if labels.dtype == bool or not are_numbers(*self.orig_labels, *self.target_labels):
            return None
        low, high = labels.min().item(), labels.max().item()
        if not -_MOST_VALUES < low <= high < _MOST_VALUES:
            return None
        values = np.arange(int(low), int(high) + 1).astype(NUMPY_TYPES[voxels.dtype])
        mapped = Voxels.of(self._by_monai(torch.from_numpy(values)))  # MONAI's own code maps each value once.
        if not mapped.is_array:
            return None
        with np.errstate(invalid="ignore"):
            narrow = mapped.source.astype(np.uint8)
        is_narrow = narrow.itemsize < mapped.source.itemsize and np.array_equal(narrow, mapped.source)
        stored = labels.transpose(order := np.argsort(-np.abs(labels.strides), kind="stable"))
        result = looked_up(narrow if is_narrow else mapped.source, np.ascontiguousarray(stored).ravel(), int(low))
        if result is None:
            return None
        return Voxels.fresh(result.reshape(stored.shape).transpose(np.argsort(order))).cast(mapped.dtype)


@runs("mapper", MapLabelValue)
class MapLabelValued(PerKey, monai.MapLabelValued): ...
