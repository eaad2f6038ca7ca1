"""Where a block of output voxels lies in the source. No grid is built: a block's coordinates stay in the cache.

Coordinates are float64, so that they stay exact along any axis, unless a `Grid` says that torch's are float32.

A ``route`` holds the matrix, size, padding and fill of each grid on the way to the source, the source's last, and then
the tables of a `Grid`, if one stands in for the matrix. Where a voxel meets a grid's fill, the scratch's
``filled[grid]`` is set, and its ``shares[grid]`` has the share of each value that is not fill.
"""

from typing import Any

import numpy as np

from monai_ext.kernels._sampling.cells import BORDER, REFLECTION, ZEROS, are_inside, axes_of, confined, locate
from monai_ext.kernels._support.jit import float32, float64, inlined, inner, strict_inlined
from monai_ext.kernels._support.vectors import LANES, cast, every, floor, load_vector, store
from monai_ext.kernels.grid import constants_of, finished, product, row_terms

BLOCK = 1024
BUFFER = BLOCK + 48  # Room for a row's last vector, and rows that do not compete for the same cache sets.

_STEPS, _ONES = np.arange(float(LANES)), np.ones(LANES, np.float32)
_CORNER = (0.0, 0.0, 0.0)

Arrays = tuple[np.ndarray, ...]
# A plane of the output, the row and column at which to start, a number of voxels, and the length of a row.
Block = tuple[int, int, int, int, int]


@inlined
def locate_block(route: Any, field: Arrays, block: Block, strides: np.ndarray, sharp: bool, scratch: Arrays) -> None:
    """Fill the offsets and fractions of a block, with every cell inside the source. No later loop checks bounds."""
    (_, sizes, paddings, _, tables), (points, _, _, offsets, fractions) = route, scratch
    steps, is_direct = (strides[1], strides[2]), len(sizes) == 1 and len(field[0]) == 0
    if is_direct and len(tables[0]) and _locate_in_float32(route, block, steps, sharp, scratch):
        return
    place_block(route, field, block, sharp, scratch)
    axes = axes_of(sizes[-1], _CORNER, paddings[-1], float64)
    for at in range(0, block[3], LANES):
        locate(_loaded(points, at), axes, steps, offsets, fractions, at, fractions.itemsize == 4)


@strict_inlined
def _locate_in_float32(route: Any, block: Block, steps: Any, sharp: bool, scratch: Arrays) -> bool:
    """Take a float32 grid to its cells without leaving the registers, and return whether that was possible.

    A float64 finish mostly just scales the product down and up again, so the product is the coordinate, counted from
    the middle of the source. The finish's rounding then matters only to a point on a tie, which few blocks have.
    """
    _, sizes, paddings, _, (positions, _, matrix, _, finish, finish64) = route
    (plane, row, column, count, width), (_, shares, filled, offsets, fractions) = block, scratch
    is_centred, origins, ties = len(finish64) > 0, _CORNER, _CORNER
    if is_centred:
        origins = (_middle(finish64[0]), _middle(finish64[1]), _middle(finish64[2]))
        ties = (_tie(finish64[0], sharp), _tie(finish64[1], sharp), _tie(finish64[2], sharp))
        if min(origins) < 0:
            return False
    table = matrix if is_centred else finish  # A centred grid has no float32 finish, and uses none of these.
    u, v, w = constants_of(table[0]), constants_of(table[1]), constants_of(table[2])
    axes, padding, done = axes_of(sizes[0], origins, paddings[0], float32), paddings[0], 0
    _clear(shares, filled)
    while done < count:
        run, i, j = min(width - column, count - done), positions[0, plane], positions[1, row]
        a, b, c = row_terms(matrix[0], i, j), row_terms(matrix[1], i, j), row_terms(matrix[2], i, j)
        for k in range(0, run, LANES):  # The next row overwrites the lanes that are left over.
            along = load_vector(positions[2], column + k)
            x, y, z = product(along, a), product(along, b), product(along, c)
            if not is_centred:
                x = finished(x, u, finish.dtype, padding == REFLECTION)
                y = finished(y, v, finish.dtype, padding == REFLECTION)
                z = finished(z, w, finish.dtype, padding == REFLECTION)
            elif not every(_is_fractional(x + ties[0]) & _is_fractional(y + ties[1]) & _is_fractional(z + ties[2])):
                return False
            if padding == BORDER or not are_inside((x, y, z), axes):  # Clamping costs less than the test.
                x, y, z = confined((x, y, z), axes, padding, sharp, shares[0], done + k, run - k)
                if padding == ZEROS:
                    filled[0] = True
            locate((x, y, z), axes, steps, offsets, fractions, done + k, False)
        done, row, column = done + run, row + 1, 0
    return True


@strict_inlined
def _middle(finish: np.ndarray) -> float:
    """What a finish adds to the product, or -1 if it does more than that."""
    scale, half, fused_shift, later_shift, _ = constants_of(finish)
    only_adds = (abs(scale * half - 1) < 1e-15 and 0 < half < 2**16) or scale == half == 0
    return half + fused_shift + later_shift if only_adds else -1.0


