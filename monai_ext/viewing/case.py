"""A scan and its masks as a record."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

from monai_ext.checks import suggest
from monai_ext.cohort.grids import ScanGrid
from monai_ext.cohort.loading import load_sample
from monai_ext.cohort.samples import Sample
from monai_ext.errors import InputError
from monai_ext.io.structures.names import plain
from monai_ext.models.config import read_config
from monai_ext.models.labels import listed_labels
from monai_ext.segmentation.mask_layers import scored_layers
from monai_ext.viewing.masks import layers_as_drawn
from monai_ext.visualize import Overlay
from monai_ext.visualize.inputs.window import tissue_window
from monai_ext.visualize.overlay import classes_in
from monai_ext.visualize.record.case import volume_record

# No TensorBoard holds this record, so it may be larger than a logged one.
_MOST_BYTES, _MOST_VOXELS = 256_000_000, 2**27
_MOST_CHANNELS = 16


def record_of_files(
    scans: Sequence[Path],
    label: Path | None,
    prediction: Path | None,
    classes: Sequence[str] | None = None,
    config: Path | None = None,
    at: str | None = None,
) -> bytes:
    """With classes, masks are read as `evaluate` reads them. Without, they are shown as their files hold them."""
    labels = listed_labels(read_config(config or {}), classes)
    if config and not labels:
        raise InputError(f"{config} names no classes")
    sample = Sample(str(scans[0]), scans[0], channels=tuple(scans[1:]))
    scan = load_sample(sample, allow_nan=True)
    if labels:
        layers, doubts = scored_layers(scan, sample, label, prediction, labels)
        names = labels.by_value
        for doubt in doubts:
            warnings.warn(doubt, stacklevel=2)
    else:
        layers, names = layers_as_drawn(scan, ScanGrid.of(scan, sample), sample.name, [label, prediction])
    channels = range(min(len(scan), _MOST_CHANNELS))
    windows = {tissue_window(scan.numpy()[channel]) for channel in channels}
    window = windows.pop() if len(windows) == 1 else None
    overlay = Overlay(scan, *layers, title=sample.name, class_names=names, window=window, channels=channels)
    number = None if at is None else _number_of(at, classes_in(overlay))
    return volume_record(
        overlay, _MOST_BYTES, through="error", number=number, most_voxels=_MOST_VOXELS // len(channels)
    )


def _number_of(wanted: str, names: Mapping[int, str]) -> int:
    exact = [number for number, name in names.items() if name == wanted]
    alike = [number for number, name in names.items() if plain(wanted) in (plain(name), str(number))]
    if not (found := exact + alike):
        raise InputError(f"--at {wanted}: the masks have no such class{suggest(wanted, names.values())}")
    return found[0]
