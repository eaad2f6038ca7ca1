"""Stack samples into a batch, in one pass over their voxels."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor, get_track_meta
from monai.data.utils import collate_meta_tensor_fn
from monai.utils import MetaKeys, TraceKeys
from torch.utils.data import get_worker_info
from torch.utils.data._utils.collate import collate, collate_tensor_fn, default_collate_fn_map

from monai_ext._monai.meta_tensors import IS_BATCH, SPATIAL_NDIM, meta_tensor
from monai_ext.data.handover import PackedMeta, batch_memory, share
from monai_ext.transforms.deferred.bad_input import named
from monai_ext.transforms.deferred.volume import Volume, as_volume, finished
from monai_ext.transforms.deferred.voxels import Voxels


def list_data_collate(batch: Sequence):  # type: ignore[no-untyped-def]
    """Stack samples, or the patches in their lists, with their metadata and histories.

    >>> list_data_collate([[sample, sample], [sample]])["image"].shape
    torch.Size([3, 1, 40, 48, 40])

    Raises:
        RuntimeError: if the shapes of a key differ. It names the key, two of the files and their shapes.
    """
    samples = [patch for patches in batch for patch in patches] if isinstance(batch[0], list) else batch
    if isinstance(batch[0], Mapping):
        collated = {key: _collated([sample[key] for sample in samples], key) for key in batch[0]}
    else:
        collated = _collated(samples, None)
    if get_worker_info() is not None:
        share(collated)
    return collated


def _collated(values: Sequence[Any], key: Hashable) -> Any:
    try:
        if key is not None and _are_meta_dicts(values):
            return _stacked_meta(list(values))
        return collate(values, collate_fn_map=_functions())
    except (RuntimeError, TypeError) as error:
        where = "" if key is None else f"\nCollate error on the key '{key}' of dictionary data."
        raise type(error)(f"{error}{where}{_unequal_shapes(values, key)}") from error


def _are_meta_dicts(values: Sequence[Any]) -> bool:
    return all(
        type(value) is dict and MetaKeys.AFFINE in value and value.keys() == values[0].keys() for value in values
    )


def _functions() -> dict[Any, Any]:
    return default_collate_fn_map | dict.fromkeys((Volume, MetaTensor, torch.Tensor), _stacked)


def _unequal_shapes(values: Sequence[Any], key: Hashable) -> str:
    if isinstance(values[0], Mapping) and key is None:
        found = (_unequal_shapes([value.get(name) for value in values], name) for name in values[0])
        return next(filter(None, found), "")
    by_shape = {volume.voxels.shape: volume for volume in map(as_volume, values) if volume}
    if len(by_shape) < 2:
        return ""
    shapes = " but ".join(f"{named(key or 'image', by_shape[shape])} has {shape}" for shape in list(by_shape)[:2])
    return f"\n{shapes}. Crop or pad them to one shape, or give the loader collate_fn=pad_list_data_collate."


def _stacked(values: Sequence[Any], *, collate_fn_map: Any = None) -> Any:
    volumes = [Volume(value) if type(value) in (MetaTensor, torch.Tensor) else value for value in values]
    if not _are_alike(volumes):
        tensors = finished(list(map(_uncopied, values)))
        return (collate_meta_tensor_fn if isinstance(tensors[0], MetaTensor) else collate_tensor_fn)(tensors)
    first = volumes[0]
    batch, places = batch_memory((len(volumes), *first.voxels.shape), first.voxels.dtype)
    for volume, place in zip(volumes, places, strict=True):
        volume.voxels.write(place)
    if not first.has_meta:
        return batch
    rank = min(*(volume.spatial_ndim for volume in volumes), batch.ndim - 1)
    attributes = (first.attributes or {}) | {IS_BATCH: True, SPATIAL_NDIM: rank}
    histories = [list(volume.applied) or TraceKeys.NONE for volume in volumes]
    return meta_tensor(batch, attributes, _stacked_meta([volume.current_meta() for volume in volumes]), histories, [])


def _uncopied(value: Any) -> Any:
    """A patch of a cache on a GPU is stacked from where it lies."""
    return value.but(Voxels.of(value.voxels.source)) if type(value) is Volume and value.voxels.is_on_gpu else value


def _are_alike(volumes: Sequence[Any]) -> bool:
    if not all(type(v) is Volume and v.voxels.is_array and v.rank > 0 and not v.pending for v in volumes):
        return False
    kinds = {(volume.voxels.shape, volume.voxels.dtype, volume.has_meta) for volume in volumes}
    return len(kinds) == 1 and (not volumes[0].has_meta or (get_track_meta() and all(v.meta for v in volumes)))


def _stacked_meta(metas: list[dict[str, Any]]) -> dict[str, Any]:
    """Stack the common keys. A NIfTI header has some forty small arrays, which NumPy stacks ten times faster."""
    stacked, functions = {} if get_worker_info() is None else PackedMeta(), _functions()
    common = set(metas[0]).intersection(*metas[1:]) or metas[0]
    keys = [key for key in metas[0] if key in common]
    for key, values in zip(keys, zip(*([meta[key] for key in keys] for meta in metas), strict=True), strict=True):
        first, kinds = values[0], set(map(type, values))
        if kinds == {np.ndarray} and first.dtype.kind in "biuf" and (array := _stacked_arrays(values)) is not None:
            stacked[key] = torch.from_numpy(array)
        else:
            stacked[key] = (
                torch.stack(values) if kinds == {torch.Tensor} else collate([*values], collate_fn_map=functions)
            )
    return stacked


def _stacked_arrays(arrays: Sequence[np.ndarray]) -> np.ndarray | None:
    if len(set(map(id, arrays))) == 1:  # The patches of one scan share them.
        return arrays[0][None].repeat(len(arrays), 0)
    return np.array(arrays) if len({(array.shape, array.dtype) for array in arrays}) == 1 else None
