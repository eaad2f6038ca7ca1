"""A sliding window over one 3D image that hands over each slab of its sums as soon as no more windows reach it."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch

from monai_ext.inferers.windows import Box, Windows
from monai_ext.kernels.blending import add_weighted

MOST_BYTES = 2 * 2**30


class Slab(NamedTuple):
    """The mean over the windows is ``sums / weights``. Both are overwritten once the next slab is asked for."""

    sums: np.ndarray
    weights: np.ndarray
    corner: tuple[int, ...]
    """Its first voxel, in the image before it was padded."""


class Sweep:
    """Runs along the axis that keeps the least in memory. Slabs overlap by one voxel.

    If a slab's sums would take more than `MOST_BYTES`, the image is swept in strips, and the windows on their borders
    run twice.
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

    def slabs(
        self, padded: torch.Tensor, weights: np.ndarray, predict: Callable[[torch.Tensor], np.ndarray], batch_size: int
    ) -> Iterator[Slab]:
        """``padded`` is a batch of one image, and ``predict`` gives a batch of windows' float32 scores."""
        for strip in self._strips:
            yield from self._swept(strip, padded, weights, predict, batch_size)

    def _swept(
        self, strip: Box, padded: torch.Tensor, weights: np.ndarray, predict: Callable, batch_size: int
    ) -> Iterator[Slab]:
        windows, axis = self._windows, self._axis
        held = np.zeros((self._classes + 1, *(span.stop - span.start for span in strip)), np.float32)
        planes, corner = np.moveaxis(held, axis + 1, 1), [span.start for span in strip]
        for start, stop in itertools.pairwise([*windows.starts[axis], windows.shape[axis]]):
            layer = windows._replace(
                starts=[[start] if n == axis else starts for n, starts in enumerate(windows.starts)]
            )
            meetings = [(box, met) for box in layer.boxes() if (met := _meeting(box, corner, held.shape[1:]))]
            for first in range(0, len(meetings), batch_size):
                chosen = meetings[first : first + batch_size]
                scores = predict(torch.cat([padded[(slice(None), slice(None), *box)] for box, _ in chosen]))
                for values, (_, (here, there)) in zip(scores, chosen, strict=True):
                    add_weighted(held[:-1][here], values[there], weights[there[1:]], torch.get_num_threads())
                    held[-1][here[1:]] += weights[there[1:]]
                del scores, values  # Or the network would need room for two outputs.
            done = np.moveaxis(planes[:, : stop - corner[axis]], 1, axis + 1)
            yield Slab(done[:-1], done[-1], tuple(at - a for at, (a, _) in zip(corner, windows.margins, strict=True)))
            if stop < windows.shape[axis]:
                _advance(planes, stop - 1 - corner[axis])
                corner[axis] = stop - 1


def _meeting(box: Box, corner: list[int], shape: tuple[int, ...]) -> tuple[Box, Box] | None:
    """What a window and a block share, as an index into all channels of the block and one into the window's."""
    here, there = [slice(None)], [slice(None)]
    for span, at, length in zip(box, corner, shape, strict=True):
        start, stop = max(span.start, at), min(span.stop, at + length)
        if start >= stop:
            return None
        here.append(slice(start - at, stop - at))
        there.append(slice(start - span.start, stop - span.start))
    return tuple(here), tuple(there)


def _advance(planes: np.ndarray, count: int) -> None:
    """A channel at a time, because NumPy copies what overlaps."""
    for channel in planes:
        channel[: len(channel) - count] = channel[count:]
        channel[len(channel) - count :] = 0
