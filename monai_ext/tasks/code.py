"""The code that a model's results depend on."""

import pkgutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from monai_ext import registry
from monai_ext.data.fingerprint import fingerprint
from monai_ext.models.model import ScanModel


def code_of(task: type, model: ScanModel | None) -> str:
    """A fingerprint of monai_ext, its libraries, the task, and all that the model's config names."""
    if model is None:
        return fingerprint(task)
    config = model.config
    sections = [config.network, config.preprocessing, config.inferer, config.postprocessing, config.augmentation]
    return fingerprint([task, sections, list(_factories(sections, model.trusted))])


def _factories(config: Any, trusted: bool) -> Iterator[Any]:
    if isinstance(config, Mapping):
        name = str(config.get("_target_", ""))
        if name and (trusted or "." not in name):
            with suppress(ImportError, AttributeError, ValueError):  # It is disabled, or building it will say why.
                yield pkgutil.resolve_name(name) if "." in name else registry.get(name)
        config = list(config.values())
    for item in config if isinstance(config, list) else ():
        yield from _factories(item, trusted)
