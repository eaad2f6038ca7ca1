"""A sliding window over one 3D image that yields each slab of its sums once no later window overlaps that slab."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from monai_ext.inferers.windows import Box, Windows
from monai_ext.kernels.blending import add_weighted

MOST_BYTES = 2 * 2**30

Predict = Callable[[torch.Tensor, Sequence[Box]], Iterable[np.ndarray]]
"""From a batch of windows and their places in the padded image to their float32 scores."""


class Slab(NamedTuple):
    """The mean over the windows is ``sums / weights``. Both are overwritten once the next slab is asked for."""

    sums: np.ndarray
    weights: np.ndarray
    corner: tuple[int, ...]
    """Its first voxel, in the image before it was padded."""


class Sweep:
    """Moves the window along the axis that gives the smallest slabs. Slabs overlap by one voxel.

    If a slab's sums would take more than `MOST_BYTES`, the image is split along a second axis into strips, which are
    processed in turn. A window that crosses the border of two strips then runs twice.
    """

    def __init__(self, windows: Windows, classes: int) -> None:
        self._windows, self._classes = windows, classes
        lengths = [length / side for length, side in zip(windows.shape, windows.size, strict=True)]
        self._axis, across, _ = np.argsort(np.negative(lengths), kind="stable").tolist()
        whole = [slice(0, length) for length in windows.shape]
        whole[self._axis] = slice(0, min(windows.size[self._axis] + 1, windows.shape[self._axis]))
        needed, length = 4 * classes * math.prod(span.stop for span in whole), windows.shape[across]
        strips = min(math.ceil(needed / MOST_BYTES), max(length // windows.size[across], 1))
        cuts = np.linspace(0, length - 1, strips + 1).astype(int).tolist()
        self._strips = [(*whole[:across], slice(a, b + 1), *whole[across + 1 :]) for a, b in itertools.pairwise(cuts)]
        self.bytes = needed // strips

    def slabs(self, padded: torch.Tensor, weights: np.ndarray, predict: Predict, batch_size: int) -> Iterator[Slab]:
        """``padded`` is a batch of one image."""
        for strip in self._strips:
            yield from self._slabs_of_strip(strip, padded, weights, predict, batch_size)

    def _slabs_of_strip(
        self, strip: Box, padded: torch.Tensor, weights: np.ndarray, predict: Predict, batch_size: int
    ) -> Iterator[Slab]:
        windows, axis = self._windows, self._axis
        held = np.zeros((self._classes + 1, *(span.stop - span.start for span in strip)), np.float32)
        planes, corner = np.moveaxis(held, axis + 1, 1), [span.start for span in strip]
        for start, stop in itertools.pairwise([*windows.starts[axis], windows.shape[axis]]):
            layer = windows._replace(
                starts=[[start] if n == axis else starts for n, starts in enumerate(windows.starts)]
            )
            overlaps = [(box, both) for box in layer.boxes() if (both := _intersection(box, corner, held.shape[1:]))]
            for first in range(0, len(overlaps), batch_size):
                chosen = overlaps[first : first + batch_size]
                boxes = [box for box, _ in chosen]
                scores = predict(torch.cat([padded[(slice(None), slice(None), *box)] for box in boxes]), boxes)
                for values, (_, (here, there)) in zip(scores, chosen, strict=True):
                    add_weighted(held[:-1][here], values[there], weights[there[1:]], torch.get_num_threads())
                    held[-1][here[1:]] += weights[there[1:]]
                del scores, values  # Or the network would need room for two outputs.
            done = np.moveaxis(planes[:, : stop - corner[axis]], 1, axis + 1)
            yield Slab(done[:-1], done[-1], tuple(at - a for at, (a, _) in zip(corner, windows.margins, strict=True)))
            if stop < windows.shape[axis]:
                _advance(planes, stop - 1 - corner[axis])
                corner[axis] = stop - 1


def _intersection(box: Box, corner: list[int], shape: tuple[int, ...]) -> tuple[Box, Box] | None:
    """The overlap of a window and a block, as an index into the block and one into the window, with all channels."""
    here, there = [slice(None)], [slice(None)]
    for span, at, length in zip(box, corner, shape, strict=True):
        start, stop = max(span.start, at), min(span.stop, at + length)
        if start >= stop:
            return None
        here.append(slice(start - at, stop - at))
        there.append(slice(start - span.start, stop - span.start))
    return tuple(here), tuple(there)


def _advance(planes: np.ndarray, count: int) -> None:
    """Shift the planes down by ``count``. One channel at a time keeps NumPy's copy of the overlap small."""
    for channel in planes:
        channel[: len(channel) - count] = channel[count:]
        channel[len(channel) - count :] = 0
