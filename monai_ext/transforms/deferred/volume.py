"""One key's value as voxels, affine and history, in place of a MetaTensor.

Every operation on a MetaTensor copies its metadata, which at 32³ costs more than the resampling. So our transforms
hand each other volumes, and a new wrapper is made only for other code, which also leaves the caller's own untouched.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from monai.data import MetaObj, MetaTensor, get_track_meta
from monai.utils import MetaKeys, SpaceKeys, TraceKeys, convert_to_tensor

from monai_ext._monai.meta_tensors import HELD_APART, IS_BATCH, SPATIAL_NDIM, meta_tensor
from monai_ext._monai.versions import UPDATES_PIXDIM
from monai_ext.transforms._resampling.resolve import one_by_one
from monai_ext.transforms._steps.lazy_records import Pending, read_pending, write_pending
from monai_ext.transforms._steps.step import Step
from monai_ext.transforms.deferred.geometry import Shape, as_numbers, is_identity, product, voxel_sizes, with_rank
from monai_ext.transforms.deferred.voxels import Voxels

Record = dict[str, Any]

_UNPLACED = "is_unplaced"  # An attribute, which MetaTensors hand on and caches keep, with or without a history.

_IDENTITY = np.eye(4)
_NEW_META: dict[str, Any] = {MetaKeys.AFFINE: None, MetaKeys.SPACE: SpaceKeys.RAS}


class Volume:
    """A channel-first array. `shape` and `affine` are what they will be once the pending operations have run.

    Volumes share their parts, so a change makes a new volume and edits nothing.
    """

    __slots__ = ("applied", "attributes", "has_moved", "meta", "pending", "stored_affine", "voxels")

    def __init__(self, value: torch.Tensor | np.ndarray) -> None:
        # A MetaTensor's own attributes, or None for what has no metadata.
        self.attributes: dict[str, Any] | None = None
        self.meta: dict[str, Any] = {}
        self.applied: list[Record] = []
        self.pending: list[Pending] = []
        self.stored_affine, self.has_moved = _IDENTITY, False
        if isinstance(value, MetaTensor):
            self.attributes, self.meta = vars(value), value.meta
            self.applied = value.applied_operations
            if records := value.pending_operations:
                self.pending = read_pending(records, tuple(value.shape[1:]))
            if MetaKeys.AFFINE in self.meta:
                self.stored_affine = as_numbers(self.meta[MetaKeys.AFFINE])
        elif isinstance(value, np.ndarray):
            value = convert_to_tensor(value.astype(value.dtype.newbyteorder("="), copy=False))
        self.voxels = Voxels.of(value.as_subclass(torch.Tensor))

    @staticmethod
    def assembled(voxels: Voxels, attributes: Record | None, meta: Record, applied: list[Record]) -> "Volume":
        volume = object.__new__(Volume)
        volume.voxels, volume.attributes, volume.meta, volume.applied = voxels, attributes, meta, applied
        volume.stored_affine = as_numbers(meta[MetaKeys.AFFINE]) if MetaKeys.AFFINE in meta else _IDENTITY
        volume.pending, volume.has_moved = [], False
        return volume

    def parts(self) -> tuple[Record | None, Record, list[Record]]:
        """What `assembled` takes beside the voxels."""
        if self.attributes is None:
            return None, {}, []
        own = {name: value for name, value in self.attributes.items() if name not in HELD_APART}
        return own | {SPATIAL_NDIM: self.spatial_ndim}, self.current_meta(), self.applied

    @property
    def rank(self) -> int:
        return self.voxels.source.ndim - 1

    @property
    def is_batch(self) -> bool:
        return self.attributes is not None and self.attributes.get(IS_BATCH, False)

    @property
    def is_image(self) -> bool:
        """Whether it is one real-valued 2D or 3D image, which is what the kernel takes."""
        fits_affine = self.stored_affine.ndim == 2 and len(self.stored_affine) > self.rank
        is_real = not self.voxels.dtype.is_complex and 0 not in self.voxels.source.shape
        return self.rank in (2, 3) and fits_affine and is_real and not self.is_batch

    @property
    def has_meta(self) -> bool:
        return self.attributes is not None

    @property
    def is_unplaced(self) -> bool:
        """Whether it had no affine when it was first moved, so that its affine gives no place in the world."""
        return self.attributes is not None and _UNPLACED in self.attributes

    @property
    def shape(self) -> Shape:
        last = self.pending[-1].step if self.pending else None
        return last.shape if last else tuple(self.voxels.source.shape[1:])

    @property
    def affine(self) -> np.ndarray:
        if not self.pending:
            return self.stored_affine
        return self.moved_affine([step.matrix for step, _ in self.pending if step])

    def moved_affine(self, matrices: Sequence[np.ndarray]) -> np.ndarray:
        affine = self.stored_affine
        for matrix in matrices:
            affine = product(affine, with_rank(matrix, len(affine) - 1))
        return affine

    def but(self, voxels: Voxels | None = None, **changes: Any) -> "Volume":
        volume = object.__new__(Volume)
        volume.voxels = self.voxels if voxels is None else voxels
        volume.attributes, volume.meta, volume.has_moved = self.attributes, self.meta, self.has_moved
        volume.applied, volume.pending, volume.stored_affine = self.applied, self.pending, self.stored_affine
        for name, value in changes.items():
            setattr(volume, name, value)
        return volume

    def tracked(self, voxels: Voxels | None = None, track: bool | None = None) -> "Volume":
        """What MONAI's transforms make of any array: a MetaTensor or, when metadata is not tracked, a plain tensor."""
        if not (get_track_meta() if track is None else track):
            return self.but(voxels, attributes=None, meta={}, applied=[], pending=[], stored_affine=_IDENTITY)
        if self.attributes is None:
            return self.but(voxels, attributes={SPATIAL_NDIM: min(max(self.rank, 1), 3)}, meta=_NEW_META)
        return self.but(voxels)

    def deferring(self, last: Pending) -> "Volume":
        """The same voxels with one more pending operation."""
        volume = self.tracked(track=True)
        volume.pending, volume.has_moved = [*self.pending, last], True
        return volume if self.has_meta else volume._marked_unplaced()

    def replaced(self, voxels: Voxels, affine: np.ndarray, applied: list[Record]) -> "Volume":
        """New voxels on a new grid, with nothing pending."""
        volume = self.tracked(voxels)
        if volume.has_meta:
            volume.stored_affine, volume.applied, volume.pending, volume.has_moved = affine, applied, [], True
            if MetaKeys.ORIGINAL_AFFINE not in self.meta and is_identity(self.stored_affine):
                return volume if self.has_meta and is_identity(affine) else volume._marked_unplaced()
        return volume

    def _marked_unplaced(self) -> "Volume":
        return self.but(attributes={**(self.attributes or {}), _UNPLACED: True})

    def recorded(self, transform: Any, details: Record | None) -> "Volume":
        """The same with the record that MONAI's ``push_transform`` would add, for a step that moves nothing."""
        if not (self.has_meta and get_track_meta() and transform.tracing):
            return self
        more: Record = {TraceKeys.ORIG_SIZE: self.shape, TraceKeys.LAZY: False}
        more |= {} if details is None else {TraceKeys.EXTRA_INFO: details}
        return self.but(applied=[*self.applied, transform.get_transform_info() | more])

    def current_meta(self) -> dict[str, Any]:
        """A copy of the metadata that is in step with the grid."""
        meta, affine = dict(self.meta or (_NEW_META if self.has_moved else {})), self.stored_affine
        if self.has_moved or MetaKeys.AFFINE in meta:
            meta[MetaKeys.AFFINE] = torch.from_numpy(affine.copy())
        if self.has_moved and UPDATES_PIXDIM and getattr(pixdim := meta.get("pixdim"), "shape", None) == (8,):
            meta["pixdim"] = pixdim = pixdim.copy() if type(pixdim) is np.ndarray else MetaObj.copy_items(pixdim)
            for axis, size in enumerate(voxel_sizes(affine, len(affine) - 1).tolist(), start=1):
                pixdim[axis] = size
        return meta

    @property
    def spatial_ndim(self) -> int:
        return self.rank if self.has_moved else (self.attributes or {}).get(SPATIAL_NDIM, 3)

    def wrapped(self) -> Any:
        """A MetaTensor, or a plain tensor if there is no metadata."""
        if self.attributes is None:
            return self.voxels.tensor()
        attributes = self.attributes | {SPATIAL_NDIM: self.spatial_ndim}
        return meta_tensor(
            self.voxels.tensor(), attributes, self.current_meta(), [*self.applied], write_pending(self.pending)
        )


