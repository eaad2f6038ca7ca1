"""Blend a network's outputs over all windows of a batch on the CPU, in one pass over each."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch

from monai_ext.inferers.windows import Box, Windows
from monai_ext.kernels import buffers
from monai_ext.kernels.blending import add_weighted


def parts_of(output: Any) -> list[Any]:
    """The tensors of a network's output, which is one, a sequence or a mapping of them."""
    if isinstance(output, Mapping):
        return [output[key] for key in sorted(output)]
    return list(output) if isinstance(output, list | tuple) else [output]


def packed_like(output: Any, parts: list[Any]) -> Any:
    if isinstance(output, Mapping):
        return dict(zip(sorted(output), parts, strict=True))
    return parts[0] if len(parts) == 1 else tuple(parts)


def can_stitch(output: Any, windows: Windows) -> bool:
    return all(
        isinstance(part, torch.Tensor)
        and (part.is_cpu, part.dtype, part.requires_grad, part.shape[2:]) == (True, torch.float32, False, windows.size)
        for part in parts_of(output)
    )


def batches_of(inputs: torch.Tensor, windows: Windows, size: int) -> Iterator[tuple[list[Box], torch.Tensor]]:
    """Each batch of windows, with where they lie in the padded inputs."""
    boxes = [(slice(case, case + 1), slice(None), *box) for case in range(len(inputs)) for box in windows.boxes()]
    for first in range(0, len(boxes), size):
        chosen = boxes[first : first + size]
        yield chosen, torch.cat([inputs[box] for box in chosen]) if size > 1 else inputs[chosen[0]]


def stitched(
    outputs: Iterator[tuple[list[Box], Any]], count: int, windows: Windows, weights: np.ndarray, wrap: Callable
) -> Any:
    """The weighted mean, for ``count`` cases, of outputs that `can_stitch`. It is added up in MONAI's order."""
    sums: list[torch.Tensor] = []
    threads = torch.get_num_threads()
    flat = (None,) * (3 - weights.ndim)  # A 2D image is one plane.
    for boxes, output in outputs:
        parts = parts_of(output)
        sums = sums or [_zeros((count, part.shape[1], *windows.shape)) for part in parts]
        for total, part in zip(sums, parts, strict=True):
            for box, values in zip(boxes, part.numpy(force=True), strict=True):
                target = total.numpy()[box][0]
                add_weighted(target[(slice(None), *flat)], values[(slice(None), *flat)], weights[flat], threads)
    cover = np.zeros(windows.shape, np.float32)
    for box in windows.boxes():
        cover[box] += weights
    return packed_like(output, [wrap(windows.unpadded(total.div_(torch.from_numpy(cover)))) for total in sums])


def _zeros(shape: tuple[int, ...]) -> torch.Tensor:
    return torch.from_numpy(buffers.empty(shape, np.float32)).zero_()
