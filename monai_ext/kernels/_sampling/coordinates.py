"""Where a block of output voxels lies in the source. No grid is built: a block's coordinates stay in the cache.

Each step is a short loop of its own over one contiguous buffer with an unsigned counter, which LLVM vectorises for
whatever CPU it meets. Coordinates are float64, so that they stay exact along any axis that fits in memory.
"""

import numpy as np

from monai_ext.kernels._support.jit import boolean, inner, int64, uint64
from monai_ext.kernels.grid import walk_grid

ZEROS, BORDER, REFLECTION, MIRROR = range(4)
PADDINGS = {"zeros": ZEROS, "border": BORDER, "reflection": REFLECTION, "mirror": MIRROR}

BLOCK = 2048
CHUNK = 16
BUFFER = BLOCK + 40  # Room for `_walk` to overrun, and rows that do not compete for the same cache sets.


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
    """Fill ``points`` with source coordinates, every one within ``[0, size - 1]``. No later loop checks bounds.

    The block is ``count`` voxels from ``start`` in a flattened output plane. ``route`` holds the matrix, size, padding
    and fill of each grid on the way to the source, the source's last, and then the tables of a `Grid`, if one stands in
    for the matrix. Returns whether any voxel met a fill. If so, ``blend[2]`` flags each `CHUNK` whose values are
    ``blend[0] * sample + blend[1]``. A ``sharp`` edge has no partly filled voxels.
    """
    matrices, sizes, paddings, fills, tables = route
    straight, filled = len(field[0]) == 0, boolean(False)
    row, column = divmod(start, row_length)
    if len(tables[0]) or len(tables[1]):
        walk_grid(tables, plane, row, column, count, row_length, points)
    else:
        _walk(matrices[0], plane, row, column, count, row_length, points)
    if not straight:
        _displace(field, matrices[0], plane, start, count, points)

    for grid in range(len(matrices)):
        if grid > 0:
            _multiply(matrices[grid], count, points)
        for axis in range(3):
            line, top, padding = points[axis], sizes[grid, axis] - 1.0, paddings[grid]
            # Along a straight row a coordinate only rises or only falls, rounding included, so only the row's two
            # ends can lie outside. After a displacement or a padding, any point can.
            by_rows = straight and grid == 0
            begin, end = int64(0), min(row_length - column, count) if by_rows else count
            while begin < count:
                low, high = _inside(line, begin, end, top) if by_rows else _all_or_none_inside(line, end, top)
                for first, stop in ((begin, low), (high, end)):
                    if first == stop:
                        continue
                    if padding == ZEROS:
                        _mark(first, stop, filled, blend)
                        filled = boolean(True)
                        _fade(line, uint64(first), uint64(stop), top, fills[grid], sharp, blend)
                    elif padding == BORDER or top == 0:
                        _clamp(line, uint64(first), uint64(stop), top)
                    else:
                        _reflect(line, uint64(first), uint64(stop), top, 0.5 if padding == REFLECTION else 0.0)
                begin, end = end, min(end + row_length, count)
    return filled


@inner
def _walk(
    matrix: np.ndarray, plane: int, row: int, column: int, count: int, row_length: int, points: np.ndarray
) -> None:
    done = 0
    while done < count:
        run = min(row_length - column, count - done)
        for axis in range(3):
            step = matrix[axis, 2]
            origin = matrix[axis, 0] * plane + matrix[axis, 1] * row + step * column + matrix[axis, 3]
            for p in range(uint64((run + 15) & ~15)):  # Rounded up to whole vectors. The next row overwrites the rest.
                points[axis, uint64(done) + p] = origin + step * np.int32(p)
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
def _inside(line: np.ndarray, begin: int, end: int, top: float) -> tuple[int, int]:
    """A span whose first and last points are inside, found in steps of whole vectors. NaN counts as outside."""
    while begin < end and not 0.0 <= line[uint64(begin)] <= top:
        begin = min(begin + 16, end)
    while begin < end and not 0.0 <= line[uint64(end - 1)] <= top:
        end = max(end - 16, begin)
    return begin, end


@inner
def _all_or_none_inside(line: np.ndarray, count: int, top: float) -> tuple[int, int]:
    inside = 0
    for p in range(uint64(count)):
        inside += (line[p] >= 0.0) & (line[p] <= top)
    return 0 if inside == count else count, count


@inner
def _clamped(value: float, top: float) -> float:
    value = value if value > 0.0 else 0.0  # NaN fails the comparison, and so becomes 0.
    return value if value < top else top


@inner
def _clamp(line: np.ndarray, first: int, stop: int, top: float) -> None:
    for p in range(first, stop):
        line[p] = _clamped(line[p], top)


@inner
def _reflect(line: np.ndarray, first: int, stop: int, top: float, margin: float) -> None:
    period = 2.0 * (top + 2.0 * margin)
    frequency = 1.0 / period
    for p in range(first, stop):
        distance = line[p] + margin
        line[p] = _clamped(abs(distance - period * np.rint(distance * frequency)) - margin, top)


@inner
def _mark(first: int, stop: int, begun: bool, blend: np.ndarray) -> None:
    """Flag the chunks that a span touches, and start each with weight 1 and no fill. Other chunks are skipped."""
    if not begun:
        for chunk in range(BLOCK // CHUNK):
            blend[2, chunk] = 0.0
    for chunk in range(uint64(first // CHUNK), uint64((stop - 1) // CHUNK + 1)):
        if blend[2, chunk] == 0.0:
            blend[2, chunk] = 1.0
            for p in range(uint64(CHUNK)):
                blend[0, chunk * uint64(CHUNK) + p], blend[1, chunk * uint64(CHUNK) + p] = 1.0, 0.0


@inner
def _fade(line: np.ndarray, first: int, stop: int, top: float, fill: float, sharp: bool, blend: np.ndarray) -> None:
    """Interpolating towards a constant equals sampling the edge and blending, so the loads need no bounds tests."""
    if fill != 0:
        for p in range(first, stop):
            lost = blend[0, p] * (1.0 - _kept(line[p], top, sharp))
            blend[1, p] += lost * fill if lost > 0.0 else 0.0  # A fill of NaN must not reach the voxels inside.
    for p in range(first, stop):
        point = line[p]
        blend[0, p] *= _kept(point, top, sharp)
        line[p] = _clamped(point, top)


@inner
def _kept(point: float, top: float, sharp: bool) -> float:
    point = np.rint(point) if sharp else point
    kept = 1.0 - abs(point - _clamped(point, top))
    return kept if kept > 0.0 else 0.0
