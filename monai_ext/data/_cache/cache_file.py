"""A sample's file in the disk cache. Reading one runs no code.

It holds a tag, the lengths and CRC-32s of the two parts that follow, a JSON description, and the raw arrays, each at
a multiple of 64 bytes. In the description, JSON's own values stand for themselves and all else is ``{kind: details}``.
"""

import json
import math
import os
import struct
import uuid
from enum import Enum
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import deflate
import numpy as np
import torch
from monai.data import MetaTensor
from monai.utils import enums

from monai_ext.data._cache import mapping
from monai_ext.kernels import buffers
from monai_ext.transforms.deferred.copies import fresh
from monai_ext.transforms.deferred.volume import Volume
from monai_ext.transforms.deferred.voxels import NUMPY_TYPES, TORCH_TYPES, Voxels

FORMAT = 3
SUFFIX, DRAFT_SUFFIX = ".sample", ".partial"

_TAG = b"monai_ext:%06d" % FORMAT
_HEADER = struct.Struct("<16sQQII")
_ALIGNMENT = 64
_SMALL_FILE = 2**18  # Reading and checking all of it costs no more than mapping it.
_OWN_VALUES = {str, int, float, bool, type(None)}


class Damaged(Exception):
    """The file is not what was written."""


def write(path: Path, sample: Any, inputs: dict[str, Any]) -> None:
    """The file appears whole or not at all. A `TypeError` says what in the sample only a pickle could hold."""
    writer = _Writer()
    text = json.dumps({"inputs": inputs, "sample": writer.described(sample)}).encode()
    text += b" " * (-(_HEADER.size + len(text)) % _ALIGNMENT)
    header = _HEADER.pack(_TAG, len(text), writer.size, deflate.crc32(text), writer.checksum)
    draft = path.with_name(f"{uuid.uuid4().hex}{DRAFT_SUFFIX}")
    try:
        with draft.open("xb") as file:
            file.writelines([header, text, *writer.parts])
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


class Contents(NamedTuple):
    """All of a file but its voxels. It can be kept without keeping the file open."""

    inputs: dict[str, Any]
    sample: Any
    sources: list[tuple[Voxels, list]]  # The sample's voxels, which have no source, and where that lies in the file.


class CacheFile:
    """A cache file, memory-mapped or, where that is not safe, read whole. ``identity`` changes whenever the file does.

    Opening it checks the description's checksum, and also the arrays' if the file is read whole.
    """

    def __init__(self, path: Path, *, is_private: bool = False) -> None:
        with path.open("rb") as file:
            is_small = 0 < os.fstat(file.fileno()).st_size < _SMALL_FILE
            memory = None if is_small else mapping.mapped(file, is_private=is_private)
            status, self.is_mapped = os.fstat(file.fileno()), memory is not None
            if memory is None:
                copy = buffers.empty([status.st_size], np.uint8).data
                memory = copy[: file.readinto(copy)].toreadonly()
        if len(memory) < _HEADER.size:
            raise Damaged("it is cut short")
        # Whether to release the file after each sample, instead of holding it until the batch is collated.
        self.is_costly = mapping.are_too_many() if self.is_mapped else len(memory) >= _SMALL_FILE
        tag, length, size, checksum, self._checksum = _HEADER.unpack_from(memory)
        self.identity = hash((status.st_ino, status.st_mtime_ns, status.st_ctime_ns, size, checksum, self._checksum))
        text, self._arrays = memory[_HEADER.size : _HEADER.size + length], memory[_HEADER.size + length :]
        if tag != _TAG or len(self._arrays) != size or deflate.crc32(text) != checksum:
            raise Damaged("its length or its description's checksum is wrong")
        self._text = text
        if not self.is_mapped:
            self.verify()

    def verify(self) -> None:
        """Check the arrays' checksum, which reads all of them."""
        if deflate.crc32(self._arrays) != self._checksum:
            raise Damaged("its voxels' checksum is wrong")

    def contents(self) -> Contents:
        description, self._sources = json.loads(bytes(self._text)), list[tuple[Voxels, list]]()
        return Contents(description["inputs"], self._value(description["sample"]), self._sources)

    def other_bytes(self, contents: Contents) -> int:
        """The file's size without its voxels, which is about the memory that ``contents`` take."""
        return len(self._text) + len(self._arrays) - sum(self._array(*place).nbytes for _, place in contents.sources)

    def sample(self, contents: Contents) -> Any:
        """Return the sample unfinished, with its voxels still in the file."""
        arrays = {id(voxels): self._array(*place) for voxels, place in contents.sources}
        return fresh(contents.sample, source_of=lambda voxels: arrays.get(id(voxels), voxels.source))

    def _value(self, node: Any) -> Any:
        if type(node) is list:
            return [item if type(item) in _OWN_VALUES else self._value(item) for item in node]
        if type(node) is not dict:
            return node
        ((kind, details),) = node.items()
        match kind:
            case "array":
                return self._array(*details).copy()
            case "dict":
                return dict(zip(*self._value(details), strict=True))
            case "enum":
                return getattr(enums, details[0])(details[1])
            case "volume":
                source, dtype, notes, *parts = details
                voxels = Voxels(None, TORCH_TYPES[np.dtype(dtype)])
                voxels.notes = self._value(notes)
                self._sources.append((voxels, source))
                return Volume.assembled(voxels, *self._value(parts))
            case "tensor_volume":
                tensor, *parts = self._value(details)
                return Volume.assembled(Voxels(tensor, tensor.dtype), *parts)
            case "wrapped":
                volume = self._value(details)
                if "tensor_volume" in details:
                    return volume.wrapped()
                return volume.but(Voxels(self._array(*self._sources.pop()[1]), volume.voxels.dtype)).wrapped()
            case _:
                return _MAKERS[kind](self._value(details))

    def _array(self, dtype: str, shape: list[int], start: int) -> np.ndarray:
        return np.frombuffer(self._arrays, dtype, math.prod(shape), start).reshape(shape)