@strict_inlined
def _tie(finish: np.ndarray, sharp: bool) -> float:
    """What to add to a product to make a whole number of a tie. The axis that a 2D source lacks has none."""
    return _middle(finish) + (0.5 if sharp or finish[1] == 0 else 0.0)


@strict_inlined
def _is_fractional(point: Any) -> Any:
    return floor(point) != point


@inner
def place_block(route: Any, field: Arrays, block: Block, sharp: bool, scratch: Arrays) -> None:
    """Fill the points with a block's coordinates in the source, in float64 and every one within ``[0, size - 1]``."""
    (matrices, sizes, paddings, _, tables), (points, shares, filled, _, _), count = route, scratch, block[3]
    positions32, positions64, matrix32, matrix64, finish32, finish64 = tables
    if len(positions64):
        _walk_grid(positions64, matrix64, finish64, block, points)
    elif len(finish64):
        _walk_grid(positions32, matrix32, finish64, block, points)
    elif len(finish32):
        _walk_grid(positions32, matrix32, finish32, block, points)
    else:
        _walk(matrices[0], block, points)
    if len(field[0]):
        _displace(field, matrices[0], block, points)

    _clear(shares, filled)
    for grid in range(len(matrices)):
        if grid > 0:
            _multiply(matrices[grid], count, points)
        axes, padding = axes_of(sizes[grid], _CORNER, paddings[grid], float64), paddings[grid]
        for at in range(0, count, LANES):
            if not are_inside(_loaded(points, at), axes):
                x, y, z = confined(_loaded(points, at), axes, padding, sharp, shares[grid], at, LANES)
                store(points[0], at, x)
                store(points[1], at, y)
                store(points[2], at, z)
                filled[grid] = padding == ZEROS


@inlined
def _loaded(points: np.ndarray, at: int) -> Any:
    return load_vector(points[0], at), load_vector(points[1], at), load_vector(points[2], at)


@inlined
def _clear(shares: np.ndarray, filled: np.ndarray) -> None:
    for grid in range(len(filled)):
        for at in range(0, BLOCK if filled[grid] else 0, LANES):
            store(shares[grid], at, load_vector(_ONES, 0))
        filled[grid] = False


@strict_inlined
def _walk_grid(positions: np.ndarray, matrix: np.ndarray, finish: np.ndarray, block: Block, points: np.ndarray) -> None:
    for axis in range(3):
        (plane, row, column, count, width), constants, done = block, constants_of(finish[axis]), 0
        while done < count:
            run = min(width - column, count - done)
            terms = row_terms(matrix[axis], positions[0, plane], positions[1, row])
            for k in range(0, run, LANES):
                products = product(load_vector(positions[2], column + k), terms)
                store(points[axis], done + k, finished(products, constants, finish.dtype, constants[4] != 0))
            done, row, column = done + run, row + 1, 0


@inlined
def _walk(matrix: np.ndarray, block: Block, points: np.ndarray) -> None:
    (plane, row, column, count, width), done = block, 0
    while done < count:
        run = min(width - column, count - done)
        for axis in range(3):
            step = matrix[axis, 2]
            origin = matrix[axis, 0] * plane + matrix[axis, 1] * row + step * column + matrix[axis, 3]
            for k in range(0, run, LANES):
                store(points[axis], done + k, origin + step * (load_vector(_STEPS, 0) + k))
        done, row, column = done + run, row + 1, 0


@inlined
def _displace(field: Arrays, matrix: np.ndarray, block: Block, points: np.ndarray) -> None:
    """Add ``matrix @ displacement``. A plane's displacement is a weighted sum of some of the field's planes."""
    (values, first, weights), (plane, row, column, count, width) = field, block
    for component in range(len(values)):
        planes, start = values[component, first[plane] :], row * width + column
        factors = matrix[:, 3 - len(values) + component]
        a, b, c = factors[0], factors[1], factors[2]
        for at in range(0, count, LANES):
            mixed = weights[plane, 0] * load_vector(planes, start + at, count - at)
            for tap in range(1, weights.shape[1]):
                mixed = mixed + weights[plane, tap] * load_vector(
                    planes, tap * planes.shape[1] + start + at, count - at
                )
            (x, y, z), shift = _loaded(points, at), cast(mixed, points.dtype)
            store(points[0], at, x + a * shift)
            store(points[1], at, y + b * shift)
            store(points[2], at, z + c * shift)


@inlined
def _multiply(matrix: np.ndarray, count: int, points: np.ndarray) -> None:
    for at in range(0, count, LANES):
        i, j, k = _loaded(points, at)
        for axis in range(3):
            store(points[axis], at, matrix[axis, 0] * i + matrix[axis, 1] * j + matrix[axis, 2] * k + matrix[axis, 3])
