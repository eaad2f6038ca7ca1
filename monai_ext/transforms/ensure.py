"""Steps that change a channel axis or a type, without a copy of their own."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import torch
from monai import transforms as monai
from monai.data import get_track_meta
from monai.data.utils import is_no_channel
from monai.utils import MetaKeys, get_equivalent_dtype

from monai_ext._monai.meta_tensors import SPATIAL_NDIM
from monai_ext.transforms._mixins.intensity import IntensityTransform, PerKey, runs
from monai_ext.transforms.deferred.deferring import DataDict, Options
from monai_ext.transforms.deferred.volume import Volume, finished
from monai_ext.transforms.deferred.voxels import Voxels


def _cast(voxels: Voxels, dtype: Any) -> Voxels:
    return voxels if dtype is None else voxels.cast(get_equivalent_dtype(dtype, torch.Tensor))


def _stays(transform: Any, voxels: Voxels) -> bool:
    return transform.device is None or (voxels.is_array and torch.device(transform.device).type == "cpu")


class _Exact(IntensityTransform):
    def _needs_floats(self, voxels: Voxels, options: Options) -> bool:
        return False


class _Typing(PerKey):
    def _options(self, sample: DataDict, key: Hashable) -> Options:
        dtype = self.dtype[self.keys.index(key)]
        return {} if dtype is None else {"dtype": dtype}


class EnsureChannelFirst(_Exact, monai.EnsureChannelFirst):
    """Move the channels to the first axis, or add an axis for them.

    >>> EnsureChannelFirst(channel_dim=0)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    def _change(self, volume: Volume, options: Options) -> Volume | None:
        axis = (
            volume.meta.get(MetaKeys.ORIGINAL_CHANNEL_DIM) if self.input_channel_dim is None else self.input_channel_dim
        )
        is_plain = volume.has_meta and volume.voxels.is_array and volume.stored_affine.ndim == 2
        if axis is None or not (is_plain and get_track_meta()) or volume.pending or volume.has_moved:
            return None
        voxels, attributes = volume.voxels, volume.attributes or {}
        if any(np.ndim(operation.first) or np.ndim(operation.second) for operation in voxels.program):
            voxels = voxels.settled()
        if is_no_channel(axis):
            view, axis = voxels.source[None], float("nan")
            attributes = attributes | {SPATIAL_NDIM: max(min(len(volume.stored_affine), view.ndim) - 1, 1)}
        else:
            view = np.moveaxis(voxels.source, int(axis), 0)
        meta = volume.meta | {MetaKeys.ORIGINAL_CHANNEL_DIM: axis}
        return volume.but(voxels.viewed(view), attributes=attributes, meta=meta)


@runs("adjuster", EnsureChannelFirst)
class EnsureChannelFirstd(PerKey, monai.EnsureChannelFirstd): ...


class EnsureType(_Exact, monai.EnsureType):
    """Give a tensor or, if ``data_type`` says so, a NumPy array, of the ``dtype`` and on the ``device`` asked for.

    >>> EnsureType(dtype="float16")(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    def _change(self, volume: Volume, options: Options) -> Volume | None:
        if self.data_type != "tensor" or not _stays(self, volume.voxels) or (self.track_meta and not get_track_meta()):
            return None
        return volume.tracked(_cast(volume.voxels, options.get("dtype", self.dtype)), self.track_meta)


@runs("converter", EnsureType)
class EnsureTyped(_Typing, monai.EnsureTyped): ...


class ToTensor(_Exact, monai.ToTensor):
    """Give a tensor of the ``dtype`` and on the ``device`` asked for. As in MONAI, its history is dropped.

    >>> ToTensor(dtype="float16")(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    def _change(self, volume: Volume, options: Options) -> Volume | None:
        if not _stays(self, volume.voxels) or (self.track_meta and not get_track_meta()):
            return None
        return volume.but(applied=[]).tracked(_cast(volume.voxels, self.dtype), self.track_meta)


@runs("converter", ToTensor)
class ToTensord(PerKey, monai.ToTensord):
    def _each(self, inner: Any, sample: DataDict, **shared: Any) -> DataDict:
        for key in self.key_iterator(sample := super()._each(inner, sample)):
            if type(value := sample[key]) is Volume and value.has_meta and not value.pending:
                sample[key] = value.recorded(self, None)
            else:
                sample[key] = finished(value)
                self.push_transform(sample, key)
        return sample


class CastToType(_Exact, monai.CastToType):
    """Convert the values to ``dtype``.

    >>> CastToType(dtype="uint8")(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    def _change(self, volume: Volume, options: Options) -> Volume | None:
        voxels = _cast(volume.voxels, options.get("dtype", self.dtype))
        return volume.tracked(voxels) if volume.has_meta else volume.but(voxels)

    def _run(self, name: str, key: Hashable, image: Any, options: Options) -> Any:
        """A NumPy array stays one."""
        return (
            self._by_monai(image, **options)
            if isinstance(image, np.ndarray)
            else super()._run(name, key, image, options)
        )


@runs("converter", CastToType)
class CastToTyped(_Typing, monai.CastToTyped): ...
