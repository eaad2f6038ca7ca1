"""Find the images, labels, predictions and names in what engines and loaders produce.

A batch comes collated (a dict or a tuple of fields, each with a batch axis) or decollated (a list of samples).
"""

from collections.abc import Callable, Mapping
from pathlib import PurePath
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor, decollate_batch

ARRAYS = (torch.Tensor, np.ndarray)
_NAME_KEY = "filename_or_obj"
_PREDICTION_KEYS = ("pred", "y_pred", "prediction", "logits", "output")


def unchanged(value: Any) -> Any:
    """Return the value as it is."""
    return value


def is_list_of(value: Any, kind: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) > 0 and all(isinstance(item, kind) for item in value)


def images_and_labels(batch: Any, output: Any, batch_transform: Callable[[Any], Any]) -> tuple[Any, Any]:
    """Return two things to index by sample, either of which may be None.

    If the batch lacks the keys ``image`` and ``label`` and the user gave no transform, they are taken from the output,
    where MONAI's engines repeat them.
    """
    batch = batch_transform(batch)
    if _is_keyed(batch) and {"image", "label"} <= set(_first_sample(batch)):
        return _field(batch, "image"), _field(batch, "label")
    if batch_transform is unchanged and _is_keyed(output) and "image" in _first_sample(output):
        return _field(output, "image"), _field(output, "label")
    if _is_keyed(batch):
        keys = [key for key, value in _first_sample(batch).items() if isinstance(value, ARRAYS)]
        batch = [_field(batch, key) for key in sorted(keys, key=lambda key: (key != "image", key == "label"))]
    fields = [*batch, None, None] if isinstance(batch, list | tuple) else [batch, None]
    return fields[0], fields[1]


def by_case(field: Any) -> Any:
    """Split a batched ``MetaTensor`` once, because each index into it would split all of its metadata again."""
    return decollate_batch(field, detach=False) if isinstance(field, MetaTensor) and field.is_batch else field


def predictions(output: Any) -> Any:
    """Take the predictions out of a dict or a list of dicts, and return any other output as it is."""
    if not _is_keyed(output):
        return output
    sample = _first_sample(output)
    known = [key for key in _PREDICTION_KEYS if key in sample]
    others = [
        key
        for key, value in sample.items()
        if key not in ("image", "label", "loss") and isinstance(value, ARRAYS) and value.ndim > 0
    ]
    return _field(output, (known or others)[0]) if known or others else None


def first_field(fields: Any) -> Any:
    """Return the first item of a tuple such as ``(y_pred, y)`` or ``(loss, y_pred)`` that has a batch axis."""
    return next((item for item in fields if isinstance(item, list | tuple) or getattr(item, "ndim", 0) > 0), None)


def batch_size(batch: Any) -> int:
    """Count the samples of a batch as a loader gives it, by its first array. Anything without one is one sample."""
    if isinstance(batch, ARRAYS):
        return batch.shape[0] if batch.ndim else 1
    if is_list_of(batch, Mapping):
        return len(batch)
    fields = [batch.get("image"), *batch.values()] if isinstance(batch, Mapping) else batch
    if not isinstance(fields, list | tuple):
        return 1
    return batch_size(next((f for f in fields if isinstance(f, (Mapping, *ARRAYS)) or is_list_of(f, ARRAYS)), None))


def sample_names(batch: Any) -> list[str | None]:
    """Return each sample's file name from metadata or a ``MetaTensor``, or an empty list if there are none."""
    if is_list_of(batch, str | PurePath):
        return [str(name) for name in batch]
    return _names(batch)


def _names(value: Any) -> list[str | None]:
    if isinstance(value, MetaTensor):
        return _names(value.meta)
    if isinstance(value, Mapping):
        if _NAME_KEY not in value:
            candidates = [value.get("image"), value.get("image_meta_dict"), *value.values()]
            return next(filter(None, map(_names, candidates)), [])
        found = value[_NAME_KEY]
        found = found.tolist() if isinstance(found, ARRAYS) else found
        return [None if name is None else str(name) for name in (found if isinstance(found, list | tuple) else [found])]
    if not isinstance(value, list | tuple):
        return []
    each = [_names(item) for item in value]
    if not any(each):
        return []
    if is_list_of(value, Mapping) and len(value) == 1:
        return each[0]
    decollated = is_list_of(value, Mapping) or (isinstance(value, list) and is_list_of(value, list))
    if decollated or (is_list_of(value, MetaTensor) and not value[0].is_batch and all(each)):
        return [names[0] if names else None for names in each]
    return next(filter(None, each))


def _is_keyed(value: Any) -> bool:
    return isinstance(value, Mapping) or is_list_of(value, Mapping)


def _first_sample(value: Any) -> Any:
    return value if isinstance(value, Mapping) else value[0]


def _field(value: Any, key: Any) -> Any:
    return value.get(key) if isinstance(value, Mapping) else [sample.get(key) for sample in value]
