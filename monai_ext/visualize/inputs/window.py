"""Intensities to grey levels."""

from collections.abc import Sequence

import numpy as np

from monai_ext.errors import InputError
from monai_ext.visualize.inputs.arrays import thinned

# The Hounsfield units that are black and white.
CT_WINDOWS = {
    "abdomen": (-160.0, 240.0),
    "bone": (-500.0, 1300.0),
    "brain": (0.0, 80.0),
    "liver": (-45.0, 105.0),
    "lung": (-1350.0, 150.0),
    "mediastinum": (-125.0, 225.0),
}
_AIR = -1024.0
_LUNG = -400.0  # Fat is brighter than this, and lung darker.
_HEADROOM = 1.15  # Keeps the brightest tissue off pure white, on which outlines are hard to see.
_TAIL = 0.005  # The share of voxels at each end that may be outliers.
_REACH = 0.25  # How far past the other voxels' range, as a share of it, a value is still no outlier.


def robust_range(values: np.ndarray) -> tuple[float, float]:
    """Return the least and greatest finite value that is no outlier, whatever the order of the values."""
    finite = values[np.isfinite(values)].astype(np.result_type(values, np.float32), copy=False)
    if finite.size == 0:
        return 0.0, 0.0
    finite.sort()  # For floats this is several times faster than a partition, which a constant background slows.
    # In a sparse image nearly all voxels equal the median. Counting them would make the foreground outliers.
    median = finite[finite.size // 2]
    rest = finite[finite != median]
    tail = max(1, int(rest.size * _TAIL))
    if rest.size <= 2 * tail:
        return float(finite[0]), float(finite[-1])
    low, high = float(min(rest[tail], median)), float(max(rest[-1 - tail], median))
    reach = (high - low) * _REACH
    ends = np.concatenate([rest[:tail], rest[-tail:]]).astype(np.float64)
    ends = ends[(ends >= low - reach) & (ends <= high + reach)]
    return float(ends.min(initial=low)), float(ends.max(initial=high))


def checked_window(window: str | Sequence[float] | None) -> tuple[float, float] | None:
    """Return the values that are black and white, from a preset's name or a pair."""
    if window is None:
        return None
    if isinstance(window, str) and window in CT_WINDOWS:
        return CT_WINDOWS[window]
    pair = np.asarray(window)
    if pair.shape != (2,) or pair.dtype.kind not in "iuf" or not np.isfinite(pair).all() or pair[0] >= pair[1]:
        raise InputError(f"window must be (low, high) or one of {', '.join(CT_WINDOWS)}, not {window!r}")
    return float(pair[0]), float(pair[1])


def contrast_range(values: np.ndarray) -> tuple[float, float]:
    """Return a window that clips the histogram's tails for contrast, and is never empty."""
    few = thinned(values, values.ndim)
    low, high = robust_range(few)
    if low == high:  # The sample may have missed a small object.
        few = values
        low, high = robust_range(few)
    if low == high:
        return (0.0, 1.0) if high == 0 else (high - abs(high), high)
    if low < 1.1 * _AIR and np.mean(np.abs(few - np.float32(_AIR)) < 75) > 0.05:
        low = _AIR  # CT scanners pad the corners with a value far below that of air.
    few = few[(few >= low) & (few <= high)].astype(np.float64)
    if low < 0 < -low < 0.2 * high and np.mean(few == 0) > 0.25:
        low = 0.0  # Ringing around a masked image would turn its background grey.
    brighter = few[few > low + 0.05 * (high - low)]
    return low, min(high, low + _HEADROOM * (float(np.quantile(brighter, 1 - _TAIL)) - low)) if brighter.size else high


def tissue_window(values: np.ndarray, organ: np.ndarray | None = None) -> str | None:
    """For a CT, name the preset that shows soft tissue, or the lung if that is where the mask ``organ`` lies."""
    if np.mean(np.abs(thinned(values, values.ndim) - np.float32(_AIR)) < 100) < 0.05:
        return None
    return "lung" if organ is not None and organ.any() and np.median(values[organ]) < _LUNG else "abdomen"


def rgb_range(values: np.ndarray) -> tuple[float, float]:
    """Keep colours that are bytes or lie between 0 and 1, and window any others with one range for all channels."""
    if values.dtype == np.uint8 and values.max() > 1:
        return 0.0, 255.0
    low, high = robust_range(values)
    if low >= 0 and high <= 1:
        return 0.0, 1.0
    return (low, high) if low < high else (high - abs(high), high)


def grey_levels(values: np.ndarray) -> np.ndarray:
    """Spread the robust range over 0 to 255. NaN is black; a constant image is white unless it is zero."""
    low, high = robust_range(values)
    if low == high:
        return np.where(np.isfinite(values) & (values != 0), 255, 0).astype(np.uint8)
    return windowed(values, low, high)


def rgb_levels(values: np.ndarray) -> np.ndarray:
    return windowed(values, *rgb_range(values))


def windowed(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Spread the values from low to high over 0 to 255. NaN is black."""
    shares = values.astype(np.float64)
    np.fmin(np.fmax(shares, low, out=shares), high, out=shares)  # fmax turns NaN into `low`.
    shares -= low
    shares /= high - low
    shares *= 255
    return shares.astype(np.uint8)
