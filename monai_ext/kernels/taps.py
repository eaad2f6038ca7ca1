"""Which source voxels each output position reads along one axis, and with what weights."""

from typing import Any, NamedTuple

import numpy as np


class Taps(NamedTuple):
    """Position ``p`` is ``sum(weight[t, p] * line[voxel[t, p]])`` over ``t``, with weights that add up to 1.

    Where ``share`` is given, only that share of the value is kept, and the rest is the fill.
    """

    voxel: np.ndarray
    weight: np.ndarray
    share: np.ndarray | None = None

    def pick(self, positions: "Taps") -> "Taps":
        """These taps at the whole positions that single-tap ``positions`` reads, as a crop or pad after them."""
        chosen = positions.voxel[0]
        return Taps(self.voxel[:, chosen], self.weight[:, chosen], positions.share)


def confine(points: Any, size: int, padding: str, sharp: bool) -> tuple[Any, Any]:
    """Bring coordinates into ``[0, size - 1]`` as the sampler does. Takes NumPy arrays and torch tensors alike.

    Returns them, and for "zeros" padding the share of each value that is not fill.
    """
    top, share = size - 1, None
    if padding == "zeros":
        at = points.round() if sharp else points
        share = (1 - abs(at - at.clip(0, top))).clip(0, 1)
    elif padding != "border" and top > 0:
        margin = 0.5 if padding == "reflection" else 0.0
        period = 2 * (top + 2 * margin)
        points = abs(points + margin - period * ((points + margin) / period).round()) - margin
    return points.clip(0, top), share


def point_taps(points: np.ndarray, size: int, mode: str, padding: str) -> Taps:
    """Read a line of ``size`` voxels at these coordinates, by "nearest" or "linear"."""
    share = None
    if not (points.min() >= 0 and points.max() <= size - 1):
        finite = np.fmin(np.fmax(points, -1e18), 1e18)  # These two drop NaN.
        points, share = confine(finite, size, padding, mode == "nearest")
    nearest = np.rint(points)
    offset = points - nearest
    if mode == "nearest" or not offset.any():
        return Taps(nearest.astype(np.int64)[None], np.ones((1, len(points))), share)
    index = np.array([nearest, nearest + np.sign(offset)], np.int64)
    return Taps(index, np.array([1 - abs(offset), abs(offset)]), share)


def area_taps(size: int, count: int) -> Taps:
    """Average, with equal weights, all voxels that each of ``count`` equal parts of the line touches."""
    edges = np.arange(count + 1) * size
    first, stop = edges[:-1] // count, -(-edges[1:] // count)
    index = first + np.arange((stop - first).max())[:, None]
    return Taps(np.where(index < stop, index, first), (index < stop) / (stop - first))


def bicubic_taps(points: np.ndarray, size: int) -> Taps:
    """Keys' cubic with a = -0.75 and repeated edges, which is what torch calls bicubic."""
    index = np.floor(points) + np.array([0, 1, -1, 2])[:, None]
    x, a = abs(points - index), -0.75
    weight = np.where(x <= 1, ((a + 2) * x - (a + 3)) * x * x + 1, a * (x - 1) * (x - 2) ** 2)
    return Taps(index.clip(0, size - 1).astype(np.int64), weight)


def fill_margins(out: Any, taps: list[Taps], fill: float) -> None:
    """Blend the fill into a (C, ...) array or tensor, in place, where the taps' shares ask for it."""
    for axis, (_, _, share) in enumerate(taps, start=1):
        if share is None:
            continue
        planes = out.swapaxes(0, axis)
        for start, stop in np.flatnonzero(np.diff(share == 0, prepend=False, append=False)).reshape(-1, 2):
            planes[start:stop] = fill
        for position in np.flatnonzero((share > 0) & (share < 1)):
            planes[position] = planes[position] * float(share[position]) + float(1 - share[position]) * fill
