"""One class's largest error, enlarged."""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from monai_ext.visualize.geometry.space import Plane, Space
from monai_ext.visualize.overlay import Overlay
from monai_ext.visualize.render.layout import Legend, Panel, sheet
from monai_ext.visualize.render.text import WHITE, Color

_SIZE, _TEXT_SIZE = 210, 19
_SURROUNDINGS = 1.5  # The box that is drawn, as a multiple of the error's longest side.
_ZOOM = 5  # For a small error.
_VOXELS = (32, 100)  # The least and most along the side of a small error's box, whatever the zoom.
_RING = 0.12  # Its radius, as a share of a panel's size.


class CloseUp(NamedTuple):
    """The picture has no legend. Its colours are listed here, each with its name."""

    picture: Image.Image
    classes: dict[int, tuple[str, Color]]
    errors: dict[str, Color]


def close_up(overlay: Overlay, number: int) -> CloseUp:
    """Draw three planes through the class's largest error with a ring about it, after the whole slice that they cut.

    The class is filled and the others are outlined. The row of errors has only its own.
    """
    scene, whole = overlay._scene, overlay._space(_SIZE)
    point, low, high = scene.focus("error", number)
    least = np.clip(whole.extent.max() / _ZOOM, *scene.image.spacing.min() * np.array(_VOXELS))
    near = whole.around((low + high) / 2, max(_SURROUNDINGS * (high - low).max(), least))
    legend, rows = overlay._legend(near), dict[str, list[Panel]]()
    is_enlarged = not np.allclose(near.extent, whole.extent)
    for space, axis in [*[(whole, 2)] * is_enlarged, (near, 2), (near, 1), (near, 0)]:
        plane = space.plane(axis, point[axis])
        caption = "Whole slice" if space is whole else overlay._caption(plane)
        drawn = scene.class_rows(plane, legend, number, with_others=space is near)
        for name, pixels in drawn.items():
            marked = _framed(pixels, plane, near) if space is whole else _ringed(pixels, plane, point)
            rows.setdefault(name, []).append(Panel(marked, caption, overlay._letters(plane)))
            caption = ""
    footer = Legend(pixels_per_mm=legend.pixels_per_mm, notes=legend.notes)
    return CloseUp(sheet(list(rows.items()), "", footer, _SIZE, _TEXT_SIZE), legend.classes, legend.errors)


def _ringed(pixels: np.ndarray, plane: Plane, point: np.ndarray) -> np.ndarray:
    picture, (row, column), radius = Image.fromarray(pixels), plane.pixel(point), _RING * _SIZE
    for color, reach, width in (((0, 0, 0), radius + 1, 4), (WHITE, radius, 2)):  # It shows on bone and on air.
        ImageDraw.Draw(picture).ellipse([column - reach, row - reach, column + reach, row + reach], None, color, width)
    return np.asarray(picture)


def _framed(pixels: np.ndarray, plane: Plane, near: Space) -> np.ndarray:
    picture, corners = Image.fromarray(pixels), [plane.pixel(near.low), plane.pixel(near.low + near.extent)]
    (top, left), (bottom, right) = np.sort(corners, axis=0).clip(0, np.subtract(plane.shape, 1)).tolist()
    ImageDraw.Draw(picture).rectangle([left, top, right, bottom], None, WHITE, 2)
    return np.asarray(picture)
