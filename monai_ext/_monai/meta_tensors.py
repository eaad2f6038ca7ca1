"""The fields of a MetaTensor. Its own constructor and setters cost more than a small resampling does."""

from collections.abc import Mapping
from typing import Any

import torch
from monai.data import MetaTensor

IS_BATCH, SPATIAL_NDIM = "_is_batch", "_spatial_ndim"
HELD_APART = ("_meta", "_applied_operations", "_pending_operations")


def meta_tensor(tensor: torch.Tensor, attributes: Mapping[str, Any], meta: Any, applied: list, pending: list) -> Any:
    """Wrap the tensor's memory. ``attributes`` are those of another MetaTensor, and nothing is copied."""
    result = tensor.as_subclass(MetaTensor)
    vars(result).update(
        {IS_BATCH: False, **attributes}, _meta=meta, _applied_operations=applied, _pending_operations=pending
    )
    return result
