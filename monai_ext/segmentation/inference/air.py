"""Skipping the windows of a preprocessed scan that hold only air."""

from collections.abc import Sequence

import numpy as np
import torch

from monai_ext.cohort.label_set import LabelSet
from monai_ext.inferers.slabs import Predict
from monai_ext.inferers.windows import Box, Windows

_BRIGHT = 99  # A percentile, since a PET's hottest voxels are a hundred times its body's.
_AIR = 0.05  # Of the range up to there.
_EVERY = 3
_SURE = 10.0


def without_air(predict: Predict, batch: torch.Tensor, windows: Windows, labels: LabelSet) -> Predict:
    """Air is what lies near the lowest value of every channel. A CT's window may have clipped fat to that too.

    Its windows get the logits of a network that is sure of the background, which outweigh their neighbours' edges.
    """
    voxels = batch[0].numpy()
    low = voxels.min((1, 2, 3), keepdims=True)
    high = np.percentile(voxels[:, ::_EVERY, ::_EVERY, ::_EVERY], _BRIGHT, (1, 2, 3), keepdims=True)
    is_body = np.pad((voxels > low + _AIR * (high - low)).any(0), windows.margins)
    logits = np.array([-_SURE if number or labels.regions else 0 for number in range(labels.outputs)], np.float32)
    background = np.broadcast_to(logits[:, None, None, None], (len(logits), *windows.size))

    def skipping(images: torch.Tensor, boxes: Sequence[Box]) -> list[np.ndarray]:
        wanted = [number for number, box in enumerate(boxes) if is_body[box].any()]
        outputs = iter(predict(images[wanted], [boxes[number] for number in wanted]) if wanted else ())
        return [next(outputs) if number in wanted else background for number in range(len(boxes))]

    return skipping
