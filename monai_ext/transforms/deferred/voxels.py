"""An array whose crops, flips, casts and pointwise steps have been noted but not yet done.

None of these changes a result by being put off, and together they cost one pass, which can write straight into a
batch. So a patch is read from a cache, or from a file's own order and type, without a copy of the scan.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import torch

from monai_ext.kernels import buffers
from monai_ext.kernels.copying import Operation, copied, copy_into
from monai_ext.transforms.deferred.copy_on_write import private_map

Function = TypeVar("Function", bound=Callable[..., Any])

_NAMES = ("bool", "uint8", "int8", "uint16", "int16", "uint32", "int32", "int64", "float32", "float64")
NUMPY_TYPES = {getattr(torch, name): np.dtype(name) for name in _NAMES}
TORCH_TYPES = {kind: dtype for dtype, kind in NUMPY_TYPES.items()}


def in_full_precision(function: Function) -> Function:
    """A transform may be called within a network's autocast, which would round its grids and filters to 16 bits."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if not (torch.is_autocast_enabled("cpu") or torch.is_autocast_enabled("cuda")):
            return function(*args, **kwargs)
        with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
            return function(*args, **kwargs)

    return call  # type: ignore[return-value]


def indexable(tensor: torch.Tensor) -> torch.Tensor:
    """torch can hold and convert the wider unsigned types, but not pick, flip or compare them."""
    return tensor.long() if tensor.dtype in (torch.uint16, torch.uint32, torch.uint64) else tensor


def memory_order(array: np.ndarray) -> list[int]:
    """The channel axis, then the others from the slowest to the fastest."""
    return [0, *sorted(range(1, array.ndim), key=lambda axis: -abs(array.strides[axis]))]


def empty_in_order_of(array: np.ndarray, shape: Sequence[int], dtype: Any) -> np.ndarray:
    """An array that ``array`` can be copied into without a transposition."""
    order = memory_order(array)
    return buffers.empty([shape[axis] for axis in order], dtype).transpose(np.argsort(order))


