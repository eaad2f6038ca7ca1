"""The part of a config that goes into a model folder, which people share."""

import re
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from monai_ext.models.config import ModelConfig
from monai_ext.registry.trust import FETCHING_ARGUMENTS

_COMPONENTS = ("network", "preprocessing", "inferer", "postprocessing", "augmentation")


def shareable(config: ModelConfig) -> dict[str, Any]:
    """Leave out what may name a path and plays no part in prediction."""
    data = config.as_data()
    data.pop("handlers", None)
    if any(_paths_in(data.get("training", {}).get("loss"))):
        del data["training"]["loss"]
    for section in filter(data.__contains__, _COMPONENTS):
        data[section] = _without_unused(data[section])
        for path in _paths_in(data[section]):
            warnings.warn(f"the model's config keeps {path!r}, since its {section} is built with it", stacklevel=2)
    return data


def _without_unused(value: Any) -> Any:
    """Comments, the arguments of disabled components, and where pretrained weights came from."""
    if isinstance(value, list):
        return [_without_unused(item) for item in value]
    if not isinstance(value, Mapping):
        return value
    if str(value.get("_disabled_")).lower() == "true" and "_target_" in value:
        return {"_target_": value["_target_"], "_disabled_": True}
    sources = (name for name in FETCHING_ARGUMENTS if isinstance(value.get(name), str))
    kept = {key: _without_unused(item) for key, item in value.items() if key != "_desc_"}
    return kept | {name: False if name == "pretrained" else None for name in sources}


def _paths_in(value: Any) -> Iterator[str]:
    if isinstance(value, str) and re.search(r"[/\\]|\.(nii|gz|nrrd|mha|npy|csv|json|pth?)$", value):
        yield value
    elif isinstance(value, list | Mapping):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _paths_in(item)
