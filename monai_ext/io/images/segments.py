"""A mask from disk, with the layers in which 3D Slicer keeps overlapping segments made into one label map."""

import re
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from monai_ext.io.images.formats import NRRD, format_of
from monai_ext.io.images.scans import as_scan, blamed_on, read_scan

if TYPE_CHECKING:
    from monai.data import MetaTensor

_SEGMENT_FIELD = re.compile(r"^Segment(\d+)_(Name|LabelValue|Layer):=(.*)$", re.MULTILINE)


def read_label(path: str | PathLike[str]) -> "MetaTensor":
    if format_of(Path(path)) != NRRD:
        return read_scan(path)
    from monai_ext.io.images.itk import read_itk

    with blamed_on(path):
        layers, _, _, fields = read_itk(Path(path), NRRD)
    is_slicers = str(path).lower().endswith(".seg.nrrd") or any(key.startswith("Segment0_") for key in fields)
    voxels = _flattened(layers) if is_slicers and len(layers) > 1 else layers
    return as_scan(np.array(voxels, np.float32, order="C"), read_scan(path).affine.numpy(), str(path))


def segment_names(path: Path) -> dict[int, str]:
    """The name of each value of a 3D Slicer segmentation. Any other file has none. Only the header is read."""
    if format_of(path) != NRRD:
        return {}
    with blamed_on(path), path.open("rb") as file:
        header = b"\n".join(iter(lambda: file.readline().strip(), b"")).decode(errors="replace")
    fields = {(int(number), kind): text.strip() for number, kind, text in _SEGMENT_FIELD.findall(header)}
    numbers = [number for number, kind in fields if kind == "Name" and fields.get((number, "Layer"), "0") == "0"]
    values = {number: fields.get((number, "LabelValue"), "1") for number in numbers}
    return {int(value): fields[number, "Name"] for number, value in values.items() if value.isdecimal()}


def _flattened(layers: np.ndarray) -> np.ndarray:
    """Each layer counts its segments anew. The largest is painted first, so that one within another still shows."""
    segments = [
        (size, layer, value)
        for layer in layers
        for value, size in zip(*np.unique(layer[layer != 0], return_counts=True), strict=True)
    ]
    flat = np.zeros((1, *layers.shape[1:]), np.float32)
    for number, (_, layer, value) in sorted(enumerate(segments, start=1), key=lambda item: -item[1][0]):
        flat[0, layer == value] = number
    return flat
