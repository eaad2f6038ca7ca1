"""Sample a 2D or 3D array through a matrix."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from monai_ext.checks import one_of
from monai_ext.kernels import buffers
from monai_ext.kernels._sampling import loops
from monai_ext.kernels._sampling.cells import PADDINGS
from monai_ext.kernels._support.memory import flatten_source
from monai_ext.kernels._support.threads import run_split
from monai_ext.kernels.grid import NO_TABLES, Grid

_LOOPS = {
    "nearest": loops.nearest_loop,
    "linear": loops.linear_loop,
    "cubic": loops.cubic_loop,
    "vote": loops.vote_loop,
}
_NO_FIELD = (np.empty((0, 0, 0), np.float32), np.empty(0, np.int64), np.empty((0, 0), np.float32))


class Window(NamedTuple):
    """A grid on the way from output to source, which pads by its own rule but is never computed.

    Here a window of two voxels hides the third, which the source has:

    >>> import numpy as np
    >>> from monai_ext.kernels import sample
    >>> sample(np.array([[[1, 2, 3]]]), np.eye(3), (1, 3), through=[Window(np.eye(3), (1, 2), fill=-1)])
    array([[[ 1.,  2., -1.]]], dtype=float32)

    Args:
        matrix: into this grid, from the one before it.
        shape: the grid's spatial shape.
        padding: what lies outside it, as in `sample`.
        fill: the constant of "zeros" padding.
    """

    matrix: ArrayLike
    shape: Sequence[int]
    padding: str = "zeros"
    fill: float = 0.0


class Displacement(NamedTuple):
    """How far to move each output index, in output voxels, before the matrix applies.

    ``values`` is ``(rank, *shape)``. A smooth 3D field may hold fewer planes than the output: plane ``i`` is then
    ``sum(weights[i, t] * values[:, first[i] + t])`` over ``t``.

    >>> import numpy as np
    >>> from monai_ext.kernels import sample
    >>> moves = Displacement(np.array([[[0, 0, 0]], [[0.5, 0, -2]]]))
    >>> sample(np.array([[[10, 20, 30]]]), np.eye(3), (1, 3), displacement=moves)
    array([[[15., 20., 10.]]], dtype=float32)
    """

    values: np.ndarray
    first: np.ndarray | None = None
    weights: np.ndarray | None = None

    def dense(self) -> np.ndarray:
        """The whole field, ``(rank, *shape)``."""
        if self.first is None or self.weights is None:
            return self.values
        mixing = np.zeros((len(self.first), self.values.shape[1]), np.float32)
        np.put_along_axis(mixing, self.first[:, None] + np.arange(self.weights.shape[1]), self.weights, axis=1)
        flat = self.values.reshape(*self.values.shape[:2], -1)
        return (mixing @ flat).reshape(3, len(self.first), *self.values.shape[2:])


def sample(
    source: np.ndarray,
    matrix: ArrayLike,
    shape: Sequence[int],
    *,
    mode: str = "linear",
    padding: str = "zeros",
    fill: float = 0.0,
    dtype: DTypeLike = np.float32,
    through: Sequence[Window] = (),
    displacement: Displacement | None = None,
    threads: int = 1,
    grid: Grid | None = None,
) -> np.ndarray:
    """Return ``out[c, index] = source[c, matrix @ index]`` as a new C-ordered array.

    No matrix, be it singular, huge or NaN, makes it read outside ``source``.

    >>> import numpy as np
    >>> shift = [[1, 0, 0], [0, 1, 0.5], [0, 0, 1]]
    >>> sample(np.array([[[0, 2, 4]]]), shift, (1, 3), padding="border")
    array([[[1., 3., 4.]]], dtype=float32)

    Args:
        source: (C, I, J) or (C, I, J, K), of any real dtype and memory order.
        matrix: 3×3 or 4×4.
        shape: the output's spatial shape.
        mode: "linear", "cubic" (Catmull-Rom), "nearest", or "vote": the value with most linear weight, for labels.
        padding: what lies outside the source. "zeros" is the constant ``fill``, "border" repeats the edge,
            "reflection" reflects about the outer face of the edge voxel and "mirror" about its centre.
        fill: the constant of "zeros" padding.
        dtype: of the output. "nearest" and "vote" can keep the source's; the other modes give float32.
        through: grids that an output index passes first, in that order. ``matrix`` then starts from the last one.
        displacement: added to each output index first.
        threads: at most this many share the work. The result does not depend on it.
        grid: the coordinates of ``matrix`` as torch rounds them, for use with no ``through`` and no ``displacement``.
    """
    rank = source.ndim - 1
    if rank not in (2, 3) or 0 in source.shape[1:]:
        raise ValueError(f"source must have a channel axis and 2 or 3 non-empty spatial axes, not shape {source.shape}")
    if len(shape) != rank:
        raise ValueError(f"shape {tuple(shape)} does not have the source's {rank} spatial axes")
    one_of("mode", mode, _LOOPS)
    if mode in ("linear", "cubic") and np.dtype(dtype) != np.float32:
        raise ValueError(f"mode {mode!r} gives float32, not {np.dtype(dtype)}")

    out = buffers.empty((len(source), *shape), dtype)
    if out.size == 0:
        return out
    flat, order, sizes, strides = flatten_source(source if rank == 3 else source[:, None])
    route = _route([*through, Window(matrix, source.shape[1:], padding, fill)], rank, order)
    route += (NO_TABLES if grid is None else grid.tables(source.shape[1:], shape, padding, order),)
    precise = mode == "linear" and grid is not None and grid.mixes_in_double
    fraction_type = None if mode in ("nearest", "cubic") else np.float64 if precise else np.float32
    channel_size = flat.size - (len(source) - 1) * strides[0]
    planes = (out.view(np.uint8) if out.dtype == bool else out).reshape(len(out), shape[0] if rank == 3 else 1, -1)
    field = _NO_FIELD if displacement is None else _field(displacement, out.shape[1:])
    arguments = ((flat, sizes, strides), route, field, int(shape[-1]), _lookahead(route[0], strides), planes)

    def share(first: int, stop: int) -> None:
        _LOOPS[mode](*arguments, loops.make_scratch(len(route[0]), channel_size, fraction_type), first, stop)

    run_split(share, (), loops.count_visits(*planes.shape[1:]), out.size, threads)
    return out


def _route(grids: Sequence[Window], rank: int, order: list[int]) -> tuple[Any, ...]:
    """Pack the grids into arrays, in 3D, with the source's axes in their memory order."""
    matrices, sizes = np.zeros((len(grids), 4, 4)), np.ones((len(grids), 3))
    for index, grid in enumerate(grids):
        if np.shape(grid.matrix) != (rank + 1, rank + 1):
            raise ValueError(f"a {rank}D matrix must be {rank + 1}×{rank + 1}, not of shape {np.shape(grid.matrix)}")
        one_of("padding", grid.padding, PADDINGS)
        matrices[index, 3 - rank :, 3 - rank :] = grid.matrix
        sizes[index, 3 - rank :] = grid.shape
    matrices[-1, :3], sizes[-1] = matrices[-1, order], sizes[-1, order]
    paddings = np.array([PADDINGS[grid.padding] for grid in grids])
    return matrices, sizes, paddings, np.array([grid.fill for grid in grids], np.float64)


