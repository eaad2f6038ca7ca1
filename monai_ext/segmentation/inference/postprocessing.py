"""The ``postprocessing`` section of a config: dict transforms from a scan's logits to its mask."""

import threading
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import NormalizeIntensityd, RandomizableTrait
from monai.utils import TraceKeys

from monai_ext import registry
from monai_ext.cohort.grids import ScanGrid
from monai_ext.cohort.loading import ScanError
from monai_ext.errors import InputError
from monai_ext.kernels.argmax import label_type
from monai_ext.models.model import ScanModel
from monai_ext.models.steps import (
    ARGMAX,
    NEAREST,
    SOFTMAX,
    build_quietly,
    check_dict_transforms,
    choosers_in,
    failure_in,
    leaves_of,
)

ONLY_NEAREST = ([ARGMAX, NEAREST], [SOFTMAX, ARGMAX, NEAREST], [SOFTMAX, NEAREST, ARGMAX])
"""These take each voxel's best class from its nearest neighbour, which needs only a slab of logits at a time."""

_BUILDING = threading.Lock()  # Warning filters belong to the whole process.


def built_postprocessing(model: ScanModel) -> Any:
    """Its one ``Invertd`` names no transform, and undoes the steps of the model's preprocessing that move voxels."""
    steps, compose = model.config.postprocessing or [], registry.get("Compose")
    places = [place for place, step in enumerate(steps) if step["_target_"] == "Invertd"]
    if len(places) != 1 or steps[places[0]].keys() - {"_target_", "keys", "nearest_interp"}:
        raise InputError("postprocessing needs one Invertd, with no other arguments than keys and nearest_interp")
    (place,) = places
    if not isinstance(nearest := steps[place].get("nearest_interp", True), bool):
        raise InputError(f"nearest_interp in postprocessing should be true or false, not {nearest!r}")
    with _BUILDING:
        parts = [model.config.preprocessing, steps[:place], steps[place + 1 :]]
        undone, before, after = build_quietly(parts, trust=model.trusted)
    leaves = list(leaves_of(before + after))
    check_dict_transforms("postprocessing", leaves)
    if random := [*choosers_in(before + after), *(step for step in leaves if isinstance(step, RandomizableTrait))]:
        raise InputError(f"{type(random[0]).__name__} in postprocessing is random, so predictions would not repeat")
    # MONAI 1.6 can undo a normalisation too, which would turn class numbers into intensities.
    undone = [step for step in leaves_of(undone) if not isinstance(step, NormalizeIntensityd)]
    return compose([*before, registry.get("Invertd")("pred", compose(undone), "image", nearest_interp=nearest), *after])


def postprocessed(model: ScanModel, logits: torch.Tensor, image: MetaTensor, grid: ScanGrid, name: str) -> np.ndarray:
    """The labels on the scan's grid, from logits on that of the preprocessed image."""
    steps, classes = built_postprocessing(model), len(model.classes)
    history = [record for record in image.applied_operations if record[TraceKeys.CLASS_NAME] != "NormalizeIntensity"]
    history = [record | {TraceKeys.ID: TraceKeys.NONE} for record in history]  # Copies of the steps undo them.
    image = MetaTensor(image.as_tensor(), affine=image.affine, applied_operations=history)
    try:
        mask = steps({"image": image, "pred": MetaTensor(logits, affine=image.affine)})["pred"]
    except Exception as error:
        raise ScanError(f"{name}: {failure_in('postprocessing', error)}") from error
    if not isinstance(mask, MetaTensor) or not grid.is_like(tuple(mask.shape[1:]), mask.affine.numpy()):
        raise InputError("postprocessing does not end on the scan's grid; only its Invertd may move voxels")
    values = mask.numpy()
    if model.config.labels and model.config.labels.regions:
        return _written_in_order(values, classes)
    if len(values) != 1:
        raise InputError(f"postprocessing leaves {len(values)} channels, and a mask has one; end it with an argmax")
    if values.min() < 0 or values.max() >= classes or (values != np.rint(values)).any():
        raise InputError(f"postprocessing gives values that are not the class numbers 0 to {classes - 1}")
    return values[0].astype(label_type(classes))


def _written_in_order(masks: np.ndarray, classes: int) -> np.ndarray:
    if len(masks) != classes - 1 or not all(np.isin(mask, (0, 1)).all() for mask in masks):
        raise InputError("with regions, postprocessing must leave a mask of 0 and 1 for each; end it with a threshold")
    numbers = np.zeros(masks.shape[1:], label_type(classes))
    for number, mask in enumerate(masks, start=1):
        numbers[mask != 0] = number
    return numbers
