"""Grid distortion: each axis is cut into cells, which stretch or shrink."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from monai import transforms as monai
from monai.utils import ensure_tuple_rep

from monai_ext._monai.draws import is_hit
from monai_ext.kernels import Window
from monai_ext.kernels.grid import Grid
from monai_ext.transforms._mixins.planner import Planner
from monai_ext.transforms._mixins.spatial import SpatialArray, SpatialDict
from monai_ext.transforms._resampling.grids import lines_grid
from monai_ext.transforms._resampling.sampling import sample_lines, sample_route
from monai_ext.transforms._steps.step import Step
from monai_ext.transforms.deferred.geometry import Shape
from monai_ext.transforms.deferred.randomness import Drawing
from monai_ext.transforms.deferred.volume import Volume
from monai_ext.transforms.deferred.voxels import Voxels


@dataclass
class LinesStep(Step):
    """Output position ``p`` along axis ``a`` reads the source at ``lines[a][p]``."""

    lines: Sequence[np.ndarray] = ()
    _grid: Grid | None = None  # What the lines were read from. A GPU reads it itself, and so rounds as under MONAI.

    deforms = has_own_sampling = True

    def compute(self, voxels: Voxels) -> Voxels:
        mode, padding = self.sampling
        if voxels.is_array or self._grid is None or isinstance(mode, int):
            return sample_lines(voxels, self.lines, mode, padding)
        return sample_route(voxels, [Window(self.matrix, self.shape, padding)], self.shape, mode, grid=self._grid)

    def inverse(self, shape: Shape, affine: np.ndarray) -> list[Step]:
        self.check_result(shape)
        positions = [np.arange(size) for size in shape]
        rising = [np.maximum.accumulate(line) for line in self.lines]
        lines = [np.interp(p, line, p) for p, line in zip(positions, rising, strict=True)]
        return [replace(self, lines=lines, _grid=None)]


def _line(size: int, cells: int, stretches: Sequence[float]) -> np.ndarray:
    """MONAI's rule: each cell's voxels run from one edge to the next inclusive, and the remainder runs to ``size``."""
    line, width, edge = np.zeros(size, np.float32), size // cells, 0.0
    for cell in range(cells + 1):
        part = line[cell * width : (cell + 1) * width]
        far = edge + width * stretches[cell] if len(part) == width else size
        part[:] = torch.linspace(edge, far, len(part), dtype=torch.float32).numpy()
        edge = far
    return line


class _Distortion(Planner):
    inner, part = "grid_distortion", "resampler"

    def step(self, key: Hashable, volume: Volume) -> Step:
        shape, stretches = volume.shape, self.options.get("distort_steps", self.given.distort_steps)
        if len(stretches) != volume.rank:
            raise ValueError(f"{key!r} is {volume.rank}D, but distort_steps has {len(stretches)} axes")
        grid = lines_grid(
            list(map(_line, shape, ensure_tuple_rep(self.given.num_cells, volume.rank), stretches)), shape
        )
        step = LinesStep(np.eye(volume.rank + 1), shape, shape, **self.settings(key), _grid=grid)
        step.lines = grid.lines(shape, step.sampling[1])
        return step


class _RandomDistortion(_Distortion):
    inner, part = "rand_grid_distortion", "grid_distortion.resampler"

    def draw(self) -> bool:
        if self.is_dict:
            self.transform.randomize(None)
        if self.options.get("randomize", True) and (not self.is_dict or is_hit(self.transform)):
            self.given.randomize(self.first.shape)
        return is_hit(self.transform)


class GridDistortion(SpatialArray, monai.InvertibleTransform, monai.GridDistortion, planner=_Distortion):
    """Stretch the cells of each axis by the factors ``distort_steps``.

    >>> GridDistortion(num_cells=2, distort_steps=[(0.9, 1.1, 1.0)] * 3)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """


class GridDistortiond(SpatialDict, monai.InvertibleTransform, monai.GridDistortiond, planner=_Distortion):
    """Stretch the cells of each axis by the factors ``distort_steps``.

    >>> distort = GridDistortiond("image", num_cells=2, distort_steps=[(0.9, 1.1, 1.0)] * 3)
    >>> distort(sample)["image"].shape
    torch.Size([1, 40, 48, 40])
    """


class RandGridDistortion(
    SpatialArray, monai.InvertibleTransform, Drawing, monai.RandGridDistortion, planner=_RandomDistortion
):
    """Stretch the cells of each axis by random factors.

    >>> RandGridDistortion(prob=0.5)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """


class RandGridDistortiond(
    SpatialDict, monai.InvertibleTransform, Drawing, monai.RandGridDistortiond, planner=_RandomDistortion
):
    """Stretch the cells of each axis by random factors, all keys alike.

    >>> distort = RandGridDistortiond(["image", "label"], prob=0.5, mode=("bilinear", "nearest"))
    >>> distort(sample)["image"].shape
    torch.Size([1, 40, 48, 40])
    """
