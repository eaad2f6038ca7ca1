"""Label maps, one-hot masks and scores to classes, and classes to colours."""

import colorsys

import numpy as np

_FEW_VALUES = 32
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


def is_whole(values: np.ndarray) -> bool:
    """Tell whether every finite value is a whole number."""
    if values.dtype.kind != "f":
        return True
    finite = values[np.isfinite(values)]
    return bool(np.all((finite == np.round(finite)) & (np.abs(finite) <= 2**53)))


def is_label_map(values: np.ndarray) -> bool:
    """Tell classes from whole-numbered intensities: classes are few, or else they come in patches."""
    if not is_whole(values):
        return False
    values = np.where(np.isfinite(values), values, 0)
    if np.unique(values).size <= _FEW_VALUES:
        return True
    foreground = values != values.min()
    same = sum(np.count_nonzero(foreground & (values == np.roll(values, 1, axis))) for axis in range(values.ndim))
    return bool(same > 0.5 * values.ndim * np.count_nonzero(foreground))


def is_membership(channels: np.ndarray) -> bool:
    """Tell whether the channels are masks, or probabilities that add up to 1."""
    finite = channels[np.isfinite(channels)]
    return bool(np.all((finite == 0) | (finite == 1))) or _adds_up_to_one(channels)


def has_background(channels: np.ndarray) -> bool:
    """Tell classes that exclude each other, with background in channel 0, from masks that each stand alone."""
    if _are_logits(channels) or _adds_up_to_one(channels):
        return True
    # Padding leaves voxels of a one-hot mask in no channel. Channel 0 still holds most of the others.
    masks = channels >= 0.5
    counts = masks.sum(axis=0)
    claimed = np.count_nonzero(counts)
    exclusive = np.count_nonzero(counts > 1) <= 0.05 * claimed
    return bool(exclusive and claimed >= 0.25 * counts.size and np.count_nonzero(masks[0]) >= 0.5 * claimed)


def classes_of(channels: np.ndarray, background: bool) -> np.ndarray:
    """Reduce channel-first masks, probabilities or logits to a label map.

    With a background channel, the largest channel wins. Without one, channel ``j`` is class ``j + 1`` wherever it is
    more likely than not, and small regions lie on top of large ones.
    """
    if background:
        return np.where(np.isnan(channels), -np.inf, channels).argmax(axis=0)
    masks = channels > (0 if _are_logits(channels) else 0.5)
    classes = np.zeros(masks.shape[1:], dtype=np.int64)
    for channel in np.argsort([-np.count_nonzero(mask) for mask in masks], kind="stable"):
        classes[masks[channel]] = channel + 1
    return classes


def _are_logits(channels: np.ndarray) -> bool:
    return bool(np.any((channels < -0.01) | (channels > 1.01)))


def _adds_up_to_one(channels: np.ndarray) -> bool:
    with np.errstate(invalid="ignore"):
        totals = channels.sum(axis=0)
    return not np.any(channels < 0) and bool(np.all(np.abs(totals[np.isfinite(totals)] - 1) < 0.02))
