"""Grid distortion: each axis is cut into cells, which stretch or shrink."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from monai import transforms as monai
from monai.utils import ensure_tuple_rep

from monai_ext.transforms._engine.base import Planned, Sample, Steps, Volumes, drop_in
from monai_ext.transforms._engine.geometry import Shape
from monai_ext.transforms._engine.randomness import Drawing
from monai_ext.transforms._engine.sampling import sample_lines
from monai_ext.transforms._engine.step import Step, skip


@dataclass
class LinesStep(Step):
    """Output position ``p`` along axis ``a`` reads the source at ``lines[a][p]``."""

    lines: Sequence[np.ndarray] = ()

    deforms = has_own_sampling = True

    def compute(self, tensor: torch.Tensor) -> torch.Tensor:
        return sample_lines(tensor, self.lines, *self.sampling)

    def inverse(self, shape: Shape, affine: np.ndarray) -> list[Step]:
        self.check_result(shape)
        positions = [np.arange(size) for size in shape]
        rising = [np.maximum.accumulate(line) for line in self.lines]
        return [replace(self, lines=[np.interp(p, line, p) for p, line in zip(positions, rising, strict=True)])]


def _line(size: int, cells: int, stretches: Sequence[float]) -> np.ndarray:
    """MONAI's rule: each cell's voxels run from one edge to the next inclusive, and the remainder runs to ``size``."""
    line, width, edge = np.zeros(size), size // cells, 0.0
    for cell in range(cells + 1):
        part = line[cell * width : (cell + 1) * width]
        far = edge + width * stretches[cell] if len(part) == width else size
        part[:] = edge + np.arange(len(part)) * ((far - edge) / max(len(part) - 1, 1))
        edge = far
    return line


class _Distorting(Planned, monai.InvertibleTransform):
    def _distort(self, volumes: Volumes, num_cells: Any, stretches: Sequence[Sequence[float]]) -> Steps:
        steps: Steps = {}
        lines = {}
        for key, volume in volumes.items():
            shape = volume.shape
            if len(stretches) != volume.rank:
                raise ValueError(f"{key!r} is {volume.rank}D, but distort_steps has {len(stretches)} axes")
            if shape not in lines:
                lines[shape] = list(map(_line, shape, ensure_tuple_rep(num_cells, volume.rank), stretches))
            steps[key] = LinesStep(np.eye(volume.rank + 1), shape, shape, **self._settings(key), lines=lines[shape])
        return steps


@drop_in
class GridDistortiond(_Distorting, monai.GridDistortiond):
    """Stretch the cells of each axis by the factors ``distort_steps``.

    >>> distort = GridDistortiond("image", num_cells=2, distort_steps=[(0.9, 1.1, 1.0)] * 3)
    >>> distort(sample)["image"].shape
    torch.Size([1, 40, 48, 40])
    """

    def _plan(self, volumes: Volumes, sample: Sample) -> Steps:
        return self._distort(volumes, self.grid_distortion.num_cells, self.grid_distortion.distort_steps)


@drop_in
class RandGridDistortiond(_Distorting, Drawing, monai.RandGridDistortiond):
    """Stretch the cells of each axis by random factors, all keys alike.

    >>> distort = RandGridDistortiond(["image", "label"], prob=0.5, mode=("bilinear", "nearest"))
    >>> distort(sample)["image"].shape
    torch.Size([1, 40, 48, 40])
    """

    def _plan(self, volumes: Volumes, sample: Sample) -> Steps:
        self.randomize(None)
        if not self._do_transform:
            return {key: skip(volume.shape, to_float=True) for key, volume in volumes.items()}
        inner = self.rand_grid_distortion
        inner.randomize(next(iter(volumes.values())).shape)
        return self._distort(volumes, inner.num_cells, inner.distort_steps)