class Unsampled:
    """Scores on their way back through a pipeline, so that an argmax that follows need not resample every class.

    ``volume`` has the result's affine and history, but the voxels from before any softmax and the ``steps``. It is no
    `Volume` itself, so nothing can take those for the result's. `as_volume` and `finished` call `sampled`.
    """

    def __init__(self, volume: Volume, steps: Sequence[Step] = (), softmax: bool = False) -> None:
        self.volume, self.steps, self.softmax = volume, steps, softmax

    @staticmethod
    def of(value: Any) -> "Unsampled":
        return value if type(value) is Unsampled else Unsampled(value if type(value) is Volume else Volume(value))

    @property
    def shape(self) -> Shape:
        return self.steps[-1].shape if self.steps else self.volume.shape

    def then(self, steps: Sequence[Step], applied: list[Record]) -> "Unsampled":
        affine = self.volume.moved_affine([step.matrix for step in steps])
        return Unsampled(self.volume.replaced(self.volume.voxels, affine, applied), [*self.steps, *steps], self.softmax)

    def sampled(self) -> Volume:
        """The work is done only once."""
        voxels = Voxels.of(self.volume.voxels.tensor().softmax(0)) if self.softmax else self.volume.voxels
        self.volume, self.steps, self.softmax = self.volume.but(one_by_one(voxels, self.steps)), (), False
        return self.volume

    def wrapped(self) -> Any:
        return self.sampled().wrapped()


