"""What one case looks like on any plane: a row for each thing that lies over the image."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from monai_ext.errors import InputError
from monai_ext.visualize.geometry.focus import heart_of_largest
from monai_ext.visualize.geometry.space import Plane, Volume, cut_classes, cut_levels
from monai_ext.visualize.inputs.classes import ClassNames, class_name, first_is_background, is_segmentation, label_map
from monai_ext.visualize.inputs.layers import BaseImage, layer_on
from monai_ext.visualize.inputs.window import contrast_range, rgb_range, windowed
from monai_ext.visualize.render import paint
from monai_ext.visualize.render.layout import Legend
from monai_ext.visualize.render.palette import PALETTE, palette_indices

_RINGING = 0.01  # Heat that dips below zero by less than this share of its peak has one sign.


class Shaded(NamedTuple):
    """Continuous values, one volume or three for RGB, and the window that they are drawn in."""

    volumes: list[Volume]
    low: float
    high: float

    def levels(self, plane: Plane, blank: float) -> list[np.ndarray]:
        def to_bytes(values: np.ndarray) -> np.ndarray:
            return windowed(np.where(np.isnan(values), blank, values), self.low, self.high)

        return [cut_levels(volume, plane, to_bytes, blank) for volume in self.volumes]

    def pixels(self, plane: Plane) -> np.ndarray:
        levels = self.levels(plane, self.low)
        return np.stack(levels if len(levels) == 3 else levels * 3, axis=-1)


class Scene:
    """An image's channels, with segmentations, continuous outputs and a heat map, each by the name of its row."""

    def __init__(self, base: BaseImage, channels: Sequence[int], rgb: bool, window: tuple[float, float] | None) -> None:
        self._base = base
        self.segmentations: dict[str, Volume] = {}
        self._outputs: dict[str, Shaded] = {}
        self._heat: Shaded | None = None
        volumes = [Volume.upright(base.values[channel], base.affine) for channel in channels]
        self.image = volumes[0]
        if rgb:
            self._channels = {"": Shaded(volumes, *(window or rgb_range(base.values)))}
        else:
            names = [f"Channel {channel}" for channel in channels] if len(channels) > 1 else [""]
            shaded = (Shaded([volume], *(window or contrast_range(volume.values))) for volume in volumes)
            self._channels = dict(zip(names, shaded, strict=True))

    def add_results(self, label: Any, prediction: Any, background: bool | None) -> None:
        given = {"Truth": (label, "label"), "Prediction": (prediction, "prediction")}
        layers = {name: layer_on(self._base, *pair) for name, pair in given.items() if pair[0] is not None}
        truth, predicted = (layers[name][0] if name in layers else None for name in given)
        if truth is not None and not is_segmentation(truth):
            volumes = {name: Volume.upright(values[0], affine) for name, (values, affine) in layers.items()}
            window = contrast_range(volumes["Truth"].values)
            self._outputs = {name: Shaded([volume], *window) for name, volume in volumes.items()}
            return
        background = first_is_background(truth, predicted) if background is None else background
        for name, (values, affine) in layers.items():
            classes = label_map(values, background, predicted=name == "Prediction")
            self.segmentations[name] = Volume.upright(classes, affine)

    def add_heat(self, heatmap: Any) -> None:
        values, affine = layer_on(self._base, heatmap, "heatmap")
        if len(values) > 1:
            raise InputError(f"a heatmap has one channel, not {len(values)}")
        heat = values[0].astype(np.float32)
        finite = heat[np.isfinite(heat)]  # The window is not clipped, because the peak matters most.
        reach = float(np.abs(finite).max(initial=0)) or 1.0
        signed = finite.min(initial=0) < -_RINGING * reach
        self._heat = Shaded([Volume.upright(heat, affine)], -reach if signed else 0.0, reach)

    def focus(self, through: str) -> np.ndarray:
        """Return a point in the first of the `_targets` that is not empty, or else the middle of the image."""
        for volume, mask in self._targets(through):
            if (voxel := heart_of_largest(mask)) is not None:
                return volume.world(voxel)
        return self.image.world(np.array(self.image.values.shape) // 2)

    def _targets(self, through: str) -> Iterator[tuple[Volume, np.ndarray]]:
        """Yield masks of the errors (only for ``error``), of each segmentation, and of the heat map's peak."""
        volumes = list(self.segmentations.values())
        if through == "error" and len(volumes) == 2:
            yield volumes[0], volumes[0].values != volumes[1].on_grid_of(volumes[0])
        if through != "center":
            yield from ((volume, volume.values != 0) for volume in volumes)
            if self._heat:
                heat = self._heat.volumes[0]
                yield heat, np.abs(heat.values) > 0.8 * self._heat.high

    def rows(self, plane: Plane, legend: Legend, names: ClassNames, *, fill: bool, width: int) -> dict[str, np.ndarray]:
        """Draw every row's slice on the plane, and note in the legend what it shows."""
        (first, base), *others = ((name, channel.pixels(plane)) for name, channel in self._channels.items())
        cuts = {name: cut_classes(volume, plane) for name, volume in self.segmentations.items()}
        rows = {name: paint.with_classes(base, cut, fill=fill, width=width) for name, cut in cuts.items()}
        for cut in cuts.values():
            for number in np.unique(cut[cut != 0]).tolist():
                color = PALETTE[palette_indices(np.array(number))]
                legend.classes[number] = (class_name(names, number), tuple(color.tolist()))
        if len(cuts) == 2:
            masks = paint.error_masks(*cuts.values())
            rows["Error"] = paint.with_errors(base, masks)
            shown = [name for name in masks if name != "wrong class" or masks[name].any()]
            legend.errors |= {name: paint.ERROR_COLORS[name] for name in shown}
        if self._outputs:
            rows = {first or "Image": base} | {name: output.pixels(plane) for name, output in self._outputs.items()}
        if self._heat:
            signed = self._heat.low < 0
            rows["Heat map"] = paint.with_heat(base, self._heat.levels(plane, 0.0)[0], signed=signed)
            legend.bars["Heat"] = (paint.heat_colors(signed), self._heat.low, self._heat.high)
        rows = rows or {first: base}
        if len(rows) == 1 and "Prediction" not in rows:
            rows = {first: next(iter(rows.values()))}
        truth = cuts.get("Truth")
        for name, pixels in others:
            rows[name] = pixels if truth is None else paint.with_classes(pixels, truth, fill=fill, width=width)
        return rows
