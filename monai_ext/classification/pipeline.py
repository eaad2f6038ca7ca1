"""From a sample to the tensor that the network sees, in the same way for training and prediction."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import (
    Compose,
    GridDistortiond,
    GridPatchd,
    GridSplitd,
    LoadImaged,
    MapTransform,
    Orientationd,
    RandomizableTrait,
    SignalFillEmptyd,
    Transform,
    Transposed,
)

from monai_ext import registry
from monai_ext.classification.in_place import scaling_in_place
from monai_ext.classification.samples import Sample
from monai_ext.errors import InputError
from monai_ext.io.scans import as_scan, read_scan

_UNTRACKED = (Transposed, GridDistortiond, GridPatchd, GridSplitd)


class ScanError(InputError):
    """One scan cannot be used. The message starts with its name."""

    def cause(self, name: str) -> str:
        return str(self).removeprefix(f"{name}: ")


class Pipeline:
    """The ``preprocessing`` or ``augmentation`` section of a config, built and checked."""

    def __init__(self, section: str, steps: Sequence[Mapping[str, Any]], *, trust: bool) -> None:
        built = build_quietly(steps, trust=trust)
        leaves = list(_leaves(built))
        _check_steps(section, leaves)
        self._section = section
        self._compose = registry.get("Compose")(scaling_in_place(built) if section == "preprocessing" else built)
        self.fills_nan = any(isinstance(step, SignalFillEmptyd) for step in leaves)
        self.orients = any(isinstance(step, Orientationd) for step in leaves)
        self.untracked = next((type(step).__name__ for step in leaves if isinstance(step, _UNTRACKED)), None)
        """The name of a step that moves voxels and leaves the affine as it was, if there is one."""

    def seed(self, seed: int) -> None:
        self._compose.set_random_state(seed)

    def __call__(self, image: MetaTensor, name: str) -> list[MetaTensor]:
        """Return the transformed image, or several if a step draws several crops."""
        try:
            result = self._compose({"image": image})
            images = [item["image"] for item in (result if isinstance(result, list) else [result])]
            return [image if isinstance(image, MetaTensor) else MetaTensor(image) for image in images]
        except Exception as error:
            step = re.search(r"applying transform <?(?:[\w<>]+\.)*(\w+)", str(_innermost_step(error)))
            where = f"{step[1]} in {self._section}" if step else self._section
            raise ScanError(f"{name}: {where} failed: {one_line(root_cause(error))}") from error

    def prepare(self, sample: Sample) -> MetaTensor:
        return self.ready(load_sample(sample, allow_nan=self.fills_nan), sample.name)

    def ready(self, scan: MetaTensor, name: str) -> MetaTensor:
        """Transform a scan to one finite float32 image, whose ``tracked`` says whether its affine came through.

        The scan's own voxels may be overwritten.
        """
        image, *others = self(scan, name)
        if others:
            raise InputError("preprocessing turns a scan into several images; it must give one")
        # A copy, because a crop may be a view that keeps the whole scan in memory.
        voxels = image.as_tensor().to(torch.float32, memory_format=torch.contiguous_format, copy=True)
        if not voxels.numel() or not voxels.isfinite().all():
            raise ScanError(f"{name}: preprocessing leaves it empty or not finite; is the scan blank?")
        meta = {"filename_or_obj": name, "tracked": "original_affine" in image.meta}
        return MetaTensor(voxels, affine=image.affine, meta=meta)


def build_quietly(config: Any, *, trust: bool) -> Any:
    """MONAI announces a changed default whenever it is used, as that of every plain Orientationd is."""
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return registry.build(config, trust=trust)


def load_sample(sample: Sample, *, allow_nan: bool = False) -> MetaTensor:
    if isinstance(sample.source, np.ndarray):
        scan = as_scan(sample.source[None].astype(np.float32, order="C"), np.eye(4), sample.name)
    else:
        try:
            scan = read_scan(sample.source)
        except InputError as error:
            raise ScanError(str(error)) from error
        except MemoryError as error:
            raise ScanError(f"{sample.name}: there is not enough memory to read it") from error
        except Exception as error:  # One odd file must not stop a job at the same place each time it resumes.
            raise ScanError(f"{sample.name}: reading it raised {type(error).__name__}: {one_line(error)}") from error
    if not allow_nan:
        check_finite(scan, sample.name)
    return scan


def check_finite(scan: MetaTensor, name: str) -> None:
    if bad := scan.numel() - np.count_nonzero(np.isfinite(scan.numpy())):
        raise ScanError(f"{name}: {bad:,} voxel(s) are NaN or infinite; SignalFillEmptyd can replace them")


def stacked(images: Sequence[MetaTensor]) -> MetaTensor:
    """Batch images with their affines and names only; collating each one's history would cost more than the step."""
    meta = {
        "affine": torch.stack([image.affine for image in images]),
        "filename_or_obj": [image.meta.get("filename_or_obj", "") for image in images],
    }
    batch = MetaTensor(torch.stack([image.as_tensor() for image in images]).float(), meta=meta)
    batch.applied_operations = [[] for _ in images]
    batch.is_batch = True
    return batch


def root_cause(error: BaseException) -> BaseException:
    return error if error.__cause__ is None else root_cause(error.__cause__)


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split())[:400] or type(error).__name__


def _innermost_step(error: BaseException) -> BaseException:
    """MONAI wraps an error once for each Compose that it passes through."""
    cause = error.__cause__
    return _innermost_step(cause) if cause and str(cause).startswith("applying transform") else error


def _leaves(steps: Sequence[Any]) -> Iterator[Any]:
    for step in steps:
        if isinstance(step, Compose):
            yield from _leaves(step.transforms)
        else:
            yield step


def _check_steps(section: str, steps: Sequence[Any]) -> None:
    for step in steps:
        name = type(step).__name__
        if isinstance(step, LoadImaged):
            raise InputError(f"remove {name} from {section}: each scan arrives loaded and channel first")
        if not callable(step):
            raise InputError(f"{name} in {section} is not a transform")
        if isinstance(step, Transform) and f"{name}d" in registry.names("transform", include_monai=True):
            raise InputError(f"{name} in {section} takes an array; use {name}d with keys: image")
        if section == "preprocessing" and isinstance(step, RandomizableTrait):
            raise InputError(f"{name} is random, so predictions would not repeat; move it to augmentation")
    for step in steps:
        if not isinstance(step, MapTransform) or hasattr(step, "names") or hasattr(step, "name"):
            break  # From here on there may be other keys.
        if "image" not in step.keys or (set(step.keys) != {"image"} and not step.allow_missing_keys):
            keys = ", ".join(map(str, step.keys))
            raise InputError(f"{type(step).__name__} in {section} has keys: {keys}, but the only key is image")
