"""What training keeps at hand about a preprocessed mask: where its classes lie, and where to cut patches."""

import math
import zlib
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from monai_ext.cohort.label_set import LabelSet
from monai_ext.kernels.regions import Region
from monai_ext.segmentation.masks import Classes

_CENTRES = 64
_LEAST_PIECE = 0.01  # Of a class's largest piece. Smaller ones may be slips of the pen.


class Placement(NamedTuple):
    """One class in one scan."""

    centres: np.ndarray
    """Indices of some of its voxels. A piece gets them by its diameter, so that a tiny lesion is not crowded out."""
    offset: np.ndarray
    """From the scan's middle to its own, along the world's axes."""
    spread: np.ndarray
    """The standard deviation of its voxels' places along those."""
    share: float
    """Of the scan's voxels."""
    is_in_pieces: bool


@dataclass(frozen=True)
class MaskTarget:
    checksum: int
    classes: list[Placement | None] = field(repr=False)
    """From the first after the background."""
    labelled: np.ndarray | None = field(repr=False)
    """If some voxels are ignored, the indices of some that are not."""

    @classmethod
    def of(cls, labels: np.ndarray, affine: np.ndarray, label_set: LabelSet) -> "MaskTarget":
        random, regions = np.random.default_rng(0), Classes(labels, label_set)
        labelled = None
        if regions.ignored and len(places := np.flatnonzero(labels != label_set.ignore)):
            labelled = np.stack(np.unravel_index(random.choice(places, _CENTRES), labels.shape), 1)
        classes = [region and _placement(region, labels.shape, affine, random) for region in regions]
        return cls(zlib.crc32(np.ascontiguousarray(labels).data), classes, labelled)


def _placement(region: Region, shape: tuple[int, ...], affine: np.ndarray, random: np.random.Generator) -> Placement:
    places = np.flatnonzero(region.inside)
    pieces = ndimage.label(region.inside, np.ones((3, 3, 3)))[0].ravel()[places] - 1
    sizes = np.bincount(pieces)
    weights = (sizes ** (-2 / 3))[pieces]

    def indices(chosen: np.ndarray) -> np.ndarray:
        return np.stack(np.unravel_index(chosen, region.inside.shape), 1) + [span.start for span in region.box]

    world = (indices(random.choice(places, 16 * _CENTRES)) - (np.array(shape) - 1) / 2) @ affine[:3, :3].T
    return Placement(
        indices(random.choice(places, _CENTRES, p=weights / weights.sum())).astype(np.int32),
        world.mean(0),
        world.std(0),
        len(places) / math.prod(shape),
        bool(np.count_nonzero(sizes >= _LEAST_PIECE * sizes.max()) > 1),
    )