def _field(displacement: Displacement, shape: tuple[int, ...]) -> tuple[np.ndarray, ...]:
    values, first, weights = displacement
    if len(shape) == 2:
        values, shape = values[:, None], (1, *shape)
    if first is None or weights is None:
        first, weights = np.arange(values.shape[1]), np.ones((values.shape[1], 1))
    fits = values.shape[2:] == shape[1:] and len(first) == len(weights) == shape[0]
    within = first.min() >= 0 and first.max() + weights.shape[1] <= values.shape[1]
    if not (fits and within and len(values) == displacement.values.ndim - 1):
        raise ValueError(f"a displacement of shape {displacement.values.shape} does not fit the output's {shape}")
    values = np.require(values, np.float32, ["C", "W"]).reshape(*values.shape[:2], -1)
    return values, np.array(first, np.int64), np.array(weights, np.float32, order="C")


def _lookahead(matrices: np.ndarray, strides: np.ndarray) -> int:
    """The prefetch distance: how far a read moves in the source for two planes and two rows of the output."""
    step = np.array([2.0, 2.0, 0.0])
    with np.errstate(all="ignore"):
        for matrix in matrices:
            step = matrix[:3, :3] @ step
        ahead = np.rint(step + 0.5) @ strides[1:]
    return int(ahead) if abs(ahead) < 2**40 else 0
