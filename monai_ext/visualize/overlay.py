"""One case as three planes, a montage or an animation."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from monai_ext._monai.bundles import hide_from_bundles
from monai_ext.checks import at_least, one_of
from monai_ext.errors import InputError
from monai_ext.visualize.encode.gif import color_animation
from monai_ext.visualize.geometry.planes import evenly_spaced
from monai_ext.visualize.geometry.space import Plane, Space, edge_letters
from monai_ext.visualize.inputs.classes import ClassNames, class_name, class_numbers
from monai_ext.visualize.inputs.layers import base_image
from monai_ext.visualize.inputs.window import checked_window
from monai_ext.visualize.render.layout import Legend, Panel, sheet
from monai_ext.visualize.render.scene import Scene

PLANES = ("sagittal", "coronal", "axial")
STYLES = ("outline", "fill")
CONVENTIONS = ("radiological", "neurological")
_MOST_CHANNELS = 4
_MOST_ACROSS = 3


@hide_from_bundles
class Overlay:
    """An image with its label, prediction and heat map, upright and in true proportion.

    Each of the four is an array, tensor, ``MetaTensor`` or nibabel image of one case, with any channels first. The
    last two kinds bring their own affine, so a mask may lie on another grid than its image. With both a label and a
    prediction, the pictures also show the missed and extra voxels.

    Args:
        image: of shape (I, J, K), (C, I, J, K), (H, W) or (C, H, W).
        label: a label map, or a mask for each class. Masks may overlap.
        prediction: a label map, masks, probabilities or logits.
        affine: takes the image's (i, j, k, 1) to RAS millimetres. It replaces the image's own, also in a layer that
            shares that. With none, no directions are claimed.
        heatmap: one channel, which is stretched over the image if it is coarser.
        title: a line above the picture, such as the case's name.
        class_names: by class number, so a list starts with the background. Or one for each channel.
        window: (black, white), or for CT ``abdomen``, ``bone``, ``brain``, ``liver``, ``lung`` or ``mediastinum``.
        style: ``outline`` or ``fill``.
        convention: ``radiological`` has the patient's right on the left, ``neurological`` on the right.
        channels: which of the image's to draw, a row for each. By default the first four.
        rgb: whether three channels are colours. By default they are in 2D.
        background: whether channel 0 of masks or scores is the background. By default the values tell.
        spatial_dims: 2 or 3. By default three axes are a 2D image if the first is 1, or at most 4 with no affine given.

    Example:
        >>> import nibabel
        >>> overlay = Overlay(nibabel.load("head.nii.gz"), nibabel.load("mask.nii.gz"), title="case 7")
        >>> overlay.planes().save("planes.png")
        >>> overlay.montage(plane="coronal", count=6).save("montage.png")
    """

    def __init__(
        self,
        image: Any,
        label: Any = None,
        prediction: Any = None,
        *,
        affine: Any = None,
        heatmap: Any = None,
        title: str = "",
        class_names: ClassNames = None,
        window: str | Sequence[float] | None = None,
        style: str = "outline",
        convention: str = "radiological",
        channels: Sequence[int] | None = None,
        rgb: bool | None = None,
        background: bool | None = None,
        spatial_dims: int | None = None,
    ) -> None:
        self._base = base = base_image(image, affine, spatial_dims)
        self._title = str(title)
        self._fill = one_of("style", style, STYLES) == "fill"
        self._convention = one_of("convention", convention, CONVENTIONS)
        count = len(base.values)
        if rgb is None:
            rgb = channels is None and count == 3 and base.spatial_dims == 2
        channels = range(min(count, 3 if rgb else _MOST_CHANNELS)) if channels is None else channels
        if not len(channels) or not set(channels) <= set(range(count)) or (rgb and len(channels) != 3):
            raise InputError(f"cannot draw channels {list(channels)} of an image with {count}{' as RGB' * rgb}")
        self._notes = ["Orientation unknown"] * base.is_disoriented
        self._notes += [f"{len(channels)} of {count} channels shown"] * (len(channels) < count)
        self._scene = Scene(base, channels, rgb, checked_window(window))
        self._scene.add_results(label, prediction, background, class_names)
        self._notes += ["Some overlaps left out"] * self._scene.overlaps.is_incomplete
        if heatmap is not None:
            self._scene.add_heat(heatmap)

    def planes(
        self, *, through: str | Sequence[float] = "label", size: int = 320, text_size: int | None = None
    ) -> Image.Image:
        """Draw the axial, coronal and sagittal planes, or a 2D image as it is.

        Args:
            through: ``label`` for the largest structure, ``error`` for the largest error, ``center``, or a point in
                RAS millimetres (in voxels if there is no affine).
            size: pixels for the image's longest side. Text and lines grow with it, so use 800 or more for print.
            text_size: pixels for the text, if the picture is to be read at less than its size.
        """
        space = self._space(size)
        legend = self._legend(space)
        if isinstance(through, str):
            point = self._scene.focus(one_of("through", through, ("label", "error", "center"))).point
        elif (point := np.asarray(through, dtype=float)).shape != (3,) or not np.isfinite(point).all():
            raise InputError(f"through must be a name or three finite coordinates, not {through!r}")
        if self._base.spatial_dims == 2:
            rows = self._side_by_side(space.plane(2, 0.0), legend, size, text_size)
            return sheet(rows, self._title, legend, size, text_size)
        planes = [space.plane(axis, point[axis]) for axis in ((2, 1, 0) if self._base.oriented else (0, 1, 2))]
        return sheet(self._columns(planes, legend, size, point), self._title, legend, size, text_size)

    def montage(
        self, *, plane: str = "axial", count: int = 12, columns: int = 6, size: int = 200, text_size: int | None = None
    ) -> Image.Image:
        """Draw evenly spaced slices through all that is segmented, or else through the image.

        Args:
            plane: ``axial``, ``coronal`` or ``sagittal``.
            count: the most slices to draw.
            columns: how many stand side by side.
            size: pixels for the image's longest side.
            text_size: as for `planes`.
        """
        space = self._space(size)
        legend, columns = self._legend(space), at_least("columns", columns, 1)
        planes = self._series(space, plane, at_least("count", count, 1), whole=False)
        blocks = (planes[start : start + columns] for start in range(0, len(planes), columns))
        rows = [row for block in blocks for row in self._columns(block, legend, size)]
        return sheet(rows, self._title, legend, size, text_size)

    def animation(
        self, *, plane: str = "axial", count: int = 64, size: int = 256, text_size: int | None = None
    ) -> bytes:
        """Return the bytes of a looping colour GIF of evenly spaced slices through the image.

        Args:
            plane: ``axial``, ``coronal`` or ``sagittal``.
            count: the most frames to draw.
            size: pixels for the image's longest side.
            text_size: as for `planes`.
        """
        space = self._space(size)
        legend = self._legend(space)
        planes = self._series(space, plane, at_least("count", count, 1), whole=True)
        frames = [(self._side_by_side(each, legend, size, text_size), self._caption(each)) for each in planes]
        pictures = [sheet(rows, self._title, legend, size, text_size, caption) for rows, caption in frames]
        return color_animation(pictures, [*(color for _, color in legend.classes.values()), *legend.errors.values()])

    def _space(self, size: int) -> Space:
        convention = self._convention if self._base.oriented else "stored"
        return Space(self._scene.image, at_least("size", size, 16), convention, flat=self._base.spatial_dims == 2)

    def _legend(self, space: Space) -> Legend:
        return Legend(pixels_per_mm=space.pixels_per_mm if self._base.anatomical else None, notes=self._notes)

    def _series(self, space: Space, plane: str, count: int, *, whole: bool) -> list[Plane]:
        axis = PLANES.index(one_of("plane", plane, PLANES))
        axis = 2 if self._base.spatial_dims == 2 else axis
        positions = space.slice_positions(axis)
        volumes = [] if whole else self._scene.segmentations.values()
        marked = np.concatenate([[], *(volume.world(np.argwhere(volume.values))[:, axis] for volume in volumes)])
        if marked.size:
            first, last = (np.abs(positions - end).argmin() for end in (marked.min(), marked.max()))
            positions = positions[first : last + 1]
        chosen = evenly_spaced(min(count, len(positions)), len(positions))
        return [space.plane(axis, position) for position in positions[chosen]]

    def _rows(self, plane: Plane, legend: Legend, size: int) -> dict[str, np.ndarray]:
        width = max(1, round(size / (400 if self._fill else 160)))
        return self._scene.rows(plane, legend, fill=self._fill, width=width)

    def _columns(
        self, planes: list[Plane], legend: Legend, size: int, point: np.ndarray | None = None
    ) -> list[tuple[str, list[Panel]]]:
        rows: dict[str, list[Panel]] = {}
        for plane in planes:
            crossing = None if point is None else plane.pixel(point)
            for number, (name, pixels) in enumerate(self._rows(plane, legend, size).items()):
                caption = "" if number else self._caption(plane)
                rows.setdefault(name, []).append(Panel(pixels, caption, self._letters(plane), crossing))
        return list(rows.items())

    def _side_by_side(
        self, plane: Plane, legend: Legend, size: int, text_size: int | None
    ) -> list[tuple[str, list[Panel]]]:
        """With a text size, the picture is to be shrunk to a fixed width, so it must not grow wider with more rows."""
        panels = [Panel(pixels, name, self._letters(plane)) for name, pixels in self._rows(plane, legend, size).items()]
        across = _MOST_ACROSS if text_size else len(panels)
        return [("", panels[start : start + across]) for start in range(0, len(panels), across)]

    def _letters(self, plane: Plane) -> str:
        return edge_letters(plane) if self._base.anatomical else ""

    def _caption(self, plane: Plane) -> str:
        position = plane.corner[plane.axis]
        if self._base.anatomical:
            shown = f"{round(position, 3 if self._scene.image.spacing[plane.axis] < 0.1 else 1) + 0.0:g}"
            return f"{PLANES[plane.axis].capitalize()}  {'xyz'[plane.axis]} = {shown} mm".replace("-", "\N{MINUS SIGN}")
        if self._base.oriented or self._base.spatial_dims == 2:
            return ""
        return f"Axis {plane.axis}, slice {round(position)}"


def classes_in(overlay: Overlay) -> dict[int, str]:
    """The name of each class that the label or the prediction has, by its number."""
    scene = overlay._scene
    values = class_numbers(volume.values for volume in scene.segmentations.values())
    return {number: class_name(scene.class_names, number) for number in scene.overlaps.classes_among(values)}
