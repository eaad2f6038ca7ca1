"""The steps from a bundle's logits to its mask."""

from collections.abc import Sequence
from typing import Any

from monai.transforms import InvertibleTransform

from monai_ext import registry
from monai_ext.errors import InputError
from monai_ext.importers.bundles.document import Document, Step, as_list
from monai_ext.importers.bundles.preprocessing import Carried
from monai_ext.models.steps import ARGMAX, LINEAR, NEAREST, SOFTMAX

_RESAMPLERS = ("Spacingd", "Resized", "Zoomd", "Rotated", "Affined", "SpatialResampled")
_ONLY_METADATA = ("keys", "meta_keys", "orig_meta_keys", "meta_key_postfix", "to_tensor", "allow_missing_keys")


def carried_postprocessing(
    document: Document, steps: Sequence[Step], before: Sequence[Step], carried: Sequence[Carried], channels: int
) -> list[dict[str, Any]] | None:
    """Return None for what a model does unasked. ``before`` is the bundle's preprocessing, and ``carried`` ours."""
    ours: list[dict[str, Any]] = []
    saved = None
    for step in steps:
        if "pred" not in step.keys:
            if step.name not in ("SaveImaged", "AsDiscreted", "EnsureTyped", "ToDeviced", "Invertd"):
                raise InputError(f"{step.name} in postprocessing is not for pred, so pack cannot tell what is the mask")
        elif step.name == "SaveImaged":
            if saved is not None and saved != ours:
                raise InputError("its postprocessing saves pred twice, so pack cannot tell which is the mask")
            is_inverted = any(own["_target_"] == "Invertd" for own in ours)
            if document.whole(step.written.get("resample"), step.name) and not is_inverted:
                raise InputError("SaveImaged resamples the mask, which pack carries over only from Invertd")
            saved = list(ours)
        else:
            ours += _on_pred(document, step, before, carried)
    if saved is None and any(step.name == "SaveImaged" for step in steps):
        raise InputError("its postprocessing saves another key than pred, so pack cannot tell what is the mask")
    ours = ours if saved is None else saved
    if ours == [SOFTMAX, LINEAR, ARGMAX][: len(ours)]:
        return None if channels > 1 or not ours else ours
    names = [step["_target_"] for step in ours]
    if channels > 1 and any(step.get("sigmoid") for step in ours) and not any(step.get("argmax") for step in ours):
        raise InputError("its classes may overlap, as a sigmoid's do, and a mask gives each voxel one")
    if LINEAR in ours and "AsDiscreted" in names and "AsDiscreted" not in names[ours.index(LINEAR) :]:
        _check_not_blended(carried)
    return ours if "Invertd" in names else [*ours, NEAREST]  # The bundle leaves its mask on the network's grid.


def _on_pred(
    document: Document, step: Step, before: Sequence[Step], carried: Sequence[Carried]
) -> list[dict[str, Any]]:
    def own(argument: str, default: Any = None) -> Any:
        value = document.whole(step.written.get(argument, default), f"{step.name}.{argument}")
        is_for_each = isinstance(value, list) and len(value) == len(step.keys)
        return value[step.keys.index("pred")] if is_for_each else value

    if step.name == "ToDeviced" or (step.name in ("EnsureTyped", "ToTensord") and own("dtype") in (None, "float32")):
        return []
    if step.name == "Invertd":
        document.check_arguments(step.written, (*_ONLY_METADATA, "transform", "orig_keys", "nearest_interp"), {})
        key = own("orig_keys") or "pred"
        given = [s for s in document.steps(step.written.get("transform"), "Invertd.transform") if s in before]
        moving = [theirs for theirs, ours in carried if theirs.name != "LoadImaged" and _moves_voxels(ours)]
        if missed := [theirs for theirs in moving if theirs not in given or key not in theirs.keys]:
            raise InputError(f"Invertd, by its transform and orig_keys, does not undo {missed[0].name}")
        return [NEAREST if own("nearest_interp", True) else LINEAR]
    arguments = document.whole(step.written, step.name)
    if step.name in ("Activationsd", "AsDiscreted"):
        arguments = {name: own(name) for name in arguments if own(name) is not None and own(name) is not False}
    elif len(step.keys) > 1:
        raise InputError(f"{step.name} takes {', '.join(step.keys)} together, and a model has only pred")
    return [arguments | {"_target_": step.name, "keys": "pred"}]


def _moves_voxels(step: dict[str, Any]) -> bool:
    name = step["_target_"]
    kind: Any = object if "." in name or name == "NormalizeIntensityd" else registry.get(name)
    return issubclass(kind, InvertibleTransform)


def _check_not_blended(carried: Sequence[Carried]) -> None:
    for _, step in carried:
        if step["_target_"] in _RESAMPLERS and as_list(step.get("mode"))[0] not in ("nearest", "nearest-exact", 0):
            raise InputError(
                f"Invertd interpolates class numbers back through {step['_target_']}, so the bundle writes fractions "
                "that are no class; it needs nearest_interp: true"
            )
