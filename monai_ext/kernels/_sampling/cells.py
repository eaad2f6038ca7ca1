"""From a vector of points to the source's cells: first the padding, then whole and fractional parts.

Points are three vectors of float32 or float64, and ``axes`` has an `Axis` for each.
"""

from typing import Any, NamedTuple

import numpy as np

from monai_ext.kernels._support.jit import strict_inlined
from monai_ext.kernels._support.vectors import cast, every, floor, rint, select, store

ZEROS, BORDER, REFLECTION, MIRROR = range(4)
PADDINGS = {"zeros": ZEROS, "border": BORDER, "reflection": REFLECTION, "mirror": MIRROR}

_BELOW_ONE = 1 - 2.0**-24  # The last float32.


class Axis(NamedTuple):
    """The constants of one axis of a grid, whose points count from the index ``origin``."""

    origin: float
    low: float  # The points on the first and the last voxel.
    high: float
    last_cell: float
    middle: float  # The rest describe the reflection.
    period: float
    frequency: float
    twice_low_wall: float
    twice_high_wall: float


@strict_inlined
def axes_of(sizes: np.ndarray, origins: Any, padding: int, real: Any) -> Any:
    margin = 0.5 if padding == REFLECTION else 0.0
    x, y, z = origins
    return _axis(sizes[0], x, margin, real), _axis(sizes[1], y, margin, real), _axis(sizes[2], z, margin, real)


@strict_inlined
def _axis(size: float, origin: float, margin: float, real: Any) -> Axis:
    low, high, period = 0 - origin, size - 1 - origin, 2 * (size - 1 + 2 * margin)
    walls = real(2 * (low - margin)), real(2 * (high + margin))
    reflection = real((low + high) / 2), real(period), real(1 / max(period, 1.0)), *walls
    return Axis(real(origin), real(low), real(high), real(max(size - 2, 0.0)), *reflection)


@strict_inlined
def are_inside(points: Any, axes: Any) -> bool:
    """NaN counts as outside."""
    (x, y, z), (a, b, c) = points, axes
    return every((x >= a.low) & (y >= b.low) & (z >= c.low) & (x <= a.high) & (y <= b.high) & (z <= c.high))


@strict_inlined
def confined(points: Any, axes: Any, padding: int, sharp: bool, shares: np.ndarray, at: int, count: int) -> Any:
    """The points, brought inside by the padding.

    For "zeros", ``shares`` gets the share of each value that is not fill, and a ``sharp`` edge has no partial ones.
    Interpolating towards a constant equals sampling the edge and blending, so the loads need no bounds tests.
    """
    (x, y, z), (a, b, c) = points, axes
    if padding == ZEROS:
        store(shares, at, _kept(x, a, sharp) * _kept(y, b, sharp) * _kept(z, c, sharp), count)
    elif padding != BORDER:
        x, y, z = _reflected(x, a), _reflected(y, b), _reflected(z, c)
    return _clamped(x, a.low, a.high), _clamped(y, b.low, b.high), _clamped(z, c.low, c.high)


@strict_inlined
def _kept(point: Any, axis: Axis, sharp: bool) -> Any:
    point = rint(point + axis.origin) - axis.origin if sharp else point
    kept = 1 - abs(point - _clamped(point, axis.low, axis.high))
    return select(kept > 0, kept, 0)


@strict_inlined
def _reflected(point: Any, axis: Axis) -> Any:
    """The result is exact, and a point between the two walls stays as it is."""
    point = point - axis.period * rint((point - axis.middle) * axis.frequency)
    return _clamped(point, axis.twice_low_wall - point, axis.twice_high_wall - point)


@strict_inlined
def _clamped(value: Any, low: Any, high: Any) -> Any:
    value = select(value > low, value, low)  # NaN fails the comparison, and so becomes `low`.
    return select(value < high, value, high)


@strict_inlined
def locate(points: Any, axes: Any, strides: Any, offsets: Any, fractions: Any, at: int, narrows: bool) -> None:
    """Store the offset of the first of the eight voxels around each point, and how far into that cell the point lies.

    With no ``fractions``, it is the offset of the nearest voxel. A tie goes to the even index, as in torch.
    ``narrows`` says that the points are float64 and the fractions float32.
    """
    (x, y, z), (a, b, c), index = points, axes, offsets.dtype
    if len(fractions):
        i = _split(x, a, fractions[0], at, narrows)
        j = _split(y, b, fractions[1], at, narrows)
        k = _split(z, c, fractions[2], at, narrows)
    else:
        i, j, k = rint(x + a.origin), rint(y + b.origin), rint(z + c.origin)
    store(offsets, at, cast(i, index) * strides[0] + cast(j, index) * strides[1] + cast(k, index))


@strict_inlined
def _split(point: Any, axis: Axis, fractions: np.ndarray, at: int, narrows: bool) -> Any:
    """A fraction just below 1 must not round to 1: the voxel with the tiny weight may be the only one that is not 0."""
    whole = floor(point + axis.origin)
    whole = select(whole < axis.last_cell, whole, axis.last_cell)
    fraction = point - (whole - axis.origin)
    if narrows:
        fraction = select(fraction < 1, select(fraction < _BELOW_ONE, fraction, _BELOW_ONE), fraction)
    store(fractions, at, fraction)
    return whole
