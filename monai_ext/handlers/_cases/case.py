"""A sample that a handler has copied, and the options with which it is drawn."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from monai_ext.checks import one_of
from monai_ext.errors import InputError
from monai_ext.visualize import Overlay
from monai_ext.visualize.inputs.arrays import Located, with_channels
from monai_ext.visualize.inputs.classes import first_is_background, holds_classes, is_whole
from monai_ext.visualize.inputs.window import checked_window
from monai_ext.visualize.overlay import CONVENTIONS, STYLES
from monai_ext.visualize.record.case import volume_record

# The Images tab shrinks a picture to about 350 pixels across. With three panels side by side, this text is then 10.
LEGIBLE_PLANES: dict[str, Any] = {"size": 256, "text_size": 34}
LEGIBLE_SERIES: dict[str, Any] = {"size": 200, "text_size": 27}
_DRAWING_OPTIONS = ("background", "channels", "convention", "rgb", "style", "window")


class Case(NamedTuple):
    title: str
    image: Located | None
    label: Located | None
    output: Located | None
    heat: Located | None = None

    def copy(self) -> "Case":
        return Case(self.title, *(sample and sample.copy() for sample in self[1:]))

    def with_output_as_heat(self) -> "Case":
        """Show a continuous output as a heat map. Without a label, any threshold would be a guess."""
        fits = self.output is not None and len(with_channels(self.output.values)) == 1
        return self._replace(output=None, heat=self.heat or (self.output if fits else None))


def checked_drawing(drawing: Mapping[str, Any] | None, class_names: Any = None) -> dict[str, Any]:
    """Refuse a wrong option for `Overlay` now, not an epoch later."""
    options = dict(drawing or {})
    for name in options:
        one_of("a key of drawing", name, _DRAWING_OPTIONS)
    one_of("style", options.get("style", STYLES[0]), STYLES)
    one_of("convention", options.get("convention", CONVENTIONS[0]), CONVENTIONS)
    checked_window(options.get("window"))
    if isinstance(class_names, str):
        raise InputError(f"class_names must be a list of names, not {class_names!r}")
    return options | {"class_names": class_names}


class Backgrounds:
    """Decides once, from the first label or prediction, if channel 0 is the background, so colours never shift."""

    def __init__(self, given: bool | None) -> None:
        self._given = given
        self._by_channel_count: dict[int, bool] = {}

    def of(self, label: np.ndarray | None, output: np.ndarray | None) -> bool:
        if self._given is not None:
            return self._given
        count = max((len(values) for values in (label, output) if values is not None), default=1)
        if count not in self._by_channel_count:
            self._by_channel_count[count] = first_is_background(label, output)
        return self._by_channel_count[count]


def overlay_of(case: Case, options: Mapping[str, Any]) -> Overlay:
    dims = 3 if is_volume(case.image) else 2
    return Overlay(
        case.image, case.label, case.output, heatmap=case.heat, title=case.title, spatial_dims=dims, **options
    )


def is_volume(image: Located | None) -> bool:
    return image is not None and image.values.ndim == 4


def record_of(case: Case, drawing: Mapping[str, Any], max_bytes: int, *, through: str = "label") -> bytes:
    """Pack the case for the Volumes tab. The tab shows one channel at a time, so RGB is logged as three channels."""
    return volume_record(overlay_of(case, {**drawing, "rgb": False}), max_bytes, through=through)


def is_segmenting(image: np.ndarray | None, label: np.ndarray | None, label_segments: bool, output: np.ndarray) -> bool:
    """Tell whether an output is a segmentation, from all three as channel-first values."""
    if len(output) == 1:
        expected = label_segments and is_whole(output)
    else:
        # Without a label, an output of the input's shape is treated as a reconstruction.
        expected = label_segments if label is not None else image is None or image.shape != output.shape
    return expected or holds_classes(output)
