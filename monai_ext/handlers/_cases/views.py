"""Turn a sample that a handler has copied into tagged pictures."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from monai_ext.checks import one_of
from monai_ext.handlers._cases.case import LEGIBLE_PLANES, LEGIBLE_SERIES, Backgrounds, Case, is_segmenting, overlay_of
from monai_ext.handlers._state.samples import covering_affine
from monai_ext.visualize.encode.png import png
from monai_ext.visualize.inputs.arrays import Located, with_channels
from monai_ext.visualize.inputs.classes import compact, holds_classes
from monai_ext.visualize.overlay import PLANES
from monai_ext.visualize.summaries import plain_pictures

VIEWS = ("input", "label", "output", "overlay", "montage", "animation")
DEFAULT_VIEWS = VIEWS[:4]
MOST_PIXELS = 2**22


def checked_views(views: str | Sequence[str]) -> tuple[str, ...]:
    return tuple(one_of("views", view, VIEWS) for view in ([views] if isinstance(views, str) else views))


class Views:
    """The pictures of one `TensorBoardImageHandler`."""

    def __init__(self, names: tuple[str, ...], drawing: dict[str, Any], max_pixels: int | None) -> None:
        self.names, self._max_pixels = names, max_pixels
        self._drawing = drawing
        self._backgrounds = Backgrounds(drawing.get("background"))

    def pictures(self, case: Case, max_channels: int, axis: int) -> Iterator[tuple[str, np.ndarray | bytes]]:
        case = case._replace(label=case.label and _compact(case.label), output=case.output and _compact(case.output))
        image, label, output = (None if sample is None else with_channels(sample.values) for sample in case[1:4])
        label_segments = label is not None and holds_classes(label)
        output_segments = output is not None and is_segmenting(image, label, label_segments, output)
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
                    tag, sample.values, affine, background if segments else None, max_channels, axis, self._max_pixels
                )
        if image is None or not set(self.names) & set(VIEWS[3:]):
            return

        if label is None and output is not None and not output_segments:
            case = case.with_output_as_heat()
        options: dict[str, Any] = {"background": background} if label_segments or label is None else {}
        if not self._drawing.get("rgb", len(image) == 3 and image.ndim == 3):
            options["channels"] = range(min(len(image), max_channels))
        overlay = overlay_of(case, options | self._drawing)
        if "overlay" in self.names:
            yield "overlay", png(overlay.planes(**LEGIBLE_PLANES))
        if "montage" in self.names:
            yield "montage", png(overlay.montage(plane=PLANES[axis], columns=3, **LEGIBLE_SERIES))
        if "animation" in self.names:
            yield "animation", overlay.animation(plane=PLANES[axis], **LEGIBLE_SERIES)


def _compact(sample: Located) -> Located:
    return sample._replace(values=compact(with_channels(sample.values)).reshape(sample.values.shape))
