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


def is_label_map(values: np.ndarray) -> bool:
    """Tell classes from whole-numbered intensities: classes are few, or else they come in patches."""
    values = np.where(np.isfinite(values), values, 0)
    if values.dtype.kind == "f" and (np.any(values != np.round(values)) or np.abs(values).max() > 2**53):
        return False
    if np.unique(values).size <= _FEW_VALUES:
        return True
    foreground = values != values.min()
    same = sum(np.count_nonzero(foreground & (values == np.roll(values, 1, axis))) for axis in range(values.ndim))
    return bool(same > 0.5 * values.ndim * np.count_nonzero(foreground))


def is_membership(channels: np.ndarray) -> bool:
    """Tell whether the channels are masks, or probabilities that add up to 1."""
    finite = channels[np.isfinite(channels)]
    return bool(np.all((finite == 0) | (finite == 1))) or _adds_up_to_one(channels)


def classes_of(channels: np.ndarray) -> np.ndarray:
    """Reduce channel-first masks, probabilities or logits to a label map.

    Channels that exclude each other give the index of the largest. Masks and probabilities that do not add up to 1
    have no background channel, so channel ``j`` becomes class ``j + 1``, and small regions lie on top of large ones.
    """
    scores = np.where(np.isnan(channels), 0, channels)
    if scores.min() < 0 or scores.max() > 1 or _adds_up_to_one(channels) or _is_one_hot_with_background(scores):
        return scores.argmax(axis=0)
    masks = scores >= 0.5
    classes = np.zeros(masks.shape[1:], dtype=np.int64)
    for channel in sorted(range(len(masks)), key=lambda channel: -np.count_nonzero(masks[channel])):
        classes[masks[channel]] = channel + 1
    return classes


def _adds_up_to_one(channels: np.ndarray) -> bool:
    with np.errstate(invalid="ignore"):
        totals = channels.sum(axis=0)
    return not np.any(channels < 0) and bool(np.all(np.abs(totals[np.isfinite(totals)] - 1) < 0.02))


def _is_one_hot_with_background(scores: np.ndarray) -> bool:
    """Padding and thresholds leave voxels in no channel. The colours must not shift by one when that happens."""
    masks = scores >= 0.5
    counts = masks.sum(axis=0)
    claimed = np.count_nonzero(counts)
    exclusive = np.count_nonzero(counts > 1) <= 0.05 * claimed
    return bool(exclusive and claimed >= 0.25 * counts.size and np.count_nonzero(masks[0]) >= 0.5 * claimed)
