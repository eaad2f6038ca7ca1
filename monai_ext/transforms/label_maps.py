"""Which keys hold label maps, whose values must be neither blended nor rounded."""

import contextvars
import functools
import re
from collections.abc import Hashable, Iterator

import numpy as np
import torch

from monai_ext.errors import InputError
from monai_ext.transforms.deferred.bad_input import named
from monai_ext.transforms.deferred.volume import Volume
from monai_ext.transforms.deferred.voxels import Voxels, indexable

# An array has no key. A dataset sets this while it runs the transform for its masks.
array_is_mask = contextvars.ContextVar("array_is_mask", default=False)

FLOAT32_EXACT = 2**24  # float32 holds every whole number up to this one.

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_LABEL_WORD = re.compile(r"(.*(label|mask|seg)(map)?|segmentation|annotation|lbl|gt|truth|pred|prediction)s?")
_IMAGE_WORD = re.compile(r"(image|img)s?")
_MOST_CLASSES = 32
_LOWEST_LABEL = -100  # torch's ignore_index. A target with lower values is an image, such as a CT.
_SLAB_VOXELS = 2**15
_FLOAT32 = {np.dtype(np.float32), torch.float32}


@functools.lru_cache(1024)
def named_as_label(key: Hashable) -> bool | None:
    """True for ``label`` or ``image_mask``, False for ``masked_image``, and None for ``tumor`` or ``mask_image``."""
    words = [word.lower() for word in _WORD.findall(str(key))]
    said = [bool(_LABEL_WORD.fullmatch(w)) for w in words if _LABEL_WORD.fullmatch(w) or _IMAGE_WORD.fullmatch(w)]
    return said[-1] if said and (said[-1] or not any(said)) else None


def is_label_map(key: Hashable, voxels: Voxels) -> bool:
    """Whole numbers under a label's name, or a few that repeat under a name that says nothing."""
    is_named = named_as_label(key)
    if is_named is False or voxels.dtype.is_complex or not voxels.size or getattr(voxels.source, "is_meta", False):
        return False
    if is_named and _is_unsigned(voxels):
        return True
    notes, name = {} if voxels.notes is None else voxels.notes, f"is label map {is_named}"
    if name not in notes:
        notes[name] = np.array([_holds_classes(voxels, None if is_named else min(_MOST_CLASSES, voxels.size // 32))])
    return bool(notes[name][0])


def check_float32_holds(name: str, key: Hashable, volume: Volume, advice: str = "") -> None:
    """Raise if a label map that is about to become float32 would change."""
    voxels = volume.voxels
    stored = voxels.source.dtype
    if stored.itemsize < 4 or stored in _FLOAT32 or named_as_label(key) is False:
        return
    if _is_known_to_be_small(voxels) or not is_label_map(key, voxels):
        return
    notes = {} if voxels.notes is None else voxels.notes
    if "lost in float32" not in notes:
        large = (slab[slab > FLOAT32_EXACT] for slab in _slabs(voxels) if slab.max() > FLOAT32_EXACT)
        lost = (values[values.astype(np.float32) != values.astype(np.float64)] for values in large)
        notes["lost in float32"] = next((values[:1] for values in lost if values.size), np.empty(0))
    if notes["lost in float32"].size:
        raise InputError(
            f"{name} gives float32, which cannot hold the label {int(notes['lost in float32'][0])} of "
            f"{named(key, volume)}; {advice or 'renumber the labels below 2**24, or use RandWarpd, which keeps them'}"
        )


def _is_known_to_be_small(voxels: Voxels) -> bool:
    """On a GPU, one pass settles nearly every case."""
    is_real = voxels.is_on_gpu and not voxels.dtype.is_complex and voxels.size > 0
    return is_real and indexable(voxels.source).max().item() <= FLOAT32_EXACT


def _is_unsigned(voxels: Voxels) -> bool:
    if voxels.is_array:
        return not voxels.program and voxels.source.dtype.kind in "bu"
    return not voxels.dtype.is_signed


def _holds_classes(voxels: Voxels, most: int | None) -> bool:
    if voxels.is_on_gpu:
        return _tensor_holds_classes(indexable(voxels.source.detach()), most)
    found = np.empty(0)
    for slab in _slabs(voxels):
        if not slab.min() >= _LOWEST_LABEL or (slab.dtype.kind == "f" and (np.rint(slab) != slab).any()):
            return False
        if most is not None and len(found := np.union1d(found, np.append(slab[slab != 0], 0))) > most:
            return False
    return True


def _tensor_holds_classes(tensor: torch.Tensor, most: int | None) -> bool:
    """The tensor stays on its device. One row shows most images to be no label map, and most label maps fit a byte."""
    row = tensor[tuple(size // 2 for size in tensor.shape[:-1])]
    if not _holds_classes(Voxels.of(row.cpu().double()), most):
        return False
    if not (narrow := tensor.to(torch.uint8)).equal(tensor):
        narrow = tensor
        if not (tensor.min() >= _LOWEST_LABEL and (not tensor.is_floating_point() or tensor.round().equal(tensor))):
            return False
    return most is None or narrow.unique().count_nonzero().item() < most


def _slabs(voxels: Voxels) -> Iterator[np.ndarray]:
    """All the values, from the middle outwards, so that the first few planes show most images to be no label map."""
    if not voxels.is_array:
        tensor = voxels.source.detach().cpu()
        voxels = Voxels.of(tensor if tensor.dtype in (torch.float32, torch.int64) else tensor.double())
    source = voxels.source if voxels.source.ndim > 1 else voxels.source.reshape(1, -1)
    axis = max(range(1, source.ndim), key=lambda axis: abs(source.strides[axis]) * (source.shape[axis] > 1))
    length = source.shape[axis]
    depth = -(-_SLAB_VOXELS * length // source.size)
    for start in sorted(range(0, length, depth), key=lambda start: abs(start - length // 2)):
        yield voxels.viewed(source[(slice(None),) * axis + (slice(start, start + depth),)]).array()
