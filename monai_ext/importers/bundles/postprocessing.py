"""The steps from a bundle's logits to its mask."""

import inspect
from collections.abc import Sequence
from typing import Any

from monai.transforms import InvertibleTransform

from monai_ext import registry
from monai_ext.errors import InputError
from monai_ext.importers.bundles.document import Document, Step, as_list
from monai_ext.importers.bundles.metadata import Format
from monai_ext.importers.bundles.preprocessing import Carried
from monai_ext.importers.bundles.regions import Merging, merging_of
from monai_ext.models.steps import ARGMAX, LINEAR, NEAREST, SOFTMAX

_SIGMOID = {"_target_": "Activationsd", "keys": "pred", "sigmoid": True}
_OVER_HALF = {"_target_": "AsDiscreted", "keys": "pred", "threshold": 0.5}
_ROUNDING = {"_target_": "AsDiscreted", "keys": "pred", "rounding": "torchrounding"}
_RESAMPLERS = ("Spacingd", "Resized", "Zoomd", "Rotated", "Affined", "SpatialResampled")
_ONLY_METADATA = ("keys", "meta_keys", "orig_meta_keys", "meta_key_postfix", "to_tensor", "allow_missing_keys")

Steps = list[dict[str, Any]]


def carried_postprocessing(
    document: Document,
    steps: Sequence[Step],
    before: Sequence[Step],
    carried: Sequence[Carried],
    channels: int,
    output: Format,
) -> tuple[Steps | None, Merging | None]:
    """Our steps, or None for what a model does unasked, and how sigmoids are merged if they are.

    ``before`` is the bundle's preprocessing, and ``carried`` ours.
    """
    saver, steps = _up_to_saving(document, steps)
    ours: Steps = []
    merging = None
    for step in steps:
        may_merge = step.name == "Lambdad" and not merging and channels > 1 and _gives_a_mask_for_each(ours)
        if may_merge and (merging := merging_of(document, step, channels)):
            continue
        own = _on_pred(document, step, before, carried)
        if merging and own not in ([], [NEAREST]):
            raise InputError(f"{step.name} comes after its classes are merged, which is a model's last step")
        ours += own
    names = [step["_target_"] for step in ours]
    if saver and document.whole(saver.written.get("resample"), saver.name) and "Invertd" not in names:
        raise InputError("SaveImaged resamples the mask, which pack carries over only from Invertd")
    # Only an Invertd among the steps calls the inverse of a bundle's own transform.
    is_usual = not any("." in step["_target_"] and _is_undone(document, step) for _, step in carried)
    if merging and is_usual and ours == [_SIGMOID, LINEAR, _OVER_HALF]:
        return None, merging
    if is_usual and ours == [SOFTMAX, LINEAR, ARGMAX][: len(ours)]:
        return None if channels > 1 or not ours else ours, None
    if channels > 1 and not merging:
        _check_one_class_each(ours, output)
    if LINEAR in ours and "AsDiscreted" in names and "AsDiscreted" not in names[ours.index(LINEAR) :]:
        ours += _after_blending(document, carried, saver)
    return ours if "Invertd" in names else [*ours, NEAREST], merging  # Or the mask stays on the network's grid.


def arguments_for_pred(document: Document, step: Step) -> dict[str, Any]:
    """Of a step whose arguments may be lists with an item for each key: those that are switched on."""
    arguments = {name: _for_pred(step, value) for name, value in document.whole(step.written, step.name).items()}
    return {name: value for name, value in arguments.items() if value is not None and value is not False}


def is_without_effect(document: Document, step: Step) -> bool:
    if step.name not in ("EnsureTyped", "ToTensord"):
        return step.name == "ToDeviced"
    return _for_pred(step, document.whole(step.written.get("dtype"), f"{step.name}.dtype")) in (None, "float32")


def _for_pred(step: Step, value: Any) -> Any:
    return value[step.keys.index("pred")] if isinstance(value, list) and len(value) == len(step.keys) else value


