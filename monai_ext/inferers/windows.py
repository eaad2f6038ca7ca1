"""The positions of a sliding window, and the blending weight of each of its voxels."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from monai.data.utils import compute_importance_map
from monai.utils import ensure_tuple_rep, fall_back_tuple

Box = tuple[slice, ...]

_NUMPY_MODES = {"reflect": "reflect", "circular": "wrap"}


class Windows(NamedTuple):
    """An image that is smaller than the window is padded by ``margins``, and ``starts`` count from the padding."""

    size: tuple[int, ...]
    starts: list[list[int]]
    margins: list[tuple[int, int]]

    @classmethod
    def over(cls, shape: Sequence[int], roi_size: Any, overlap: Any) -> "Windows":
        size, starts = tuple(map(int, fall_back_tuple(roi_size, tuple(shape)))), []
        for length, side, share in zip(shape, size, ensure_tuple_rep(overlap, len(shape)), strict=True):
            if not 0 <= share < 1:
                raise ValueError(f"overlap must be at least 0 and below 1, not {overlap}")
            last = max(length - side, 0)
            starts.append([*range(0, last, max(int(side * (1 - share)), 1)), last])
        lacks = [max(side - length, 0) for length, side in zip(shape, size, strict=True)]
        return cls(size, starts, [(lack // 2, lack - lack // 2) for lack in lacks])

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the padded image."""
        return tuple(starts[-1] + side for starts, side in zip(self.starts, self.size, strict=True))

    @property
    def total(self) -> int:
        return math.prod(map(len, self.starts))

    def boxes(self) -> Iterator[Box]:
        for corner in itertools.product(*self.starts):
            yield tuple(slice(start, start + side) for start, side in zip(corner, self.size, strict=True))

    def weights(self, mode: Any, sigma_scale: Any) -> np.ndarray:
        return compute_importance_map(self.size, mode, sigma_scale).numpy()

    def outgrows(self, mode: Any) -> bool:
        """Whether reflected or circular padding is at least as wide as the image, which torch cannot always do."""
        inner = [length - sum(margins) for length, margins in zip(self.shape, self.margins, strict=True)]
        return mode in _NUMPY_MODES and any(max(m) >= n for m, n in zip(self.margins, inner, strict=True))

    def padded(self, batch: torch.Tensor, mode: Any, value: float) -> torch.Tensor:
        if self.outgrows(mode):
            for dim, margins in enumerate(self.margins, start=2):
                picks = np.pad(np.arange(batch.shape[dim]), margins, _NUMPY_MODES[mode])  # type: ignore[call-overload]
                batch = batch.index_select(dim, torch.from_numpy(picks).to(batch.device))
        elif any(widths := [width for pair in reversed(self.margins) for width in pair]):
            batch = torch.nn.functional.pad(batch, widths, mode, value)
        return batch

    def unpadded(self, output: torch.Tensor) -> torch.Tensor:
        """Crop the padding off an output, whose resolution may differ from the image's."""
        sizes = zip(self.margins, self.shape, output.shape[2:], strict=True)
        spans = [
            slice(round(before * new / old), round((old - after) * new / old)) for (before, after), old, new in sizes
        ]
        return output[(slice(None), slice(None), *spans)]
