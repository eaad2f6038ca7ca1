"""Where in a scan its region of interest lies."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from monai.data import MetaTensor
from nibabel.affines import from_matvec
from scipy import ndimage

from monai_ext.cohort.grids import ScanGrid
from monai_ext.cohort.label_maps import label_map_on
from monai_ext.cohort.loading import ScanError, costing_one_scan
from monai_ext.cohort.samples import RoiMask
from monai_ext.errors import InputError
from monai_ext.io.images.origin import ORIGINS, Origin
from monai_ext.io.structures.names import fits
from monai_ext.io.structures.reading import structures_in
from monai_ext.io.structures.slicer import segment_names
from monai_ext.io.structures.structure_set import StructureSet, cropped, enclosing
from monai_ext.kernels.regions import Box, Region
from monai_ext.transforms.deferred.geometry import reach

ROI = "region_of_interest"
"""In the metadata of a scan that has one: its `Bounds`."""
_SPECK = 0.1  # Of the largest piece.


class Bounds(NamedTuple):
    """Each is the least and the greatest voxel index on the scan's grid, at voxels' edges, of shape (2, 3)."""

    whole: np.ndarray
    """Of the region without its specks, which a segmenter may leave anywhere."""
    largest: np.ndarray
    """Of its largest piece."""


def bounds_of(mask: RoiMask, scan: MetaTensor, name: str) -> Bounds:
    """The mask may lie on the grid of any of the scan's files. Any fault is a `ScanError`."""
    shape, affine = tuple(scan.shape[1:]), scan.affine.numpy()
    origins = scan.meta.get(ORIGINS) or (Origin(mask.path, shape, affine),)
    with costing_one_scan(f"{name}: {mask.path}"):
        try:
            found = structures_in(mask.path)
            region, origin = _of_structures(mask, found, origins) if found else _of_label_map(mask, origins, name)
        except ScanError:
            raise
        except InputError as error:
            raise ScanError(f"{name}: {error}") from error
    if region is None:
        raise ScanError(f"{name}: its region of interest in {mask.path} is empty")
    pieces, _ = ndimage.label(region.inside, np.ones((3, 3, 3)))
    sizes, boxes = np.bincount(pieces[region.inside])[1:], ndimage.find_objects(pieces)
    to_scan = np.linalg.solve(affine, origin.affine) @ from_matvec(np.eye(3), [span.start for span in region.box])
    whole = enclosing(box for box, size in zip(boxes, sizes, strict=True) if size >= _SPECK * sizes.max())
    bounds = Bounds(_edges(whole, to_scan), _edges(boxes[sizes.argmax()], to_scan))
    if (bounds.largest[1] <= -0.5).any() or (bounds.largest[0] >= np.subtract(shape, 0.5)).any():
        raise ScanError(f"{name}: its region of interest in {mask.path} lies outside the first image")
    return bounds


def _edges(box: Box, to_scan: np.ndarray) -> np.ndarray:
    corner = from_matvec(np.eye(3), [span.start - 0.5 for span in box])
    return np.array(reach(to_scan @ corner, tuple(span.stop - span.start + 1 for span in box)))


def _of_structures(mask: RoiMask, found: StructureSet, origins: Sequence[Origin]) -> tuple[Region | None, Origin]:
    """A planning system's file also outlines the body and the couch, so its structure must be named."""
    every, has = found.structures, ", ".join(repr(one.name) for one in found.structures) or "none"
    if not mask.classes and len(every) > 1 and every[0].number is None:
        raise InputError(f"{mask.path} has the structures {has}; name the region of interest with --roi-class")
    chosen = [one for one in every if _is_wanted(mask, one.name, one.number)]
    if not chosen:
        raise InputError(f"{mask.path} has no structure for {' or '.join(mask.classes) or 'a region'}; it has {has}")
    try:
        return found.regions(chosen, [origin := found.drawn_on(origins)]), origin
    except InputError as error:
        raise InputError(f"{mask.path}: {error}") from error


def _of_label_map(mask: RoiMask, origins: Sequence[Origin], name: str) -> tuple[Region | None, Origin]:
    faults = []
    for origin in origins:
        try:
            labels = label_map_on(mask.path, ScanGrid(origin.shape, origin.affine), name)
        except ScanError as error:
            faults.append(error)
            continue
        return cropped(np.isin(labels, _wanted_values(mask, labels)) if mask.classes else labels != 0), origin
    raise faults[0]


def _wanted_values(mask: RoiMask, labels: np.ndarray) -> list[int]:
    present, names = np.unique(labels[labels != 0]).tolist(), segment_names(mask.path)
    wanted = [value for value in present if _is_wanted(mask, names.get(value, ""), value)]
    if present and not wanted:
        has = ", ".join(names.get(value, str(value)) for value in present[:10])
        raise InputError(
            f"{mask.path} has no {' or '.join(mask.classes)}, but only {has}; say which is the region with --roi-class"
        )
    return wanted


def _is_wanted(mask: RoiMask, name: str, number: int | None) -> bool:
    return not mask.classes or any(fits(name, own) or own == str(number) for own in mask.classes)
