"""Intensities to grey levels."""

import numpy as np

_TAIL = 0.005  # The share of voxels at each end that may be outliers.
_REACH = 0.25  # How far past the other voxels' range, as a share of it, a value is still no outlier.


def robust_range(values: np.ndarray) -> tuple[float, float]:
    """Return the least and greatest finite value that is no outlier, whatever the order of the values."""
    finite = values[np.isfinite(values)]
    if finite.size == 0:
        return 0.0, 0.0
    # A sparse image is nearly all its median. Counting that in would make outliers of the whole foreground.
    median = np.partition(finite, finite.size // 2)[finite.size // 2]
    rest = finite[finite != median]
    tail = max(1, int(rest.size * _TAIL))
    if rest.size <= 2 * tail:
        return float(finite.min()), float(finite.max())
    rest.partition((tail, rest.size - 1 - tail))
    low, high = float(min(rest[tail], median)), float(max(rest[-1 - tail], median))
    reach = (high - low) * _REACH
    ends = np.concatenate([rest[:tail], rest[-tail:]]).astype(np.float64)
    ends = ends[(ends >= low - reach) & (ends <= high + reach)]
    return float(ends.min(initial=low)), float(ends.max(initial=high))


def grey_levels(values: np.ndarray) -> np.ndarray:
    """Spread the robust range over 0 to 255. NaN is black; a constant image is white unless it is zero."""
    low, high = robust_range(values)
    if low == high:
        return np.where(np.isfinite(values) & (values != 0), 255, 0).astype(np.uint8)
    return _levels(values, low, high)


def rgb_levels(values: np.ndarray) -> np.ndarray:
    """Keep colours that are bytes or lie between 0 and 1, and window any others with one range for all channels."""
    if values.dtype == np.uint8 and values.max() > 1:
        return values
    low, high = robust_range(values)
    return _levels(values, 0.0, 1.0) if low >= 0 and high <= 1 else grey_levels(values)


def _levels(values: np.ndarray, low: float, high: float) -> np.ndarray:
    shares = values.astype(np.float64)
    np.fmin(np.fmax(shares, low, out=shares), high, out=shares)  # fmax turns NaN into `low`.
    shares -= low
    shares /= high - low
    shares *= 255
    return shares.astype(np.uint8)
