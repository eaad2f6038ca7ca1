"""Masks read as the commands read them."""

from pathlib import Path

import numpy as np
from scipy import ndimage

from monai_ext.cohort.grids import ScanGrid
from monai_ext.cohort.label_set import LabelSet
from monai_ext.cohort.loading import load_sample
from monai_ext.cohort.samples import Sample
from monai_ext.segmentation.masks import read_label_map
from tests.io.writers import assert_same_in_world, random_affine

SHAPE = (13, 11, 6)
BLANK = np.zeros(SHAPE, np.int16)


def classes(*names, **more):
    return LabelSet(("background", *names), tuple(range(len(names) + 1)), **more)


def grid_of(scan, *channels):
    sample = Sample(str(scan), Path(scan), channels=tuple(map(Path, channels)))
    return ScanGrid.of(load_sample(sample), sample)


def read(mask, labels, scan="scan", *channels):
    return read_label_map(Path(mask), grid_of(scan, *channels), str(scan), labels)


def assert_reads_as(mask, labels, expected, affine, scan="scan"):
    from monai_ext.io.images.scans import as_scan

    found = read(mask, labels, scan).labels
    assert_same_in_world(as_scan(found[None].astype(np.float32), grid_of(scan).affine, ""), expected, affine)


def any_affine(seed):
    """Oblique, mirrored or not, and for every other seed with a tilted gantry."""
    affine = random_affine(np.random.default_rng(seed))
    affine[:3, 2] += 0.4 * (seed % 2) * affine[:3, 1]
    return affine


def speckles(seed, count=3, shape=SHAPE):
    """Islands, holes, and voxels that touch at a corner."""
    noise = np.random.default_rng(seed).normal(size=(count, *shape))
    return ndimage.gaussian_filter(noise, (0, 0.6, 0.6, 0)).argmax(0).astype(np.uint8)
