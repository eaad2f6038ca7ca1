"""The steps that MONAI samples through a grid, each of which knows how that grid is rounded."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from monai_ext.kernels.grid import Grid
from monai_ext.transforms._resampling.grids import centred_grid, normalised_grid
from monai_ext.transforms._steps.step import Step
from monai_ext.transforms.deferred.geometry import Shape, product, scale_shift


def _has_no_corners(step: Step) -> bool:
    """MONAI aligns the two ends of an axis of one voxel, and so moves it by other amounts than its affine says."""
    return step.align_corners and 1 in (*step.source_shape, *step.shape)


@dataclass
class NormalisedStep(Step):
    """MONAI makes its grid from ``matrix`` itself."""

    precision: str = "float64"

    def grid(self) -> Grid | None:
        if _has_no_corners(self):
            return None
        return normalised_grid(self.matrix, self.source_shape, self.shape, self.precision, self.align_corners)


@dataclass
class CentredStep(Step):
    """MONAI makes its grid from ``motion``, which acts on positions from the middle and is stored in ``rounding``."""

    motion: Any = None
    rounding: str = "float32"
    precision: str = "float64"
    keeps_corners: bool = False

    def grid(self) -> Grid | None:
        if self.keeps_corners != self.align_corners or _has_no_corners(self):  # Invertd may have edited the first.
            return None
        motion = np.array(self.motion, self.rounding)
        if self.keeps_corners:
            outward = np.maximum(self.shape, 2)
            stretch = scale_shift(outward / (outward - 1), [0] * len(outward)).astype(np.float32)
            motion = product(motion, stretch.astype(self.rounding))
        return centred_grid(motion, self.source_shape, self.shape, self.precision, self.align_corners)

    def inverse(self, shape: Shape, affine: np.ndarray) -> list[Step]:
        (back,) = super().inverse(shape, affine)
        motion = np.linalg.inv(np.array(self.motion, self.rounding)).tolist()
        return [replace(back, motion=motion, rounding="float32")]  # type: ignore[call-arg]
