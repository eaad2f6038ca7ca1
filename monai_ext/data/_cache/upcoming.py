"""What the steps that each read runs will do with a cached sample's keys."""

from collections.abc import Collection, Hashable, Sequence
from typing import Any

from monai import transforms as monai

from monai_ext.data._cache.split import Span, leaves
from monai_ext.transforms.deferred.deferring import defers
from monai_ext.transforms.deferred.handing import keys_read_by

_CROPS = (monai.Crop, monai.Cropd, monai.MultiSampleTrait)


def keys_handed_whole(upcoming: Sequence[Span], keys: Collection[Hashable]) -> set[Hashable]:
    """The keys that code other than ours gets before any crop. A lone array has the key None."""
    whole, handed = set(keys), set[Hashable]()
    for span in upcoming:
        for step in leaves([span]):
            if not defers(span.compose):
                return handed | whole
            if not defers(step):
                handed |= set(keys_read_by(step, whole))
            if isinstance(step, _CROPS):
                whole -= set(getattr(step, "keys", whole))
    return handed


def index_keys(upcoming: Sequence[Span]) -> set[Any]:
    """The lists of voxels that a sampler at the start will draw from and then drop, so that they need no copy."""
    step = next(leaves(upcoming), None)
    names = ("fg_indices_key", "bg_indices_key", "indices_key") if defers(step) else ()
    return {key for name in names if (key := getattr(step, name, None)) is not None}
