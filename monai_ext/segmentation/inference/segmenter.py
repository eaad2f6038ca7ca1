"""From a scan to its labels, on the scan's own grid: blend the logits, softmax, interpolate, take the best class.

A config with a ``postprocessing`` section gets those steps in place of the last three.
"""

import copy
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import monai.inferers
import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms.utils import convert_applied_interp_mode

from monai_ext.cohort.grids import ScanGrid
from monai_ext.cohort.loading import ScanError
from monai_ext.errors import InputError
from monai_ext.inferers.slabs import Predict, Slab, Sweep
from monai_ext.inferers.windows import Box
from monai_ext.models.labels import label_set_of
from monai_ext.models.model import ScanModel
from monai_ext.segmentation.inference.air import without_air
from monai_ext.segmentation.inference.averaging import Averaged, Network
from monai_ext.segmentation.inference.components import keep_largest
from monai_ext.segmentation.inference.labelling import Labelling, values_of
from monai_ext.segmentation.inference.late_head import LateHead
from monai_ext.segmentation.inference.postprocessing import ONLY_NEAREST, postprocessed
from monai_ext.segmentation.inference.tiling import Tiling, slice_axis_of
from monai_ext.segmentation.inference.tta import passes_of
from monai_ext.segmentation.logits import averages_logits, logits_of, own_logits
from monai_ext.transforms.inverse_argmax import InversePlan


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


class Segmenter:
    """What a model's inferer does with one scan."""

    def __init__(self, model: ScanModel, ready: Ready, skip_air: bool = False) -> None:
        self._model, self._ready, self._labels = model, ready, label_set_of(model.config)
        self._has_steps = bool(model.config.postprocessing)
        if model.config.postprocessing in ONLY_NEAREST:
            image = ready.image
            history = convert_applied_interp_mode(image.applied_operations, "nearest")
            self._ready = ready._replace(inverse=InversePlan(history, tuple(image.shape[1:]), image.affine.numpy()))
            self._has_steps = False
        self._inferer: Any = model.inferer or monai.inferers.SimpleInferer()
        self._tiling = Tiling.of(self._inferer, ready.batch.shape[2:])
        self._skip_air = skip_air
        if skip_air and (self._has_steps or not self._tiling):
            raise InputError("--skip-air needs a model with a sliding window and no postprocessing of its own")

    @property
    def passes(self) -> int:
        """How many images one network gets, without test-time augmentation."""
        return self._tiling.passes if self._tiling else 1

    @property
    def takes_late_head(self) -> bool:
        return bool(self._tiling) and not self._has_steps

    @property
    def bytes(self) -> int:
        """The memory that the blended logits take, and each region's mask."""
        outputs, voxels, on_grid = (
            self._labels.outputs,
            self._ready.batch[0, 0].numel(),
            math.prod(self._ready.grid.shape),
        )
        if self._has_steps:  # A step holds its input and its result, on the larger grid at worst.
            return 12 * outputs * max(voxels, on_grid)
        logits = Sweep(self._tiling.windows, outputs).bytes if self._tiling else 4 * outputs * voxels
        return logits + len(self._labels.regions or ()) * on_grid

    def first_input(self) -> torch.Tensor:
        """The first batch that the network would get."""

        def stop(images: torch.Tensor) -> None:
            raise _Reached(images)

        try:
            self.labels(stop)
        except _Reached as reached:
            return reached.args[0]
        raise InputError("inferer: it never calls the network")

    def averaged(self, members: Sequence[Network], tta: int) -> Averaged:
        """A network for `labels`, which has the members' agreement afterwards."""
        axes = [axis for axis in range(3) if axis != slice_axis_of(self._inferer)]
        mirrored = [place for place, axis in enumerate(axes) if axis in (self._model.config.mirror_axes or ())]
        return Averaged(members, passes_of(tta, len(axes), mirrored), self._labels, averages_logits(self._model.config))

    @torch.no_grad()
    def labels(self, network: Network | LateHead) -> np.ndarray:
        """The label values on the scan's grid."""
        try:
            if isinstance(network, LateHead):
                values = self._after_blending(network)
            else:
                values = self._postprocessed(network) if self._has_steps else self._interpolated(network)
        except FloatingPointError:
            raise ScanError(f"{self._ready.name}: the network's output is not finite") from None
        return keep_largest(values, self._labels, self._model.config.largest_component or ())

    def _labelling(self) -> Labelling:
        shape, of_logits = self._ready.batch.shape[2:], averages_logits(self._model.config)
        return Labelling(shape, self._labels, self._ready.inverse, of_logits)

    def _after_blending(self, network: LateHead) -> np.ndarray:
        tiling, labelling = self._tiling, self._labelling()
        assert tiling is not None

        def features(windows: torch.Tensor, boxes: Sequence[Box]) -> np.ndarray:
            return tiling.as_windows(network.features(tiling.as_inputs(windows))).numpy()

        for slab in self._slabs(tiling, features, network.width):
            for logits, corner in network.blocks(slab):
                labelling.add(logits, corner)
        return labelling.values()

    def _interpolated(self, network: Network) -> np.ndarray:
        batch, labels = self._ready.batch, self._labels
        labelling = self._labelling()
        if self._tiling:
            self._sweep(self._tiling, network, labelling)
        else:
            output = self._inferer(batch, lambda images: logits_of(network(images), images, labels))
            labelling.add(logits_of(output, batch, labels)[0].numpy(), (0, 0, 0))
        return labelling.values()

    def _postprocessed(self, network: Network) -> np.ndarray:
        name, batch, _, image, grid = self._ready
        inferer = copy.copy(self._inferer)
        if self._tiling and self._model.hardware.device.type != "cuda":
            inferer.sw_batch_size = 1
        output = inferer(batch, lambda images: own_logits(network(images), images, self._labels))
        if not (logits := own_logits(output, batch, self._labels)[0]).isfinite().all():
            raise FloatingPointError
        return values_of(postprocessed(self._model, logits, image, grid, name), self._labels)

    def _sweep(self, tiling: Tiling, network: Network, labelling: Labelling) -> None:
        seen: set[tuple[int, ...]] = set()

        def counted(box: Box) -> torch.Tensor:
            """A window on the border of two strips runs twice, and counts once."""
            is_new = (corner := tuple(span.start for span in box)) not in seen
            seen.add(corner)
            return tiling.core(box)[None] & is_new

        def predict(windows: torch.Tensor, boxes: Sequence[Box]) -> np.ndarray:
            images = tiling.as_inputs(windows)
            if isinstance(network, Averaged):
                output = network(images, tiling.as_inputs(torch.stack([counted(box) for box in boxes])).numpy())
            else:
                output = network(images)
            return tiling.as_windows(logits_of(output, images, self._labels)).numpy()

        run = without_air(predict, self._ready.batch, tiling.windows, self._labels) if self._skip_air else predict
        for slab in self._slabs(tiling, run, self._labels.outputs):
            labelling.add(slab.sums, slab.corner, slab.weights)

    def _slabs(self, tiling: Tiling, predict: Predict, channels: int) -> Iterator[Slab]:
        padded = tiling.windows.padded(self._ready.batch, self._inferer.padding_mode, self._inferer.cval)
        at_once = tiling.batch_size if self._model.hardware.device.type == "cuda" else 1  # A CPU gains nothing.
        return Sweep(tiling.windows, channels).slabs(padded, tiling.weights(), predict, at_once)


class _Reached(Exception):
    pass
