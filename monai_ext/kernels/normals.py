"""The normal numbers of a NumPy ``RandomState``, drawn in bulk several times faster than it does.

NumPy uses Marsaglia's polar method: it takes points of a square until one lies in the unit circle, and each such
point gives two numbers. Here a whole MT19937 state goes through each stage at once, so that the stages vectorise.
"""

import numpy as np

from monai_ext.kernels import buffers
from monai_ext.kernels._support.jit import compiled, inner, strict, uint32, uint64
from monai_ext.kernels.mt19937 import WORDS, tempered, twist

_POINTS = WORDS // 4 + 1
_LEAST = 2000  # Below this, saving and restoring the state takes longer than NumPy's draws.


def normal_noise(random: np.random.RandomState, mean: float, std: float, shape: tuple[int, ...]) -> np.ndarray:
    """``random.normal(mean, std, shape).astype(np.float32)``, but for a last bit now and then; the state is exact."""
    noise = buffers.empty(shape, np.float32)
    flat, state = noise.reshape(-1), random.get_state(legacy=False)
    if state["bit_generator"] != "MT19937" or len(flat) < _LEAST or not std >= 0:
        flat[:] = random.normal(mean, std, len(flat))
        return noise
    first = int(state["has_gauss"])  # An odd draw leaves the second number of its pair for the next one.
    stop = len(flat) - (len(flat) - first) % 2
    flat[:first] = mean + std * state["gauss"]
    mt, words, points = state["state"], np.empty(WORDS + 4, np.uint32), np.empty((6, _POINTS))
    mt["pos"] = _draw(mt["key"], mt["pos"], float(mean), float(std), words, points, flat[first:stop])
    random.set_state(state | {"has_gauss": 0, "gauss": 0.0})
    flat[stop:] = random.normal(mean, std, len(flat) - stop)
    return noise


@compiled
def _draw(
    key: np.ndarray, position: int, mean: float, std: float, words: np.ndarray, points: np.ndarray, out: np.ndarray
) -> int:
    """Return the new position in the state. A point takes four words, and leftovers are carried to the next state."""
    held, done = 0, 0
    while True:
        for word in range(uint64(WORDS - position)):
            words[uint64(held) + word] = tempered(key[uint64(position) + word])
        count = (held + WORDS - position) // 4
        _place(words, count, points[0], points[1], points[2])
        wanted, kept, used = (len(out) - done) // 2, 0, 0
        while used < count and kept < wanted:  # Branchless, since rejections cannot be predicted.
            at, to = uint64(used), uint64(kept)
            points[3, to], points[4, to], points[5, to] = points[0, at], points[1, at], points[2, at]
            kept += (points[2, at] < 1.0) & (points[2, at] != 0.0)
            used += 1
        _stretch(points[3], points[4], points[5], mean, std, out[done : done + 2 * kept])
        done += 2 * kept
        if done == len(out):
            return position + 4 * used - held
        held = held + WORDS - position - 4 * count
        for word in range(held):
            words[word] = words[4 * count + word]
        position = 0
        twist(key, np.int64(1))


@strict
def _place(words: np.ndarray, count: int, xs: np.ndarray, ys: np.ndarray, squares: np.ndarray) -> None:
    for point in range(uint64(count)):
        at = uint64(4) * point
        x, y = _signed(words[at], words[at + uint64(1)]), _signed(words[at + uint64(2)], words[at + uint64(3)])
        xs[point], ys[point], squares[point] = x, y, x * x + y * y


@inner
def _signed(high: int, low: int) -> float:
    return (np.int32(high >> uint32(5)) * 2.0**26 + np.int32(low >> uint32(6))) * 2.0**-52 - 1.0


@inner
def _stretch(xs: np.ndarray, ys: np.ndarray, squares: np.ndarray, mean: float, std: float, out: np.ndarray) -> None:
    for point in range(uint64(len(out) // 2)):
        factor = std * np.sqrt(-2.0 * _log(squares[point]) / squares[point])
        out[uint64(2) * point] = mean + factor * ys[point]
        out[uint64(2) * point + uint64(1)] = mean + factor * xs[point]


@inner
def _log(value: float) -> float:
    """The C library's ``log`` would not vectorise. With ``value = m * 2**e`` and ``m`` within √2 of 1, the series
    of ``2 * atanh((m - 1) / (m + 1))`` reaches 1e-15 in nine terms.
    """
    bits = np.float64(value).view(np.uint64) + uint64(0x3FF0000000000000 - 0x3FE6A09E667F3BCD)
    exponent = np.uint64(bits >> uint64(52) | uint64(0x4330000000000000)).view(np.float64) - (2.0**52 + 1023)
    mantissa = np.uint64((bits & uint64(2**52 - 1)) + uint64(0x3FE6A09E667F3BCD)).view(np.float64)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    t = s * s
    series = 1 + t * (
        1 / 3 + t * (1 / 5 + t * (1 / 7 + t * (1 / 9 + t * (1 / 11 + t * (1 / 13 + t * (1 / 15 + t * (1 / 17)))))))
    )
    return exponent * 0.6931471805599453 + 2.0 * s * series
