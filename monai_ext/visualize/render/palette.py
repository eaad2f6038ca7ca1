"""The colour of each class."""

import colorsys

import numpy as np

_GOLDEN_TURN = 0.381966
# Black, then the seven colours that Okabe and Ito chose to stay distinct under colour blindness.
_FIRST_COLORS = ["000000", "e69f00", "56b4e9", "009e73", "f0e442", "0072b2", "d55e00", "cc79a7"]


def _palette() -> np.ndarray:
    colors = [list(bytes.fromhex(color)) for color in _FIRST_COLORS]
    for index in range(len(colors), 256):
        shade = colorsys.hsv_to_rgb(index * _GOLDEN_TURN % 1, (0.9, 0.45, 0.7)[index % 3], (1.0, 0.8)[index % 2])
        colors.append([round(255 * part) for part in shade])
    return np.array(colors, dtype=np.uint8)


PALETTE = _palette()


def palette_indices(classes: np.ndarray) -> np.ndarray:
    """Return each voxel's row of `PALETTE`. Only class 0 and non-finite values are black; colours repeat after 255."""
    if classes.dtype == np.uint8:
        return classes
    whole = np.where(np.isfinite(classes), classes, 0).astype(np.int64)
    return np.where(whole == 0, 0, (whole - 1) % 255 + 1).astype(np.uint8)
