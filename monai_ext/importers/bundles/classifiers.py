"""Telling a bundle that classifies from one that segments, and its steps from logits to a class."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from monai_ext import registry
from monai_ext.errors import InputError
from monai_ext.importers.bundles.document import Document, Step
from monai_ext.importers.bundles.metadata import Format
from monai_ext.importers.bundles.postprocessing import arguments_for_pred, is_without_effect

SAVERS = ("SaveClassificationd", "ClassificationSaver")
_NETWORKS = ("DenseNet", "ResNet", "resnet", "SENet", "EfficientNet", "ConvNeXt", "Regressor", "ViT", "NetAdapter")


def classifies(network: Mapping[str, Any], names: Sequence[str], output: Format, channels: int) -> bool:
    """``names`` are those of its inferer, its handlers and the steps of its post-processing."""
    if any(name == "Invertd" or name.startswith(("SlidingWindow", "SliceInferer")) for name in names):
        return False
    kind: Any = object if "." in network["_target_"] else registry.get(network["_target_"])
    families = [base.__name__.rstrip("0123456789") for base in getattr(kind, "__mro__", [kind])]
    shape = output.shape
    is_one_row = shape is not None and len(shape) < 3 and all(isinstance(size, int) for size in shape)
    return (
        any(name in SAVERS for name in names)
        or any(family in _NETWORKS for family in families)
        or (is_one_row and math.prod(shape or ()) in (1, channels))
    )


def decision_of(document: Document, steps: Sequence[Step], channels: int) -> dict[str, Any]:
    """Check that the steps give a model's probabilities or its class, and return the config's ``threshold`` if any."""
    has_probabilities, sections = False, {}
    for step in steps:
        if step.name in (*SAVERS, "SaveImaged") or (step.keys and "pred" not in step.keys and "." not in step.name):
            continue
        if step.name not in ("Activationsd", "AsDiscreted"):
            if "pred" in step.keys and is_without_effect(document, step):
                continue
            raise InputError(f"{step.name} in postprocessing may change the probabilities, so pack cannot leave it out")
        given = arguments_for_pred(document, step)
        for name in given.keys() - {"_target_", "keys", "allow_missing_keys"}:
            if name == "sigmoid" and channels > 1:
                raise InputError("it has a sigmoid for each class, and a classifier's probabilities add up to 1")
            if name == ("softmax" if channels > 1 else "sigmoid") and not has_probabilities:
                has_probabilities = True
            elif name == "threshold" and channels == 1:
                sections["threshold"] = given[name] if has_probabilities else (1 + math.tanh(given[name] / 2)) / 2
            elif name not in ("argmax", "to_onehot") or channels == 1:
                raise InputError(f"{step.name} has {name}: {given[name]!r:.80}, which pack cannot carry over")
    if channels == 1 and not has_probabilities and not sections:
        raise InputError("its one output gets no sigmoid, so it may be a measurement and no probability")
    return sections
