"""One key's value, taken apart into voxels, affine and history, and put together again.

Every operation on a MetaTensor copies its metadata, which at 32³ costs more than the resampling. So the work is
done on the plain tensor, and the result gets a new wrapper, which also leaves the caller's own untouched.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from monai.data import MetaObj, MetaTensor, get_track_meta
from monai.utils import LazyAttr, MetaKeys, SpaceKeys, convert_to_tensor

from monai_ext.transforms._engine.geometry import Shape, as_numbers, as_shape, voxel_sizes, with_rank

Record = dict[str, Any]

FROM_PLAIN_ARRAY = "from_plain_array"

_PLAIN = MetaObj()


class Volume:
    """A channel-first array. `shape` and `affine` are what they will be once the pending operations have run."""

    def __init__(self, value: torch.Tensor | np.ndarray) -> None:
        self.origin: MetaObj = value if isinstance(value, MetaTensor) else _PLAIN
        self.meta: dict[str, Any] = self.origin.meta
        self.applied: list[Record] = self.origin.applied_operations
        self.pending: list[Record] = self.origin.pending_operations
        if isinstance(value, np.ndarray):
            value = convert_to_tensor(value.astype(value.dtype.newbyteorder("="), copy=False))
        self.tensor: torch.Tensor = value.as_subclass(torch.Tensor)
        self.rank = self.tensor.ndim - 1
        self.stored_affine = as_numbers(self.meta[MetaKeys.AFFINE]) if MetaKeys.AFFINE in self.meta else np.eye(4)

    @property
    def is_image(self) -> bool:
        """Whether it is one real-valued 2D or 3D image, which is what the kernel takes."""
        fits_affine = self.stored_affine.ndim == 2 and len(self.stored_affine) > self.rank
        is_real = not self.tensor.is_complex() and self.tensor.numel() > 0
        return self.rank in (2, 3) and fits_affine and is_real and not self.origin.is_batch

    @property
    def has_meta(self) -> bool:
        return self.origin is not _PLAIN

    @property
    def is_placed(self) -> bool:
        """Whether it has a place in the world, unlike a plain array and what our transforms have made of one."""
        history = self.applied or self.pending
        return self.has_meta and not (history and history[0].get(FROM_PLAIN_ARRAY))

    @property
    def shape(self) -> Shape:
        return as_shape(self.pending[-1][LazyAttr.SHAPE]) if self.pending else tuple(self.tensor.shape[1:])

    @property
    def affine(self) -> np.ndarray:
        return self.moved_affine([as_numbers(record[LazyAttr.AFFINE]) for record in self.pending])

    def moved_affine(self, matrices: Sequence[np.ndarray]) -> np.ndarray:
        affine = self.stored_affine
        for matrix in matrices:
            affine = affine @ with_rank(matrix, len(affine) - 1)
        return affine

    def deferring(self, record: Record) -> MetaTensor:
        """The same voxels with one more pending operation."""
        return self._wrap(self.tensor, self.stored_affine, self.applied, [*self.pending, record])

    def replaced(self, tensor: torch.Tensor, affine: np.ndarray, applied: list[Record]) -> torch.Tensor:
        """New voxels with nothing pending. As in MONAI, they are a plain tensor when metadata is not tracked."""
        return self._wrap(tensor, affine, applied, []) if get_track_meta() else tensor

    def _wrap(self, tensor: torch.Tensor, affine: np.ndarray, applied: list[Record], pending: list[Record]) -> Any:
        result = tensor.as_subclass(MetaTensor)
        vars(result).update(vars(self.origin))
        result.meta = meta = dict(self.meta or {MetaKeys.SPACE: SpaceKeys.RAS})
        meta[MetaKeys.AFFINE] = torch.from_numpy(affine.copy())
        if getattr(pixdim := meta.get(MetaKeys.PIXDIM), "shape", None) == (8,):  # NIfTI's header field.
            meta[MetaKeys.PIXDIM] = pixdim = MetaObj.copy_items(pixdim)
            for axis, size in enumerate(voxel_sizes(affine, len(affine) - 1), start=1):
                pixdim[axis] = size
        result.applied_operations = list(applied)
        result.clear_pending_operations()
        result.pending_operations.extend(pending)
        result.spatial_ndim = self.rank
        return result


def rewrapped(value: Any) -> Any:
    """A MetaTensor's voxels under a copy of its metadata, whose history may then be edited. Anything else as it is."""
    return value.as_subclass(MetaTensor).copy_meta_from(value) if isinstance(value, MetaTensor) else value
