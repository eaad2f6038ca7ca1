"""A scan's true and predicted masks as they are scored, ready to be drawn."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from monai.data import MetaTensor

from monai_ext.cohort.grids import ScanGrid
from monai_ext.cohort.label_set import LabelSet
from monai_ext.cohort.samples import Sample
from monai_ext.segmentation.masks import read_mask
from monai_ext.visualize.inputs.arrays import Located, locate
from monai_ext.visualize.inputs.overlaps import Overlaps


def scored_layers(
    scan: MetaTensor, sample: Sample, label: Path | None, prediction: Path | None, labels: LabelSet
) -> tuple[list[Located | None], list[str]]:
    """Return a layer for each of the two, and sentences on what they leave out. A class goes by its written value."""
    grid, overlaps = ScanGrid.of(scan, sample), Overlaps(max(labels.known))
    truth = read_mask(label, grid, sample.name, labels) if label else None
    masks = [truth, read_mask(prediction, grid, sample.name, replace(labels, ignore=None)) if prediction else None]
    notes = [note for mask in masks if mask for note in (mask.strays, mask.lacking, *mask.doubts) if note]
    maps = [mask.labels if mask else None for mask in masks]
    if labels.regions:
        holders = (np.compress(row, labels.values[1:]).tolist() for row in labels.membership())
        shown = np.array([overlaps.value_of(tuple(classes)) for classes in holders])
        maps = [None if values is None else shown.astype(np.min_scalar_type(shown.max()))[values] for values in maps]
    if truth and labels.ignore is not None and (ignored := truth.labels == labels.ignore).any():
        maps = [None if values is None else values * ~ignored for values in maps]
        notes.append(f"Neither mask is drawn in the {100 * ignored.mean():.3g}% of the scan that is ignored")
    place = locate(scan)._replace(overlaps=overlaps)
    return [None if values is None else place._replace(values=values[None]) for values in maps], notes
