"""Label maps, one-hot masks and scores to classes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from monai_ext.visualize.inputs.arrays import thinned

ClassNames = Sequence[str] | Mapping[int, str] | None

_FEW_VALUES = 32


def class_name(names: ClassNames, number: int) -> str:
    known: Mapping[Any, str] = names if isinstance(names, Mapping) else dict(enumerate(() if names is None else names))
    return str(known.get(number, known.get(str(number), f"class {number}")))  # JSON has only text for keys.


def numbered_names(names: ClassNames, channels: int, background: bool) -> ClassNames:
    """Names go by class number. But a name for each channel, where none is the background, starts with class 1."""
    if names is None or isinstance(names, Mapping) or len(names) != channels or (background and channels > 1):
        return names
    return names if str(names[0]).casefold() == "background" else {0: "background"} | dict(enumerate(names, 1))


def is_whole(values: np.ndarray) -> bool:
    """Tell whether every finite value is a whole number."""
    if values.dtype.kind != "f":
        return True
    few = thinned(values, values.ndim)
    few = few[np.isfinite(few)]
    if np.any((few != np.rint(few)) | (np.abs(few) > 2**53)):
        return False
    return not any(np.any(part > np.floor(part)) for part in np.array_split(values, 8, _slowest_axis(values)))


def compact(channels: np.ndarray) -> np.ndarray:
    """Return one channel of floats as uint8 if that changes no value, which makes later checks cheap."""
    if channels.dtype.kind != "f" or len(channels) > 1 or not is_whole(thinned(channels, channels.ndim)):
        return channels
    with np.errstate(invalid="ignore"):
        small = channels.astype(np.uint8)
    return small if np.array_equal(small, channels) else channels


def is_label_map(values: np.ndarray) -> bool:
    """Tell classes from whole-numbered intensities: classes are few, or else they come in patches."""
    if not is_whole(values):
        return False
    few = thinned(values, values.ndim)
    if np.unique(few[np.isfinite(few)]).size <= _FEW_VALUES:
        return True
    values = np.where(np.isfinite(values), values, 0)
    foreground = values != values.min()
    same = sum(np.count_nonzero(foreground & (values == np.roll(values, 1, axis))) for axis in range(values.ndim))
    return bool(same > 0.5 * values.ndim * np.count_nonzero(foreground))


def holds_classes(channels: np.ndarray) -> bool:
    """Tell whether channel-first values are a label map, masks or probabilities that add up to 1."""
    return is_membership(channels) if len(channels) > 1 else is_label_map(channels[0])


def is_segmentation(channels: np.ndarray) -> bool:
    """Like `holds_classes`, but allow for the soft edges that linear interpolation gives a mask."""
    if holds_classes(channels):
        return True
    inside = channels[channels > 0]
    flat = np.abs(inside - np.rint(inside)) < 1e-3
    return bool(np.count_nonzero(flat & (inside > 0.5)) > 0.1 * inside.size) and is_label_map(np.rint(channels[0]))


def is_membership(channels: np.ndarray) -> bool:
    """Tell whether the channels are masks, or probabilities that add up to 1."""
    channels = thinned(channels, channels.ndim - 1)
    finite = channels[np.isfinite(channels)]
    return bool(np.all((finite == 0) | (finite == 1))) or _adds_up_to_one(channels)


def has_background(channels: np.ndarray) -> bool:
    """Tell classes that exclude each other, with background in channel 0, from masks that each stand alone."""
    channels = thinned(channels, channels.ndim - 1)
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
    classes = np.zeros_like(channels[0], dtype=np.min_scalar_type(len(channels)))
    if background:
        # Several times faster than argmax over the slowest axis, and NaN never wins.
        best = np.fmax(channels[0], -np.inf) if channels.dtype.kind == "f" else channels[0].copy(order="K")
        for number, channel in enumerate(channels[1:], 1):
            np.maximum(classes, (channel > best) * classes.dtype.type(number), out=classes)
            np.fmax(best, channel, out=best)
        return classes
    masks = masks_of(channels)
    for channel in np.argsort([-np.count_nonzero(mask) for mask in masks], kind="stable"):
        classes[masks[channel]] = channel + 1
    return classes


def masks_of(channels: np.ndarray) -> np.ndarray:
    """Return where each channel of masks, probabilities or logits is more likely than not."""
    return channels > (0 if _are_logits(channels) else 0.5)


def label_map(channels: np.ndarray, background: bool, *, predicted: bool) -> np.ndarray:
    """Reduce any channel-first segmentation to whole numbers.

    A lone channel that is not whole is a probability or logit if it was predicted, and else a blurred label map.
    """
    if len(channels) > 1:
        return classes_of(channels, background)
    values = compact(channels)[0]
    if values.dtype.kind != "f":
        return values
    if not is_whole(values):
        if predicted:
            return masks_of(values).view(np.uint8)
        values = np.rint(values)
    values = np.where(np.isfinite(values), values, 0)
    return values.astype(np.uint8 if values.min() >= 0 and values.max() <= 255 else np.int64)


def class_numbers(maps: Iterable[np.ndarray]) -> list[int]:
    """Return 0, and then the other values of the label maps in rising order."""
    present: set[int] = set()
    for values in maps:
        flat = values.ravel(order="K")
        starts = np.append(flat[1:][flat[1:] != flat[:-1]], flat[0])  # Runs are far fewer than voxels.
        present.update(map(int, np.unique(starts)))
    return [0, *sorted(present - {0})]


def renumbered(values: np.ndarray, numbers: list[int]) -> np.ndarray:
    """Replace each value of a label map by its index in the result of `class_numbers`."""
    dtype = np.min_scalar_type(len(numbers) - 1)
    if numbers == list(range(len(numbers))):
        return values.astype(dtype, order="C")
    rows, others = np.zeros(values.shape, dtype), np.array(numbers[1:])
    for row, layer in zip(rows, values, strict=True):
        inside = layer != 0
        row[inside] = 1 + np.searchsorted(others, layer[inside])
    return rows


def first_is_background(label: np.ndarray | None, prediction: np.ndarray | None) -> bool:
    """Tell whether channel 0 is the background, from the label or, without one, from the prediction."""
    known = prediction if label is None else label
    return known is None or len(known) == 1 or has_background(known)


def _slowest_axis(values: np.ndarray) -> int:
    return int(np.argmax(np.abs(values.strides) * (np.array(values.shape) > 1)))


def _are_logits(channels: np.ndarray) -> bool:
    return bool(np.any(channels < -0.01) or np.any(channels > 1.01))


def _adds_up_to_one(channels: np.ndarray) -> bool:
    with np.errstate(invalid="ignore"):
        totals = channels.sum(axis=0)
    return not np.any(channels < 0) and bool(np.all(np.abs(totals[np.isfinite(totals)] - 1) < 0.02))
