"""The passes of test-time augmentation: mirrors and whole-voxel shifts, which are undone exactly."""

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import torch


class Pass(NamedTuple):
    mirrored: tuple[int, ...]
    """Spatial axes of the network's input."""
    shifts: tuple[int, ...]


def passes_of(count: int, rank: int, mirror_axes: Collection[int]) -> list[Pass]:
    """The plain one, then each combination of mirrors, and then all those again for one shift after another."""
    axes = sorted(set(mirror_axes))
    mirrors = [some for size in range(len(axes) + 1) for some in itertools.combinations(axes, size)]
    return list(itertools.islice((Pass(some, shifts) for shifts in _shifts(rank) for some in mirrors), count))


def logits_in(
    passes: Sequence[Pass], network: Callable[[torch.Tensor], torch.Tensor], images: torch.Tensor
) -> Iterator[torch.Tensor]:
    """Each pass's logits, back in place. A voxel that a shift moves out of the image keeps those of the plain pass."""
    yield (plain := network(images.clone()))  # A network may write into its input.
    if not any(any(shifts) for _, shifts in passes):
        del plain
    for mirrored, shifts in passes[1:]:
        moved, sources, targets = images, [slice(None)] * 2, [slice(None)] * 2
        for dim, (wanted, length) in enumerate(zip(shifts, images.shape[2:], strict=True), start=2):
            shift = max(min(wanted, length - 1), 1 - length)
            if shift:
                moved = moved.index_select(dim, torch.arange(-shift, length - shift).clamp_(0, length - 1))
            sources.append(slice(max(-shift, 0), length - max(shift, 0)))
            targets.append(slice(max(shift, 0), length - max(-shift, 0)))
        dims = [axis + 2 for axis in mirrored]
        logits = network(moved.flip(dims)).flip(dims)
        if any(shifts):
            logits, shifted = plain.clone(), logits
            logits[tuple(sources)] = shifted[tuple(targets)]
        yield logits
        del logits


def _shifts(rank: int) -> Iterator[tuple[int, ...]]:
    """The shortest first, since they change the most about which voxels a strided layer takes together."""
    yield (0,) * rank
    for reach in itertools.count(1):
        every = itertools.product(range(reach, -reach - 1, -1), repeat=rank)
        forward = [shifts for shifts in every if max(map(abs, shifts)) == reach and shifts > (0,) * rank]
        # Along all axes at once, and then along fewer. A shift and its opposite are alike to a stride of 2.
        forward.sort(key=lambda shifts: (min(shifts) < 0, shifts.count(0)))
        yield from forward
        yield from (tuple(-shift for shift in shifts) for shifts in forward)