def _tensor(content: np.ndarray, dtype: torch.dtype, shape: torch.Size, device: str) -> torch.Tensor:
    tensor = torch.from_numpy(content).view(dtype).view(shape) if content.size else torch.empty(shape, dtype=dtype)
    return tensor.to(device)


_MAKERS: dict[str, Any] = {
    "tuple": tuple,
    "size": torch.Size,
    "path": Path,
    "bytes": bytes,
    "scalar": lambda array: array[()],
    "tensor": lambda parts: _tensor(*parts),
    "slice": lambda ends: slice(*ends),
    "dtype": lambda name: getattr(torch, name),
}


class _Writer:
    def __init__(self) -> None:
        self.parts: list[Any] = []
        self.size = self.checksum = 0

    def described(self, value: Any) -> Any:
        if type(value) in _OWN_VALUES:
            return value
        match value:
            case Volume(voxels=voxels) if voxels.is_array and not value.pending:
                about = self.described([voxels.notes, *value.parts()])
                return {"volume": [self._placed(voxels.array()), NUMPY_TYPES[voxels.dtype].str, *about]}
            case Volume(voxels=voxels) if not value.pending:  # In float16, or on a GPU.
                return {"tensor_volume": self.described([voxels.source, *value.parts()])}
            case Enum() if type(value).__module__ == enums.__name__:
                return {"enum": [type(value).__name__, value.value]}
            case np.ndarray() | np.generic() if value.dtype.kind in "biufcSU":
                array = {"array": self._placed(np.asarray(value))}
                return array if isinstance(value, np.ndarray) else {"scalar": array}
            case MetaTensor():
                return {"wrapped": self.described(Volume(value))}
            case torch.Tensor() if value.layout is torch.strided and not value.requires_grad:
                content = value.cpu().contiguous().view(-1).view(torch.uint8).numpy()
                return {"tensor": self.described([content, value.dtype, value.shape, str(value.device)])}
            case torch.Size():
                return {"size": list(value)}
            case dict():
                return {"dict": self.described([list(value), list(value.values())])}
            case list():
                return [self.described(item) for item in value]
            case tuple() if type(value) is tuple:
                return {"tuple": self.described(list(value))}
            case PurePath():
                return {"path": str(value)}
            case bytes():
                return {"bytes": list(value)}
            case slice():
                return {"slice": self.described([value.start, value.stop, value.step])}
            case torch.dtype():
                return {"dtype": str(value).removeprefix("torch.")}
        if isinstance(value, Volume | torch.Tensor):
            raise TypeError("a sparse tensor, or one with gradients or pending steps")
        raise TypeError(f"a value of type {type(value).__name__}")

    def _placed(self, array: np.ndarray) -> list[Any]:
        start, content = self.size, np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        for part in (content, bytes(-len(content) % _ALIGNMENT)):
            self.parts.append(part)
            self.size, self.checksum = self.size + len(part), deflate.crc32(part, self.checksum)
        return [array.dtype.str, array.shape, start]