def as_volume(value: Any) -> Volume | None:
    """None for what is no array of numbers."""
    if isinstance(value, Volume | Unsampled):
        return value if isinstance(value, Volume) else value.sampled()
    is_numbers = isinstance(value, torch.Tensor) or (isinstance(value, np.ndarray) and value.dtype.kind in "biufc")
    return Volume(value) if is_numbers else None


def finished(data: Any, only_borrowed: bool = False) -> Any:
    """Wrap a volume, the volumes of a dict, or those of each item of a list. Anything else stays the same object."""
    kind = type(data)
    if kind is Volume:
        return data if only_borrowed and not data.voxels.is_borrowed else data.wrapped()
    if kind is Unsampled:
        return data.wrapped()
    if kind is dict:
        done = {
            key: finished(value, only_borrowed) for key, value in data.items() if type(value) in (Volume, Unsampled)
        }
        for key, value in done.items() if dict in map(type, data.values()) else ():
            _rejoin_meta(value, data[key], data.values())
        return data | done if done else data
    if kind is list or kind is tuple:
        items = [finished(item, only_borrowed) for item in data]
        return data if all(item is old for item, old in zip(items, data, strict=True)) else kind(items)
    return data


def _rejoin_meta(tensor: Any, volume: Any, others: Iterable[Any]) -> None:
    """A tensor that has just been loaded has the very dict that is its sample's ``*_meta_dict``, as in MONAI."""
    if isinstance(tensor, MetaTensor) and type(volume) is Volume and not volume.has_moved:
        for other in others:
            if other is volume.meta:
                tensor.meta = other


def mark_if_unplaced(source: Any, parts: Sequence[Any]) -> None:
    """For a step that gives MetaTensors new affines, and does so with no `Volume` and no history."""
    is_new = isinstance(source, MetaTensor) and MetaKeys.ORIGINAL_AFFINE not in source.meta
    for part in parts if is_new and is_identity(as_numbers(source.affine)) else ():
        if isinstance(part, MetaTensor) and not is_identity(as_numbers(part.affine)):
            setattr(part, _UNPLACED, True)


def rewrapped(value: Any) -> Any:
    """A MetaTensor's voxels under a copy of its metadata, whose history may then be edited. Anything else as it is."""
    if isinstance(value, Volume | Unsampled):
        return value.wrapped()
    return value.as_subclass(MetaTensor).copy_meta_from(value) if isinstance(value, MetaTensor) else value
