"""From one scan to its probabilities, in any number of threads at once."""

import copy
import threading
import warnings
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from monai.data import MetaTensor

from monai_ext.classification.conversion import Conversion
from monai_ext.classification.defaults import default_augmentation
from monai_ext.classification.familiarity import Traits
from monai_ext.classification.gradcam import grad_cam
from monai_ext.classification.loading import ScanError
from monai_ext.classification.model import ScanModel
from monai_ext.classification.pipeline import Pipeline
from monai_ext.errors import InputError
from monai_ext.handlers.prediction_table import probabilities_of

_CUDA_TURN = threading.Semaphore()  # cuDNN's settings belong to the whole process.


class Result(NamedTuple):
    """What became of one scan: probabilities, or else an error."""

    probabilities: tuple[float, ...] = ()
    spread: tuple[float, ...] = ()
    doubts: tuple[str, ...] = ()
    error: str = ""


@dataclass
class _Kit:
    """What one thread works with. Transforms and networks may keep state during a call, so no two threads share any."""

    model: ScanModel
    augmentations: dict[str, Pipeline]
    request: Any = None


class Scorer:
    """Lends each calling thread a copy of the model that shares its weights. ``threads`` run the network at a time."""

    def __init__(self, model: ScanModel, threads: int) -> None:
        self.model = model
        self.conversion: Conversion | None = None
        self.backends_used: set[str] = set()
        self._idle: deque[_Kit] = deque()
        self._turn = _CUDA_TURN if model.hardware.device.type == "cuda" else threading.Semaphore(threads)
        self._building = threading.Lock()
        model.network.requires_grad_(False)

    def check_tta(self, tta: int) -> None:
        if tta > 1 and not self.model.config.augmentation:
            warnings.warn(
                "the model's config has no augmentation, so tta uses small changes of pose; a network that was not "
                "trained with them may do worse, which evaluate will show",
                stacklevel=4,
            )

    def prepare(self, scan: MetaTensor, name: str) -> MetaTensor:
        with self._kit() as kit:
            return kit.model.preprocessing.ready(scan, name)

    def score(self, scan: MetaTensor, name: str, tta: int) -> tuple[Result, MetaTensor]:
        """Return the result and the preprocessed image, or raise `ScanError`. The scan's voxels may be changed."""
        doubts = self.model.familiar.doubts(Traits.of(scan)) if self.model.familiar else []
        if self.model.preprocessing.fills_nan and (bad := np.count_nonzero(~np.isfinite(scan.numpy()))):
            doubts.append(f"{bad:,} voxel(s) are NaN or infinite, and preprocessing replaces them")
        with self._kit() as kit, torch.no_grad():
            image = kit.model.preprocessing.ready(scan, name)
            draws = torch.stack([self._probabilities(kit, view, name) for view in self._views(kit, image, name, tta)])
        spread = tuple(draws.std(0, correction=0).tolist()) if tta > 1 else ()
        return Result(tuple(draws.mean(0).tolist()), spread, tuple(doubts)), image

    def heat(self, image: MetaTensor, name: str, number: int) -> np.ndarray:
        """Return the Grad-CAM map of a class on the grid of the preprocessed image."""
        with self._kit() as kit, self._turn, self.model.hardware.repeatable():
            return grad_cam(kit.model, image.as_tensor(), name, number)

    def _views(self, kit: _Kit, image: MetaTensor, name: str, count: int) -> Iterator[MetaTensor]:
        """Every scan gets the same draws, so its result depends on neither its place in the job nor its process."""
        yield image.clone() if count > 1 else image  # A network may write into its input.
        for seed in range(1, count):
            steps = self.model.config.augmentation or default_augmentation(image.shape[1:], image.affine.numpy())
            if (key := repr(steps)) not in kit.augmentations:
                with self._building:
                    kit.augmentations = {key: Pipeline("augmentation", steps, trust=self.model.trusted)}
            kit.augmentations[key].seed(seed)
            yield from kit.augmentations[key](image.clone(), name)

    def _probabilities(self, kit: _Kit, image: MetaTensor, name: str) -> torch.Tensor:
        images, run = image.as_tensor().float().contiguous()[None], None
        if self.conversion and images.shape == self.conversion.shape:
            run = kit.request = kit.request or self.conversion.request()
        with self._turn, self.model.hardware.repeatable():
            logits = kit.model.logits(images, name, run)[0].cpu()
        self.backends_used.add("openvino" if run else "torch")
        if not logits.isfinite().all():
            raise ScanError(f"{name}: the network's output is not finite")
        return probabilities_of(logits)

    @contextmanager
    def _kit(self) -> Iterator[_Kit]:
        try:
            kit = self._idle.pop()
        except IndexError:
            shared = {id(tensor): tensor for tensor in self.model.network.state_dict(keep_vars=True).values()}
            kit = _Kit(copy.deepcopy(self.model, shared), {})
        try:
            yield kit
        finally:
            self._idle.append(kit)


def checked_tta(tta: int) -> int:
    if isinstance(tta, bool) or not isinstance(tta, int | np.integer) or tta < 1:
        raise InputError(f"tta must be a whole number of at least 1, not {tta!r}")
    return int(tta)
