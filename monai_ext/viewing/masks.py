"""Masks as their files hold them: on any grid, with every structure, and with the voxels that structures share."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from monai.data import MetaTensor

from monai_ext.cohort.grids import ScanGrid
from monai_ext.cohort.label_maps import whole_numbers
from monai_ext.cohort.label_set import LabelSet
from monai_ext.cohort.loading import check_reaches, read_companion
from monai_ext.cohort.samples import Sample
from monai_ext.io.images.scans import blamed_on
from monai_ext.io.structures.names import plain
from monai_ext.io.structures.reading import structures_in
from monai_ext.kernels.regions import Region
from monai_ext.segmentation.evaluation.classes import classes_in_truth
from monai_ext.segmentation.masks import named_segments
from monai_ext.segmentation.structures import by_class
from monai_ext.visualize.inputs.arrays import Located, locate
from monai_ext.visualize.inputs.overlaps import Overlaps


def layers_as_drawn(
    scan: MetaTensor, grid: ScanGrid, name: str, paths: Sequence[Path | None]
) -> tuple[list[Located | None], dict[int, str]]:
    """Return a layer for each path, and the classes' names. Where files name their classes, the names pair them."""
    files = list(dict.fromkeys(filter(None, paths)))
    structures = {path: found for path in files if (found := structures_in(path))}
    if not (structures or any(map(named_segments, files))):
        return [locate(_placed(path, grid, name)) if path else None for path in paths], {0: "background"}
    labels = classes_in_truth([Sample(name, path, masks=(path,)) for path in files])
    regions: dict[Path, dict[int, Region | None]] = {}
    for path, found in structures.items():
        with blamed_on(path):
            matched = by_class(found.structures, labels).items()
            regions[path] = {value: found.regions(own, grid.origins) for value, own in matched}
    sizes = {value: sum(one.size for own in regions.values() if (one := own[value])) for value in labels.values[1:]}
    overlaps, layers = Overlaps(max(labels.values)), dict[Path | None, Located]()
    for path in files:
        if path in regions:
            values = np.zeros(grid.shape, overlaps.dtype)
            for value in sorted(sizes, key=sizes.__getitem__, reverse=True):
                if region := regions[path][value]:
                    overlaps.paint(values[region.box], region.inside, value)
            layers[path] = locate(scan)._replace(values=values[None], overlaps=overlaps)
        else:
            mask = _placed(path, grid, name)
            values = _by_name(whole_numbers(mask.numpy(), path, name), named_segments(path), labels)
            layers[path] = locate(mask)._replace(values=values[None], overlaps=overlaps)
    return [layers.get(path) for path in paths], labels.by_value


def _placed(path: Path, grid: ScanGrid, name: str) -> MetaTensor:
    mask, _ = read_companion(path, name, grid.affine)
    check_reaches(mask, grid.shape, grid.affine, f"{name}: {path}")
    return mask


def _by_name(values: np.ndarray, segments: Mapping[int, str], labels: LabelSet) -> np.ndarray:
    numbers = {plain(name): value for value, name in labels.by_value.items()}
    table = [numbers[plain(segments[value])] if value in segments else value for value in range(int(values.max()) + 1)]
    return np.array(table, labels.dtype)[values]
