"""From a sample to the tensor that the network sees, in the same way for training and prediction."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from monai.data import MetaTensor
from monai.transforms import (
    GridDistortiond,
    GridPatchd,
    GridSplitd,
    MapTransform,
    Orientationd,
    RandomizableTrait,
    SignalFillEmptyd,
    Transposed,
)

from monai_ext import registry
from monai_ext._monai.versions import with_steady_defaults
from monai_ext.cohort.loading import ScanError, load_sample
from monai_ext.cohort.samples import Sample
from monai_ext.errors import InputError
from monai_ext.io.images.nifti import FORM_CODES
from monai_ext.models.steps import (
    build_quietly,
    check_dict_transforms,
    choosers_in,
    failure_in,
    keep_monais_defaults,
    leaves_of,
)
from monai_ext.transforms.deferred.deferring import call_unfinished
from monai_ext.transforms.deferred.volume import Volume, finished

_UNTRACKED = (Transposed, GridDistortiond, GridPatchd, GridSplitd)


class Pipeline:
    """The ``preprocessing`` or ``augmentation`` section of a config, built and checked."""

    def __init__(self, section: str, steps: Sequence[Mapping[str, Any]], *, trust: bool, stored: bool = False) -> None:
        built = build_quietly(with_steady_defaults(steps), trust=trust)
        leaves = list(leaves_of(built))
        check_dict_transforms(section, leaves)
        keep_monais_defaults(leaves)
        if section == "preprocessing" and (
            drawer := next((s for s in leaves if isinstance(s, RandomizableTrait)), None)
        ):
            raise InputError(_is_random(drawer))
        _check_keys(section, leaves)
        if section == "preprocessing" and (chooser := next(choosers_in(built), None)):
            if not stored:
                raise InputError(_is_random(chooser))
            warnings.warn(_is_random(chooser), stacklevel=2)  # A model folder that has one must still open.
        self._section = section
        self._compose = registry.get("Compose")(built)
        self.fills_nan = any(isinstance(step, SignalFillEmptyd) for step in leaves)
        self.orients = any(isinstance(step, Orientationd) for step in leaves)
        self.untracked = next((type(step).__name__ for step in leaves if isinstance(step, _UNTRACKED)), None)
        """The name of a step that moves voxels and leaves the affine as it was, if there is one."""

    def seed(self, seed: int) -> None:
        self._compose.set_random_state(seed)

    def __call__(self, image: MetaTensor, name: str) -> list[MetaTensor]:
        """Return the transformed image, or several if a step draws several crops."""
        images = finished(self.unfinished(image, name))
        return [image if isinstance(image, MetaTensor) else MetaTensor(image) for image in images]

    def unfinished(self, image: MetaTensor | Volume, name: str) -> list[Any]:
        """The same for a loader, whose collation writes the voxels straight into the batch."""
        try:
            result = call_unfinished(self._compose, {"image": image})
            return [item["image"] for item in (result if isinstance(result, list) else [result])]
        except Exception as error:
            raise ScanError(f"{name}: {failure_in(self._section, error)}") from error

    def read(self, sample: Sample) -> MetaTensor:
        """Load a scan. It may hold NaN only if a step replaces that."""
        return load_sample(sample, allow_nan=self.fills_nan)

    def ready(self, scan: MetaTensor, name: str, keep_history: bool = False) -> MetaTensor:
        """Transform a scan to one finite float32 image, whose ``tracked`` says whether its affine came through."""
        image, *others = self(scan, name)
        if others:
            raise InputError("preprocessing turns a scan into several images; it must give one")
        # A copy, because a crop may be a view that keeps the whole scan in memory.
        voxels = image.as_tensor().to(torch.float32, memory_format=torch.contiguous_format, copy=True)
        if not voxels.numel() or not voxels.isfinite().all():
            raise ScanError(f"{name}: preprocessing leaves it empty or not finite; is the scan blank?")
        meta = {"filename_or_obj": name, "tracked": "original_affine" in image.meta}
        meta |= {
            code: scan.meta[code] for code in FORM_CODES if code in scan.meta
        }  # Pictures name sides only if they are set.
        history = image.applied_operations if keep_history else None
        return MetaTensor(voxels, affine=image.affine, meta=meta, applied_operations=history)


def _is_random(step: Any) -> str:
    return f"{type(step).__name__} is random, so predictions would not repeat; move it to augmentation"


def _check_keys(section: str, steps: Sequence[Any]) -> None:
    for step in steps:
        if not isinstance(step, MapTransform) or hasattr(step, "names") or hasattr(step, "name"):
            break  # From here on there may be other keys.
        if "image" not in step.keys or (set(step.keys) != {"image"} and not step.allow_missing_keys):
            keys = ", ".join(map(str, step.keys))
            raise InputError(f"{type(step).__name__} in {section} has keys: {keys}, but the only key is image")
