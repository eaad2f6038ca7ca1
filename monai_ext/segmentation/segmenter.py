"""From a scan to its labels, on the scan's own grid: blend the logits, softmax, interpolate, take the best class.

A config with a ``postprocessing`` section gets those steps in place of the last three.
"""

import copy
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import monai.inferers
import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms.utils import convert_applied_interp_mode

from monai_ext import inferers
from monai_ext.cohort.loading import ScanError
from monai_ext.errors import InputError
from monai_ext.inferers.slabs import Sweep
from monai_ext.inferers.stitching import parts_of
from monai_ext.inferers.windows import Windows
from monai_ext.kernels.copying import copied
from monai_ext.models.model import ScanModel
from monai_ext.segmentation.grids import ScanGrid
from monai_ext.segmentation.postprocessing import ONLY_NEAREST, postprocessed
from monai_ext.transforms.inverse_argmax import InversePlan, Labeller

Network = Callable[[torch.Tensor], Any]

_SLIDING_WINDOW_INFERERS = [
    getattr(package, name)
    for package in (inferers, monai.inferers)
    for name in ("SlidingWindowInferer", "SlidingWindowInfererAdapt")
]


class Ready(NamedTuple):
    """A preprocessed scan, as a batch of one."""

    name: str
    batch: torch.Tensor
    inverse: InversePlan
    image: MetaTensor
    grid: ScanGrid


def ready_of(image: MetaTensor, grid: ScanGrid, name: str) -> Ready:
    if image.ndim == 4 and image.meta["tracked"]:
        inverse = InversePlan(image.applied_operations, tuple(image.shape[1:]), image.affine.numpy())
        if grid.is_like(inverse.shape, inverse.affine):
            return Ready(name, image.as_tensor()[None], inverse, image, grid)
    raise InputError(
        "preprocessing cannot be undone, so no mask could be placed; it must keep a 3D image and its metadata, and "
        "move it only by transforms from the catalogue"
    )


def logits_of(output: Any, images: torch.Tensor, classes: int) -> torch.Tensor:
    """One channel is the second of two classes."""
    logits = own_logits(output, images, classes)
    return torch.cat([torch.zeros_like(logits), logits], 1) if logits.shape[1] == 1 else logits


def own_logits(output: Any, images: torch.Tensor, classes: int) -> torch.Tensor:
    """Of several outputs, the first counts."""
    logits = parts_of(output)[0] if isinstance(output, list | tuple) else output
    if not isinstance(logits, torch.Tensor) or logits.shape[2:] != images.shape[2:]:
        gives = f"shape {tuple(logits.shape)}" if isinstance(logits, torch.Tensor) else f"a {type(logits).__name__}"
        raise InputError(f"the network does not segment: for images of shape {tuple(images.shape)} it gives {gives}")
    if max(logits.shape[1], 2) != classes:
        raise InputError(
            f"the network has {logits.shape[1]} output channel(s), but classes lists {classes}, the background included"
        )
    logits = logits.as_subclass(torch.Tensor).detach().cpu().float()
    if not logits.is_contiguous() and len(logits) == 1:  # Channels last. Our kernel reorders it faster than torch.
        logits = torch.from_numpy(copied(logits[0].numpy(), threads=torch.get_num_threads()))[None]
    return logits


class Segmenter:
    """What a model's inferer does with one scan."""

    def __init__(self, model: ScanModel, ready: Ready) -> None:
        self._model, self._ready, self._classes = model, ready, len(model.classes)
        self._has_steps = bool(model.config.postprocessing)
        if model.config.postprocessing in ONLY_NEAREST:
            image = ready.image
            history = convert_applied_interp_mode(image.applied_operations, "nearest")
            self._ready = ready._replace(inverse=InversePlan(history, tuple(image.shape[1:]), image.affine.numpy()))
            self._has_steps = False
        inferer: Any = model.inferer or monai.inferers.SimpleInferer()
        self._inferer = inferer
        self._windows = None
        if type(inferer) in _SLIDING_WINDOW_INFERERS and not inferer.with_coord:
            try:
                self._windows = Windows.over(ready.batch.shape[2:], inferer.roi_size, inferer.overlap)
            except ValueError as error:
                raise InputError(f"inferer: roi_size and overlap do not suit a 3D image: {error}") from error

    @property
    def passes(self) -> int:
        return self._windows.total if self._windows else 1

    @property
    def bytes(self) -> int:
        """The memory that the blended logits take."""
        if self._has_steps:  # A step holds its input and its result, on the larger grid at worst.
            return 12 * self._classes * max(map(math.prod, (self._ready.batch.shape[2:], self._ready.grid.shape)))
        if self._windows:
            return Sweep(self._windows, self._classes).bytes
        return 4 * self._classes * math.prod(self._ready.batch.shape[2:])

    def first_input(self) -> torch.Tensor:
        """The first batch that the network would get."""

        def stop(images: torch.Tensor) -> None:
            raise _Reached(images)

        try:
            self.labels(stop)
        except _Reached as reached:
            return reached.args[0]
        raise InputError("inferer: it never calls the network")

    @torch.no_grad()
    def labels(self, network: Network) -> np.ndarray:
        if self._has_steps:
            return self._postprocessed(network)
        name, batch, inverse, *_ = self._ready
        labeller = Labeller(tuple(batch.shape[2:]), self._classes, inverse.steps)

        def predict(images: torch.Tensor) -> torch.Tensor:
            return logits_of(network(images), images, self._classes)

        try:
            if self._windows:
                self._sweep(self._windows, predict, labeller)
            else:
                logits = logits_of(self._inferer(batch, predict), batch, self._classes)
                labeller.add(logits[0].numpy(), (0, 0, 0), _softmax)
            return labeller.labels()
        except FloatingPointError:
            raise ScanError(f"{name}: the network's output is not finite") from None

    def _postprocessed(self, network: Network) -> np.ndarray:
        name, batch, _, image, grid = self._ready
        inferer = copy.copy(self._inferer)
        if self._windows and self._model.hardware.device.type != "cuda":
            inferer.sw_batch_size = 1
        output = inferer(batch, lambda images: own_logits(network(images), images, self._classes))
        if not (logits := own_logits(output, batch, self._classes)[0]).isfinite().all():
            raise ScanError(f"{name}: the network's output is not finite")
        return postprocessed(self._model, logits, image, grid, name)

    def _sweep(self, windows: Windows, predict: Network, labeller: Labeller) -> None:
        inferer = self._inferer
        padded = windows.padded(self._ready.batch, inferer.padding_mode, inferer.cval)
        weights = windows.weights(inferer.mode, inferer.sigma_scale)
        at_once = inferer.sw_batch_size if self._model.hardware.device.type == "cuda" else 1  # A CPU gains nothing.
        for slab in Sweep(windows, self._classes).slabs(padded, weights, lambda x: predict(x).numpy(), at_once):
            labeller.add(slab.sums, slab.corner, functools.partial(_softmax, weights=slab.weights))


class _Reached(Exception):
    pass


def _softmax(table: np.ndarray, where: tuple[np.ndarray, ...], weights: np.ndarray | None = None) -> np.ndarray:
    if weights is not None:
        table /= weights[where][:, None]
    return torch.from_numpy(table).softmax(1).numpy()