def _up_to_saving(document: Document, steps: Sequence[Step]) -> tuple[Step | None, list[Step]]:
    """The step that saves pred, and those that change it before."""
    saver, kept, is_changed = None, [], False
    for step in steps:
        if not step.keys:
            raise InputError(f"{step.name} in postprocessing has no keys, so pack cannot tell what it changes")
        if "pred" not in step.keys:
            if step.name not in ("SaveImaged", "AsDiscreted", "EnsureTyped", "ToDeviced", "Invertd"):
                raise InputError(f"{step.name} in postprocessing is not for pred, so pack cannot tell what is the mask")
        elif step.name == "SaveImaged":
            if is_changed:
                raise InputError("its postprocessing saves pred twice, so pack cannot tell which is the mask")
            saver = saver or step
        elif saver:
            is_changed = is_changed or not is_without_effect(document, step)
        else:
            kept.append(step)
    if saver is None and any(step.name == "SaveImaged" for step in steps):
        raise InputError("its postprocessing saves another key than pred, so pack cannot tell what is the mask")
    return saver, kept


def _on_pred(document: Document, step: Step, before: Sequence[Step], carried: Sequence[Carried]) -> Steps:
    def own(argument: str, default: Any = None) -> Any:
        return _for_pred(step, document.whole(step.written.get(argument, default), f"{step.name}.{argument}"))

    if is_without_effect(document, step):
        return []
    if step.name == "Invertd":
        document.check_arguments(step.written, (*_ONLY_METADATA, "transform", "orig_keys", "nearest_interp"), {})
        key = own("orig_keys") or "pred"
        given = [s for s in document.steps(step.written.get("transform"), "Invertd.transform") if s in before]
        moving = [theirs for theirs, ours in carried if theirs.name != "LoadImaged" and _is_undone(document, ours)]
        if missed := [theirs for theirs in moving if theirs not in given or key not in (theirs.keys or ["image"])]:
            raise InputError(f"Invertd, by its transform and orig_keys, does not undo {missed[0].name}")
        return [NEAREST if own("nearest_interp", True) else LINEAR]
    if step.name in ("Activationsd", "AsDiscreted"):
        arguments = arguments_for_pred(document, step)
    elif len(step.keys) > 1:
        raise InputError(f"{step.name} takes {', '.join(step.keys)} together, and a model has only pred")
    else:
        arguments = document.whole(step.written, step.name)
    return [arguments | {"_target_": step.name, "keys": "pred"}]


def _is_undone(document: Document, step: dict[str, Any]) -> bool:
    """Without trust, a bundle's own step is refused later."""
    if "." in (name := step["_target_"]):
        kind = document.code.resolved(name) if document.code else None
    else:
        kind = None if name == "NormalizeIntensityd" else registry.get(name)
    return inspect.isclass(kind) and issubclass(kind, InvertibleTransform)


def _gives_a_mask_for_each(steps: Steps) -> bool:
    """Whether these steps treat all channels alike, and leave only 0 and 1 in them."""
    last, *earlier = [step for step in reversed(steps) if step != NEAREST] or [{}]
    return last.keys() == _OVER_HALF.keys() and all(step in (_SIGMOID, LINEAR) for step in earlier)


def _check_one_class_each(steps: Steps, output: Format) -> None:
    """The bundle's own code may merge sigmoids, if they are numbered as classes are, from the background on."""
    if not any(step.get("sigmoid") for step in steps) or any(step.get("argmax") for step in steps):
        return
    merger = next((step["_target_"] for step in steps if "." in step["_target_"] or "func" in step), None)
    if merger is None:
        raise InputError(
            "its classes may overlap, as a sigmoid's do, and a mask gives each voxel one; it needs a threshold, and "
            "then a Lambdad whose torch.where says which class wins"
        )
    if output.names.get(0, "").casefold() != "background":
        raise InputError(f"pack cannot tell which value {merger} gives each of its sigmoids")


def _after_blending(document: Document, carried: Sequence[Carried], saver: Step | None) -> Steps:
    """For a bundle that interpolates class numbers, and so writes fractions."""
    blending = [
        step["_target_"]
        for _, step in carried
        if step["_target_"] in _RESAMPLERS and as_list(step.get("mode"))[0] not in ("nearest", "nearest-exact", 0)
    ]
    if not blending:
        return []
    fault = f"Invertd interpolates class numbers back through {blending[0]}"
    if saver and "int" in str(document.whole(saver.written.get("output_dtype"), "SaveImaged.output_dtype")):
        raise InputError(f"{fault}, and SaveImaged cuts their fractions off; it needs nearest_interp: true")
    document.notes.append(
        f"{fault}, so the bundle writes fractions, which the model rounds; between classes 0 and 2 that draws a rim "
        "of class 1. To avoid it, pack with a --set that makes Invertd's nearest_interp true"
    )
    return [_ROUNDING]
