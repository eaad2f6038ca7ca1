"""Put classes, errors and heat on a slice. Each function returns new bytes of shape (row, column, 3)."""

import functools

import numpy as np

from monai_ext.visualize.render.palette import PALETTE, palette_indices

ERROR_COLORS = {"missed": (48, 120, 255), "extra": (255, 48, 64), "wrong class": (255, 232, 64)}
_FILL_OPACITY = 0.4
_ERROR_OPACITY = 0.85
_HEAT_OPACITY = 0.8


def with_classes(base: np.ndarray, classes: np.ndarray, *, fill: bool, width: int) -> np.ndarray:
    """Outline each class just inside its border, so that touching classes both show."""
    pixels = base.copy()
    inside = classes != 0
    if fill:
        _blend(pixels, inside, PALETTE[palette_indices(classes[inside])], _FILL_OPACITY)
    padded = np.pad(classes, width)
    edge = np.zeros_like(inside)
    rows, columns = classes.shape
    for down in range(2 * width + 1):
        for across in range(2 * width + 1):
            if 0 < abs(down - width) + abs(across - width) <= width:
                edge |= padded[down : down + rows, across : across + columns] != classes
    where = np.flatnonzero(edge & inside)
    pixels.reshape(-1, 3)[where] = PALETTE[palette_indices(classes.ravel()[where])]
    return pixels


def error_masks(truth: np.ndarray, predicted: np.ndarray) -> dict[str, np.ndarray]:
    wrong = truth != predicted
    missed, extra = wrong & (predicted == 0), wrong & (truth == 0)
    return {"missed": missed, "extra": extra, "wrong class": wrong & ~missed & ~extra}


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


def _blend(pixels: np.ndarray, mask: np.ndarray, colors: np.ndarray, opacity: float) -> None:
    flat, where = pixels.reshape(-1, 3), np.flatnonzero(mask)
    flat[where] = flat.take(where, axis=0) * np.float32(1 - opacity) + (colors * opacity + 0.5).astype(np.float32)
