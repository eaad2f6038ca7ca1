"""Where a block of output voxels lies in the source. No grid is built: a block's coordinates stay in the L1 cache.

Each step is a short loop of its own over one contiguous buffer with an unsigned counter, which LLVM vectorises for
whatever CPU it meets. Coordinates are float64, so that they stay exact along any axis that fits in memory.
"""

import numpy as np
from numba import uint64

from monai_ext.kernels._jit import inner

ZEROS, BORDER, REFLECTION, MIRROR = range(4)
PADDINGS = {"zeros": ZEROS, "border": BORDER, "reflection": REFLECTION, "mirror": MIRROR}

BLOCK = 512
_RAMP = np.arange(BLOCK, dtype=np.float64)


@inner
def place_block(
    route: tuple[np.ndarray, ...],
    field: tuple[np.ndarray, ...],
    plane: int,
    start: int,
    count: int,
    row_length: int,
    sharp: bool,
    points: np.ndarray,
    blend: np.ndarray,
) -> bool:
    """Fill ``points`` with source coordinates, every one within ``[0, size - 1]``. All bounds safety rests on that.

    The block is ``count`` voxels from ``start`` in a flattened output plane. ``route`` holds the matrix, size, padding
    and fill of each grid on the way to the source, the source's last. Returns whether any voxel met a fill; its value
    is then ``blend[0] * sample + blend[1]``. A ``sharp`` edge has no partly filled voxels.
    """
    matrices, sizes, paddings, fills = route
    _walk(matrices[0], plane, start, count, row_length, points)
    _displace(field, matrices[0], plane, start, count, points)

    filled = False
    for grid in range(len(matrices)):
        if grid > 0:
            _multiply(matrices[grid], count, points)
        for axis in range(3):
            line, top = points[axis, :count], sizes[grid, axis] - 1.0
            if _within(line, top):
                continue
            if paddings[grid] == ZEROS:
                if not filled:
                    for p in range(uint64(count)):
                        blend[0, p], blend[1, p] = 1.0, 0.0
                    filled = True
                _fade(line, top, fills[grid], sharp, blend[0], blend[1])
            elif paddings[grid] == BORDER or top == 0:
                _clamp(line, top)
            else:
                _reflect(line, top, 0.5 if paddings[grid] == REFLECTION else 0.0)
    return filled


@inner
def _walk(matrix: np.ndarray, plane: int, start: int, count: int, row_length: int, points: np.ndarray) -> None:
    row, column = divmod(start, row_length)
    done = 0
    while done < count:
        run = min(row_length - column, count - done)
        for axis in range(3):
            step = matrix[axis, 2]
            origin = matrix[axis, 0] * plane + matrix[axis, 1] * row + step * column + matrix[axis, 3]
            for p in range(uint64(run)):
                points[axis, uint64(done) + p] = origin + step * _RAMP[p]
        done, row, column = done + run, row + 1, 0


@inner
def _displace(
    field: tuple[np.ndarray, ...], matrix: np.ndarray, plane: int, start: int, count: int, points: np.ndarray
) -> None:
    """Add ``matrix @ displacement``. A plane's displacement is a weighted sum of some of the field's planes."""
    values, first, weights = field
    for component in range(len(values)):
        column = 3 - len(values) + component
        for tap in range(weights.shape[1]):
            weight, shifts = weights[plane, tap], values[component, first[plane] + tap, start:]
            i, j, k = weight * matrix[0, column], weight * matrix[1, column], weight * matrix[2, column]
            for p in range(uint64(count)):
                shift = shifts[p]
                points[0, p] += i * shift
                points[1, p] += j * shift
                points[2, p] += k * shift


@inner
def _multiply(matrix: np.ndarray, count: int, points: np.ndarray) -> None:
    # Held in locals, or every store to `points` would reload them.
    a0, a1, a2, a3 = matrix[0, 0], matrix[0, 1], matrix[0, 2], matrix[0, 3]
    b0, b1, b2, b3 = matrix[1, 0], matrix[1, 1], matrix[1, 2], matrix[1, 3]
    c0, c1, c2, c3 = matrix[2, 0], matrix[2, 1], matrix[2, 2], matrix[2, 3]
    for p in range(uint64(count)):
        i, j, k = points[0, p], points[1, p], points[2, p]
        points[0, p] = a0 * i + a1 * j + a2 * k + a3
        points[1, p] = b0 * i + b1 * j + b2 * k + b3
        points[2, p] = c0 * i + c1 * j + c2 * k + c3


@inner
def _within(line: np.ndarray, top: float) -> bool:
    inside = 0
    for p in range(uint64(len(line))):
        inside += (line[p] >= 0.0) & (line[p] <= top)
    return inside == len(line)


@inner
def _clamped(value: float, top: float) -> float:
    value = value if value > 0.0 else 0.0  # NaN fails the comparison, and so becomes 0.
    return value if value < top else top


@inner
def _clamp(line: np.ndarray, top: float) -> None:
    for p in range(uint64(len(line))):
        line[p] = _clamped(line[p], top)


@inner
def _reflect(line: np.ndarray, top: float, margin: float) -> None:
    period = 2.0 * (top + 2.0 * margin)
    frequency = 1.0 / period
    for p in range(uint64(len(line))):
        distance = line[p] + margin
        line[p] = _clamped(abs(distance - period * np.rint(distance * frequency)) - margin, top)


@inner
def _fade(line: np.ndarray, top: float, fill: float, sharp: bool, share: np.ndarray, rest: np.ndarray) -> None:
    """Interpolating towards a constant equals sampling the edge and blending, so the loads need no bounds tests."""
    for p in range(uint64(len(line))):
        point = np.rint(line[p]) if sharp else line[p]
        edge = _clamped(point, top)
        kept = _clamped(1.0 - abs(point - edge), 1.0)
        line[p] = _clamped(line[p], top)
        lost = share[p] * (1.0 - kept)
        rest[p] += lost * fill if lost > 0.0 else 0.0  # A fill of NaN must not reach the voxels inside.
        share[p] *= kept
