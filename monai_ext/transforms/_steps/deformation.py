"""Steps that displace each output voxel before their matrix applies, and their inverse."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from monai_ext.kernels import Displacement, Window, sample
from monai_ext.transforms._resampling.sampling import sample_route
from monai_ext.transforms._steps.step import Step
from monai_ext.transforms.deferred.geometry import Shape
from monai_ext.transforms.deferred.voxels import Voxels

_TOLERANCE = 0.005  # Voxels.
_MOST_ROUNDS = 40
_PLANES_AT_ONCE = 16


@dataclass
class DeformStep(Step):
    """``output[index] = source[matrix @ (index + displacement[index])]``.

    A subclass holds the few numbers that its field is made from, so the history stays small. The affine of the result
    records ``matrix``; no affine can hold the displacement.
    """

    keeps_dtype: bool = False
    _shared: list[Displacement | None] = field(default_factory=list)  # Keys that share this list share one field.

    deforms = has_own_sampling = True

    def make_displacement(self) -> Displacement | None:
        raise NotImplementedError

    @property
    def displacement(self) -> Displacement | None:
        if not self._shared:
            self._shared.append(self.make_displacement())
        return self._shared[0]

    def displacement_for(self, voxels: Voxels) -> Displacement | None:
        """The field goes to a GPU once for all keys."""
        if self.displacement is None or voxels.is_array or isinstance(self.sampling[0], int):
            return self.displacement
        if len(self._shared) == 1:
            values: Any = torch.from_numpy(self.displacement.dense()).to(voxels.source.device)
            self._shared.append(Displacement(values))
        return self._shared[1]

    def compute(self, voxels: Voxels) -> Voxels:
        mode, padding = self.sampling
        route = [Window(self.matrix, self.source_shape, padding, self.fill)]
        return sample_route(voxels, route, self.shape, mode, self.displacement_for(voxels), self.keeps_dtype)

    def inverse(self, shape: Shape, affine: np.ndarray) -> list[Step]:
        self.check_result(shape)
        matrix, forward = np.linalg.inv(self.matrix), self.displacement
        back = None if forward is None else Displacement(_undoing(forward.dense(), self.matrix, self.source_shape))
        # The fill is left at 0, since a prediction may be what is inverted.
        settings = (self.sampling[0], self.padding_mode)
        return [DeformStep(matrix, shape, self.source_shape, *settings, keeps_dtype=self.keeps_dtype, _shared=[back])]


def _undoing(forward: np.ndarray, matrix: np.ndarray, shape: Shape) -> np.ndarray:
    """The field ``w`` on the source grid with ``w(y) = -matrix @ forward(inverse @ (y + w(y)))``, by iteration.

    It runs a few planes at a time, so that each region stops as soon as it has settled. Steps are shortened once they
    stop shrinking quickly, which makes steep fields converge too. Where a field folds there is no inverse to find.
    """
    rank, inverse = len(shape), np.linalg.inv(matrix)
    target = np.tensordot(-matrix[:rank, :rank].astype(np.float32), forward, 1)
    result = np.zeros((rank, *shape), np.float32)
    for start in range(0, shape[0], _PLANES_AT_ONCE):
        part, shifted = result[:, start : start + _PLANES_AT_ONCE].copy(), inverse.copy()
        shifted[:, -1] += start * inverse[:, 0]
        previous, stride = np.inf, np.float32(1)
        for _ in range(_MOST_ROUNDS):
            settings = {"padding": "border", "displacement": Displacement(part), "threads": torch.get_num_threads()}
            change = sample(target, shifted, part.shape[1:], **settings) - part  # type: ignore[arg-type]
            largest = max(change.max(), -change.min())
            stride = np.float32(0.7) if largest > 0.7 * previous else stride
            part += stride * change
            if largest < _TOLERANCE:
                break
            previous = largest
        result[:, start : start + _PLANES_AT_ONCE] = part
    return result