class Voxels:
    """``program(source.astype(dtype))``. It never changes, and nothing writes to its source.

    Args:
        source: an array of any strides, whose values ``dtype`` holds exactly; or a tensor that the kernels cannot
            read, being on a GPU, in a graph of gradients, or of a rare type.
        dtype: that of the tensor which it stands for.
        program: pointwise operations, for float32 alone.
        is_free: whether ``source`` itself may be handed out. A cache's may not.
    """

    __slots__ = ("_array", "_tensor", "dtype", "is_free", "notes", "program", "source")

    def __init__(
        self, source: Any, dtype: torch.dtype, program: tuple[Operation, ...] = (), is_free: bool = False
    ) -> None:
        self.source, self.dtype, self.program, self.is_free = source, dtype, program, is_free
        self.notes: dict[str, Any] | None = None  # What a cache knows about exactly these voxels.
        self._tensor: torch.Tensor | None = None
        self._array: np.ndarray | None = None

    @staticmethod
    def of(tensor: torch.Tensor) -> "Voxels":
        is_plain = tensor.is_cpu and tensor.dtype in NUMPY_TYPES and tensor.layout is torch.strided
        is_readable = is_plain and not (tensor.requires_grad and torch.is_grad_enabled())
        voxels = Voxels(tensor.numpy(force=True) if is_readable else tensor, tensor.dtype, is_free=True)
        voxels._tensor = tensor
        return voxels

    @staticmethod
    def fresh(array: np.ndarray) -> "Voxels":
        """A kernel's result. One that is not in C order is put in it on its way out."""
        return Voxels(array, TORCH_TYPES[array.dtype], is_free=array.flags.c_contiguous)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.source.shape)

    @property
    def size(self) -> int:
        return math.prod(self.source.shape)

    @property
    def is_array(self) -> bool:
        return type(self.source) is np.ndarray

    @property
    def is_on_gpu(self) -> bool:
        return isinstance(self.source, torch.Tensor) and not (self.source.is_cpu or self.source.is_meta)

    @property
    def is_borrowed(self) -> bool:
        """Whether the source lies in a tensor that came from other code, which may write to it again."""
        if self.is_on_gpu:  # There, only a cache's voxels stay guarded.
            return self.is_free
        owner = self.source
        while isinstance(owner, np.ndarray):
            owner = owner.base
        return isinstance(owner, torch.Tensor)

    def viewed(self, view: Any, is_free: bool = True) -> "Voxels":
        """The same for a view of `source` that keeps its channels."""
        return Voxels(view, self.dtype, self.program, self.is_free and is_free)

    def guarded(self) -> "Voxels":
        """The same voxels, which `tensor` will copy before it hands them out."""
        if self.is_on_gpu and self.is_free:
            return Voxels.of(self.source.clone())
        voxels = self.viewed(self.source, is_free=False)
        voxels.notes = self.notes
        return voxels

    def then(self, *operations: Operation) -> "Voxels":
        """For an array of float32."""
        return Voxels(self.source, self.dtype, self.program + operations) if operations else self

    def cast(self, dtype: torch.dtype) -> "Voxels":
        if dtype == self.dtype:
            return self
        if self.is_on_gpu:
            return Voxels.of(self.source.to(dtype))
        if not (self.is_array and dtype in NUMPY_TYPES):
            return Voxels.of(self.tensor().to(dtype))
        array = self.array()
        if np.can_cast(array.dtype, NUMPY_TYPES[dtype]) and not (array.itemsize == 8 and array.dtype.kind in "iu"):
            return Voxels(array, dtype)
        if dtype == torch.float32:
            return Voxels.fresh(copied(array, np.float32, threads=torch.get_num_threads()))
        return Voxels.of(self.tensor().to(dtype))

    def settled(self) -> "Voxels":
        """The same with the pointwise operations applied, for a step that reads the values more than once."""
        return Voxels(self.array(), self.dtype) if self.program else self

    def array(self) -> np.ndarray:
        """The values, to be read only. They may be in a narrower type, and have any strides."""
        if not self.program:
            return self.source
        if self._array is None:  # It keeps the source's order in memory, which most kernels can read.
            order = memory_order(self.source)
            self._array = self.viewed(self.source.transpose(order)).copy().transpose(np.argsort(order))
        return self._array

    def copy(self) -> np.ndarray:
        """The values in C order, in an array that the caller may write to."""
        self.write(out := buffers.empty(self.shape, NUMPY_TYPES[self.dtype]))
        return out

    def write(self, out: np.ndarray) -> None:
        source = self.source
        if source.dtype == out.dtype == bool:  # The compiled loops read masks as bytes.
            source, out = source.view(np.uint8), out.view(np.uint8)
        if (
            not self.program
            and source.flags.carray
            and source.dtype in TORCH_TYPES
            and min(source.strides, default=0) >= 0
        ):
            torch.from_numpy(out).copy_(torch.from_numpy(source))  # It converts faster than NumPy does.
        else:
            copy_into(out, source, self.program, torch.get_num_threads())

    def tensor(self) -> torch.Tensor:
        """A tensor that may be handed out."""
        if self._tensor is None:
            if not self.is_array:
                self._tensor = self.source if self.is_free else self.source.clone(memory_format=torch.contiguous_format)
            else:
                self._tensor = torch.from_numpy(self.source if self.is_free else self._own_array())
        return self._tensor

    def _own_array(self) -> np.ndarray:
        is_as_stored = not self.program and self.source.dtype == NUMPY_TYPES[self.dtype]
        return self.copy() if not is_as_stored or (mapped := private_map(self.source)) is None else mapped

    def moved(self, axes: Sequence[int], spans: Sequence[slice], flips: Sequence[bool]) -> "Voxels":
        """Reorder the spatial axes, then crop and flip them. As in MONAI, only a flip gives new memory."""
        order = (0, *(axis + 1 for axis in axes))
        if self.is_array:
            view = self.source.transpose(order)[(slice(None), *spans)]
            if not any(flips):
                return self.viewed(view)
            return self.viewed(view[(slice(None), *(slice(None, None, -1 if flip else 1) for flip in flips))], False)
        view = self.source.permute(order)[(slice(None), *spans)]
        dims = [dim for dim, flip in enumerate(flips, start=1) if flip]
        return Voxels.of(indexable(view).flip(dims).to(self.dtype)) if dims else self.viewed(view)
