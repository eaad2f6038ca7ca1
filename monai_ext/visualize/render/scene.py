"""What one case looks like on any plane: a row for each thing that lies over the image."""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from monai_ext.errors import InputError
from monai_ext.visualize.geometry.focus import Focus, largest_region
from monai_ext.visualize.geometry.space import Plane, Volume, cut_classes, cut_levels
from monai_ext.visualize.inputs.classes import (
    ClassNames,
    class_name,
    first_is_background,
    is_segmentation,
    numbered_names,
)
from monai_ext.visualize.inputs.layers import BaseImage, layer_on
from monai_ext.visualize.inputs.overlaps import Overlaps, label_maps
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
        self.overlaps = Overlaps()
        self.class_names: ClassNames = None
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

    def add_results(self, label: Any, prediction: Any, background: bool | None, names: ClassNames) -> None:
        given = {"Truth": (label, "label"), "Prediction": (prediction, "prediction")}
        layers = {name: layer_on(self._base, *pair) for name, pair in given.items() if pair[0] is not None}
        truth, predicted = (layers[name][0] if name in layers else None for name in given)
        known = getattr(prediction if label is None else label, "overlaps", None)
        if truth is not None and not known and not is_segmentation(truth):
            volumes = {name: Volume.upright(values[0], affine) for name, (values, affine) in layers.items()}
            window = contrast_range(volumes["Truth"].values)
            self._outputs = {name: Shaded([volume], *window) for name, volume in volumes.items()}
            return
        background = first_is_background(truth, predicted) if background is None else background
        maps, found = label_maps(truth, predicted, background)
        channels = max((len(values) for values, _ in layers.values()), default=1)
        self.overlaps, self.class_names = known or found, numbered_names(names, channels, background)
        for (name, (_, affine)), classes in zip(layers.items(), maps, strict=True):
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

    def focus(self, through: str, number: int | None = None) -> Focus:
        """Return, in millimetres, a region of the first of the `_targets` that has one, or else the image's middle."""
        for volume, mask in self._targets(through, number):
            if region := largest_region(mask):
                corners = volume.world(np.array(list(itertools.product(*np.transpose(region[1:])))))
                return Focus(volume.world(region.point), corners.min(axis=0), corners.max(axis=0))
        return Focus(*[self.image.world(np.array(self.image.values.shape) // 2)] * 3)

    def _targets(self, through: str, number: int | None) -> Iterator[tuple[Volume, np.ndarray]]:
        """Yield masks of the errors (only for ``error``), of each segmentation, and of the heat map's peak."""
        volumes = list(self.segmentations.values())
        if number is not None:
            volumes = [one._replace(values=self.overlaps.mask_of(one.values, number).view(np.uint8)) for one in volumes]
        if through == "error" and len(volumes) == 2:
            yield volumes[0], volumes[0].values != volumes[1].on_grid_of(volumes[0])
        if through != "center":
            yield from ((volume, volume.values != 0) for volume in volumes)
            if self._heat:
                heat = self._heat.volumes[0]
                yield heat, np.abs(heat.values) > 0.8 * self._heat.high

    def class_rows(self, plane: Plane, legend: Legend, number: int, *, with_others: bool) -> dict[str, np.ndarray]:
        """Draw the label, the prediction and the errors of one class, which is filled. Others are only outlined."""
        base, rows, masks = next(iter(self._channels.values())).pixels(plane), {}, []
        with_classes = partial(paint.with_classes, overlaps=self.overlaps, is_cropped=True)
        for name, volume in self.segmentations.items():
            cut = cut_classes(volume, plane)
            masks.append(own := self.overlaps.mask_of(cut, number) * number)
            self._list_classes(np.append(cut, number) if with_others else np.array([number]), legend)
            under = with_classes(base, cut, fill=False, width=1) if with_others else base
            rows[name] = with_classes(under, own, fill=True, width=1 + with_others)
        return rows | {"Error": self._errors(base, masks, legend)}

    def rows(self, plane: Plane, legend: Legend, *, fill: bool, width: int) -> dict[str, np.ndarray]:
        """Draw every row's slice on the plane, and note in the legend what it shows."""
        (first, base), *others = ((name, channel.pixels(plane)) for name, channel in self._channels.items())
        cuts = {name: cut_classes(volume, plane) for name, volume in self.segmentations.items()}
        with_classes = partial(paint.with_classes, overlaps=self.overlaps, fill=fill, width=width)
        rows = {name: with_classes(base, cut) for name, cut in cuts.items()}
        for cut in cuts.values():
            self._list_classes(cut, legend)
        if len(cuts) == 2:
            rows["Error"] = self._errors(base, list(cuts.values()), legend)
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
            rows[name] = pixels if truth is None else with_classes(pixels, truth)
        return rows

    def _list_classes(self, cut: np.ndarray, legend: Legend) -> None:
        for number in self.overlaps.classes_among(np.unique(cut[cut != 0]).tolist()):
            color = PALETTE[palette_indices(np.array(number))]
            legend.classes[number] = (class_name(self.class_names, number), tuple(color.tolist()))

    def _errors(self, base: np.ndarray, cuts: Sequence[np.ndarray], legend: Legend) -> np.ndarray:
        masks = paint.error_masks(cuts[0], cuts[1], self.overlaps)
        shown = [name for name in masks if name != "wrong class" or masks[name].any()]
        legend.errors |= {name: paint.ERROR_COLORS[name] for name in shown}
        return paint.with_errors(base, masks)
