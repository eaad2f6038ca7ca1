"""Which components a config from someone else may not build."""

from collections.abc import Callable, Mapping
from typing import Any

from monai_ext.registry.signatures import parameters_of

# By the start of a class's name, which covers its array, dict and random forms and its subclasses.
_UNSAFE_CLASSES = {
    ("SaveImage", "SaveClassification", "WriteFileMapping"): "writes files",
    ("LoadImage",): "can unpickle files and import a reader by name",
    ("TorchIO", "RandTorchIO", "TorchVision", "RandTorchVision", "CuCIM", "RandCuCIM"): "calls another library by name",
    ("Transchex", "MultiModal", "BertPreTrainedModel"): "downloads weights",
}
FETCHING_ARGUMENTS = ("pretrained", "pretrained_url")


def reason_to_distrust(kind: str, factory: Callable[..., Any], arguments: Mapping[str, Any]) -> str | None:
    """Say what the component could do beyond computing on its input, or return None if there is nothing."""
    if kind == "handler":
        return "is a handler, which can write files"
    for base in getattr(factory, "__mro__", ()):
        for starts, reason in _UNSAFE_CLASSES.items():
            if base.__name__.startswith(starts):
                return reason
    defaults = {name: p.default for name, p in parameters_of(factory).items() if p.default != p.empty}
    for name in FETCHING_ARGUMENTS:
        if {**defaults, **arguments}.get(name):
            return f"loads weights from elsewhere unless {name} is off"
    return None
