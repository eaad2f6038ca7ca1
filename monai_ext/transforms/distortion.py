"""Grid distortion: each axis is cut into cells, which stretch or shrink."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from monai import transforms as monai
from monai.data import MetaTensor, get_track_meta
from monai.utils import convert_to_tensor, ensure_tuple_rep

from monai_ext._monai.draws import is_hit, make_certain
from monai_ext._monai.meta_tensors import meta_tensor
from monai_ext.transforms._mixins.array_form import KEY, Options, PlannedArray
from monai_ext.transforms._mixins.planned import DataDict, Planned, Steps, Volumes, drop_in
from monai_ext.transforms._resampling.grids import lines_grid
from monai_ext.transforms._resampling.sampling import sample_lines
from monai_ext.transforms._steps.step import Step, skip
from monai_ext.transforms.deferred.deferring import recast
from monai_ext.transforms.deferred.geometry import Shape
from monai_ext.transforms.deferred.randomness import Drawing, drawing
from monai_ext.transforms.deferred.volume import Volume, as_volume, finished
from monai_ext.transforms.deferred.voxels import Voxels


@dataclass
class LinesStep(Step):
    """Output position ``p`` along axis ``a`` reads the source at ``lines[a][p]``."""

    lines: Sequence[np.ndarray] = ()

    deforms = has_own_sampling = True

    def compute(self, voxels: Voxels) -> Voxels:
        return sample_lines(voxels, self.lines, *self.sampling)

    def inverse(self, shape: Shape, affine: np.ndarray) -> list[Step]:
        self.check_result(shape)
        positions = [np.arange(size) for size in shape]
        rising = [np.maximum.accumulate(line) for line in self.lines]
        return [replace(self, lines=[np.interp(p, line, p) for p, line in zip(positions, rising, strict=True)])]


def _line(size: int, cells: int, stretches: Sequence[float]) -> np.ndarray:
    """MONAI's rule: each cell's voxels run from one edge to the next inclusive, and the remainder runs to ``size``."""
    line, width, edge = np.zeros(size, np.float32), size // cells, 0.0
    for cell in range(cells + 1):
        part = line[cell * width : (cell + 1) * width]
        far = edge + width * stretches[cell] if len(part) == width else size
        part[:] = torch.linspace(edge, far, len(part), dtype=torch.float32).numpy()
        edge = far
    return line


def _distortions(volumes: Volumes, cells: Any, stretches: Any, settings: Callable[[Hashable], dict]) -> Steps:
    steps: Steps = {}
    grids = {}
    for key, volume in volumes.items():
        shape = volume.shape
        if len(stretches) != volume.rank:
            raise ValueError(f"{key!r} is {volume.rank}D, but distort_steps has {len(stretches)} axes")
        if shape not in grids:
            grids[shape] = lines_grid(list(map(_line, shape, ensure_tuple_rep(cells, volume.rank), stretches)), shape)
        steps[key] = step = LinesStep(np.eye(volume.rank + 1), shape, shape, **settings(key))
        step.lines = grids[shape].lines(shape, step.sampling[1])
    return steps


@drop_in
class GridDistortion(PlannedArray, monai.InvertibleTransform, monai.GridDistortion):
    """Stretch the cells of each axis by the factors ``distort_steps``.

    >>> GridDistortion(num_cells=2, distort_steps=[(0.9, 1.1, 1.0)] * 3)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    @property
    def _defaults(self) -> Any:
        return self.resampler

    def _plan(self, volume: Volume, options: Options) -> Step:
        stretches = options.get("distort_steps", self.distort_steps)
        return _distortions({KEY: volume}, self.num_cells, stretches, lambda _: self._settings(options))[KEY]


@drop_in
class GridDistortiond(Planned, monai.InvertibleTransform, monai.GridDistortiond):
    """Stretch the cells of each axis by the factors ``distort_steps``.

    >>> distort = GridDistortiond("image", num_cells=2, distort_steps=[(0.9, 1.1, 1.0)] * 3)
    >>> distort(sample)["image"].shape
    torch.Size([1, 40, 48, 40])
    """

    def _plan(self, volumes: Volumes, sample: DataDict) -> Steps:
        given = self.grid_distortion
        return _distortions(volumes, given.num_cells, given.distort_steps, self._settings)


@drop_in
class RandGridDistortion(PlannedArray, monai.InvertibleTransform, Drawing, monai.RandGridDistortion):
    """Stretch the cells of each axis by random factors.

    >>> RandGridDistortion(prob=0.5)(sample["image"]).shape
    torch.Size([1, 40, 48, 40])
    """

    @property
    def _defaults(self) -> Any:
        return self.grid_distortion.resampler

    def _plan(self, volume: Volume, options: Options) -> Step:
        if options.get("randomize", True):
            self.randomize(volume.shape)
        if not is_hit(self):
            return skip(volume.shape, to_float=True)
        return _distortions({KEY: volume}, self.num_cells, self.distort_steps, lambda _: self._settings(options))[KEY]


@drop_in
class RandGridDistortiond(Planned, monai.InvertibleTransform, Drawing, monai.RandGridDistortiond):
    """Stretch the cells of each axis by random factors, all keys alike.

    >>> distort = RandGridDistortiond(["image", "label"], prob=0.5, mode=("bilinear", "nearest"))
    >>> distort(sample)["image"].shape
    torch.Size([1, 40, 48, 40])
    """

    def _defer(self, data: Mapping[Hashable, Any], lazy: bool | None = None) -> Any:
        """MONAI's skip does next to nothing, so ours does not take a tensor apart only to add a record."""
        with drawing(self):
            self.randomize(None)
            distorts = is_hit(self)
        if distorts:
            return super()._defer(data, lazy)
        sample, tracing = dict(data), self.tracing
        for key in self.key_iterator(sample):
            value = sample[key]
            is_plain = type(value) is MetaTensor and tracing and get_track_meta() and not value.pending_operations
            tensor = value.as_subclass(torch.Tensor) if is_plain else None
            if tensor is not None and tensor.dtype == torch.float32 and tensor.ndim in (3, 4):
                history = [*value.applied_operations, self._record(skip(tuple(tensor.shape[1:])), tracing)]
                sample[key] = meta_tensor(value, vars(value), dict(value.meta), history, [])
            elif (volume := as_volume(value)) and volume.is_image:
                self._carry_out(sample, {key: volume}, {key: skip(volume.shape, to_float=True)}, lazy)
            else:
                sample[key] = convert_to_tensor(finished(value), torch.float32, track_meta=get_track_meta())
        return sample

    def _plan(self, volumes: Volumes, sample: DataDict) -> Steps:
        inner = self.rand_grid_distortion
        inner.randomize(next(iter(volumes.values())).shape)
        return _distortions(volumes, inner.num_cells, inner.distort_steps, self._settings)

    def _leave_to_monai(self, sample: DataDict) -> Any:
        certain = recast(self)  # The coin has been tossed.
        make_certain(certain)
        return super(RandGridDistortiond, certain)._leave_to_monai(sample)
