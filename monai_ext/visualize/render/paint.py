"""Put classes, errors and heat on a slice. Each function returns new bytes of shape (row, column, 3)."""

import functools

import numpy as np

from monai_ext.visualize.inputs.overlaps import Overlaps
from monai_ext.visualize.render.palette import PALETTE, palette_indices

ERROR_COLORS = {"missed": (48, 120, 255), "extra": (255, 48, 64), "wrong class": (255, 232, 64)}
_FILL_OPACITY = 0.4
_ERROR_OPACITY = 0.85
_HEAT_OPACITY = 0.8


def with_classes(
    base: np.ndarray, values: np.ndarray, overlaps: Overlaps, *, fill: bool, width: int, is_cropped: bool = False
) -> np.ndarray:
    """Outline each class just inside its border, so that touching classes both show. The top class fills a pixel.

    The edge of a slice that is cropped is no border.
    """
    pixels, layers = base.copy(), [values]
    if fill:
        inside = values != 0
        _blend(pixels, inside, PALETTE[palette_indices(overlaps.on_top(values[inside]))], _FILL_OPACITY)
    if overlaps.members:
        own = (
            overlaps.mask_of(values, number) * number for number in overlaps.classes_among(np.unique(values).tolist())
        )
        layers = sorted(own, key=np.count_nonzero, reverse=True)
    for classes in layers:
        where = np.flatnonzero(_borders(classes, width, is_cropped))
        pixels.reshape(-1, 3)[where] = PALETTE[palette_indices(classes.ravel()[where])]
    return pixels


def error_masks(truth: np.ndarray, predicted: np.ndarray, overlaps: Overlaps) -> dict[str, np.ndarray]:
    """A pixel that lacks a class is missed, one that has a class too many is extra, and one that does both is wrong."""
    wrong = truth != predicted
    lacks, adds = wrong & (truth != 0), wrong & (predicted != 0)
    if overlaps.members:
        lacks, adds = np.zeros((2, *truth.shape), bool)
        for number in overlaps.classes_among(np.union1d(truth[wrong], predicted[wrong]).tolist()):
            true, found = overlaps.mask_of(truth, number), overlaps.mask_of(predicted, number)
            lacks, adds = lacks | (true > found), adds | (found > true)
    return {"missed": lacks & ~adds, "extra": adds & ~lacks, "wrong class": lacks & adds}


def with_errors(base: np.ndarray, masks: dict[str, np.ndarray]) -> np.ndarray:
    pixels = base.copy()
    for name, mask in masks.items():
        _blend(pixels, mask, np.array(ERROR_COLORS[name]), _ERROR_OPACITY)
    return pixels


def with_heat(base: np.ndarray, levels: np.ndarray, *, signed: bool) -> np.ndarray:
    """Let the image show through where the heat is low, or near zero if it has both signs."""
    strength = np.abs(np.linspace(-1, 1, 256)) if signed else np.linspace(0, 1, 256)
    opacity = (_HEAT_OPACITY * np.clip(2 * strength - 0.02, 0, 1)).astype(np.float32)[levels][..., None]
    return (base * (1 - opacity) + heat_colors(signed)[levels] * opacity + 0.5).astype(np.uint8)


@functools.cache
def heat_colors(signed: bool) -> np.ndarray:
    from matplotlib import colormaps  # Slow to import, and most pictures do without.

    return colormaps["coolwarm" if signed else "inferno"](np.linspace(0, 1, 256), bytes=True)[:, :3]


def _borders(classes: np.ndarray, width: int, is_cropped: bool) -> np.ndarray:
    padded = np.pad(classes, width, "edge") if is_cropped else np.pad(classes, width)
    edge = np.zeros(classes.shape, bool)
    rows, columns = classes.shape
    for down in range(2 * width + 1):
        for across in range(2 * width + 1):
            if 0 < abs(down - width) + abs(across - width) <= width:
                edge |= padded[down : down + rows, across : across + columns] != classes
    return edge & (classes != 0)


def _blend(pixels: np.ndarray, mask: np.ndarray, colors: np.ndarray, opacity: float) -> None:
    flat, where = pixels.reshape(-1, 3), np.flatnonzero(mask)
    flat[where] = flat.take(where, axis=0) * np.float32(1 - opacity) + (colors * opacity + 0.5).astype(np.float32)
