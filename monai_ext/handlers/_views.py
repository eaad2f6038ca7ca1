"""Turn a sample that a handler has copied into tagged pictures."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from monai_ext.errors import InputError
from monai_ext.handlers._samples import covering_affine
from monai_ext.visualize import Overlay, _classes
from monai_ext.visualize._arrays import Located
from monai_ext.visualize._overlay import CONVENTIONS, PLANES, STYLES, one_of
from monai_ext.visualize._png import png
from monai_ext.visualize._summaries import plain_pictures, with_channels
from monai_ext.visualize._window import checked_window

VIEWS = ("input", "label", "output", "overlay", "montage", "animation")
DEFAULT_VIEWS = VIEWS[:4]
PANEL_SIZE = 256
_DRAWING_OPTIONS = ("background", "channels", "convention", "rgb", "style", "window")


class Case(NamedTuple):
    title: str
    image: Located | None
    label: Located | None
    output: Located | None


def checked_views(views: str | Sequence[str]) -> tuple[str, ...]:
    return tuple(one_of("views", view, VIEWS) for view in ([views] if isinstance(views, str) else views))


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
    """Goes by the first label, or else prediction, and never again: a change of mind would shift every colour."""

    def __init__(self, given: bool | None) -> None:
        self._given = given
        self._by_channel_count: dict[int, bool] = {}

    def of(self, label: np.ndarray | None, output: np.ndarray | None) -> bool:
        if self._given is not None:
            return self._given
        count = max((len(values) for values in (label, output) if values is not None), default=1)
        if count not in self._by_channel_count:
            self._by_channel_count[count] = _classes.first_is_background(label, output)
        return self._by_channel_count[count]


def overlay_of(case: Case, options: Mapping[str, Any], *, heatmap: Located | None = None) -> Overlay:
    assert case.image is not None
    dims = 3 if case.image.values.ndim == 4 else 2
    return Overlay(case.image, case.label, case.output, heatmap=heatmap, title=case.title, spatial_dims=dims, **options)


class Views:
    """The pictures of one `TensorBoardImageHandler`."""

    def __init__(self, names: tuple[str, ...], drawing: dict[str, Any]) -> None:
        self.names = names
        self._drawing = drawing
        self._backgrounds = Backgrounds(drawing.get("background"))

    def pictures(self, case: Case, max_channels: int, axis: int) -> Iterator[tuple[str, np.ndarray | bytes]]:
        case = Case(case.title, case.image, *(sample and _compact(sample) for sample in case[2:]))
        image, label, output = (None if sample is None else with_channels(sample.values) for sample in case[1:])
        label_segments = label is not None and _classes.holds_classes(label)
        output_segments = output is not None and _output_segments(image, label, label_segments, output)
        background = self._backgrounds.of(label if label_segments else None, output if output_segments else None)
        plain = [
            ("input", "input_0", case.image, False),
            ("label", "input_1", case.label, label_segments),
            ("output", "output", case.output, output_segments),
        ]
        for view, tag, sample, segments in plain:
            if sample and view in self.names:
                affine = covering_affine(sample, case.image)
                yield from plain_pictures(
                    tag, sample.values, affine, background if segments else None, max_channels, axis
                )
        if image is None or not set(self.names) & set(VIEWS[3:]):
            return

        heatmap = None
        if label is None and output is not None and not output_segments:
            # With no label to go by, a threshold would be a guess.
            heatmap, case = (case.output if len(output) == 1 else None), case._replace(output=None)
        options: dict[str, Any] = {"background": background} if label_segments or label is None else {}
        if not self._drawing.get("rgb", len(image) == 3 and image.ndim == 3):
            options["channels"] = range(min(len(image), max_channels))
        overlay = overlay_of(case, options | self._drawing, heatmap=heatmap)
        if "overlay" in self.names:
            yield "overlay", png(overlay.planes(size=PANEL_SIZE))
        if "montage" in self.names:
            yield "montage", png(overlay.montage(plane=PLANES[axis]))
        if "animation" in self.names:
            yield "animation", overlay.animation(plane=PLANES[axis])


def _compact(sample: Located) -> Located:
    return sample._replace(values=_classes.compact(with_channels(sample.values)).reshape(sample.values.shape))


def _output_segments(
    image: np.ndarray | None, label: np.ndarray | None, label_segments: bool, output: np.ndarray
) -> bool:
    if len(output) == 1:
        expected = label_segments and _classes.is_whole(output)
    else:
        # With no label to go by, an output of the input's shape is taken for a reconstruction.
        expected = label_segments if label is not None else image is None or image.shape != output.shape
    return expected or _classes.holds_classes(output)
