"""IBSI's RTSTRUCT files against their NIfTI twins, and our DICOM of those masks in other people's programs."""

import csv
import subprocess
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import SimpleITK as sitk

from benchmarks.harness import header, row
from monai_ext import index
from monai_ext.cohort.grids import ScanGrid
from monai_ext.cohort.label_set import LabelSet
from monai_ext.cohort.loading import load_sample
from monai_ext.cohort.samples import Sample
from monai_ext.io.images.writing import write_nifti
from monai_ext.segmentation.mask_formats import MaskFormat
from monai_ext.segmentation.masks import read_label_map

LABELS = LabelSet(("background", "tumour"), (0, 1), structures={"tumour": ["GTV*"]})


def dice(one: Path, other: Path) -> float:
    """SimpleITK brings the second to the first one's grid."""
    first = sitk.ReadImage(one)
    second = sitk.Resample(sitk.ReadImage(other), first, interpolator=sitk.sitkNearestNeighbor)
    a, b = (sitk.GetArrayFromImage(image) > 0 for image in (first, second))
    return 2 * (a & b).sum() / (a.sum() + b.sum())


def output_of(*words: object) -> str:
    return subprocess.run(list(map(str, words)), capture_output=True, text=True, errors="replace").stderr


def checks_of(scan: Path, contours: Path, twin: Path, work: Path) -> dict[str, float]:
    sample = Sample(str(scan), scan)
    grid = ScanGrid.of(load_sample(sample), sample)
    labels = read_label_map(contours, grid, sample.name, LABELS).labels
    write_nifti(grid.image_of(labels), ours := work / "ours.nii.gz")
    seg, rtstruct, nrrd = files = [work / name for name in ("seg.dcm", "rtstruct.dcm", "nrrd.seg.nrrd")]
    for path in files:
        path.write_bytes(MaskFormat(path.name.split(".")[0], LABELS, "").encoded(labels, grid, "")[0])
    output_of("segimage2itkimage", "--inputDICOM", seg, "--outputDirectory", work, "-t", "nrrd")
    output_of("plastimatch", "convert", "--input", rtstruct, "--referenced-ct", scan, "--output-prefix", work / "rt")
    return {
        "IBSI's RTSTRUCT in our reader, Dice with its NIfTI twin": dice(ours, twin),
        "Our SEG in dcmqi, Dice": dice(ours, work / "1.nrrd"),
        "Our RTSTRUCT in Plastimatch, Dice": dice(ours, work / "rt" / "tumour.mha"),
        "Our Slicer file in SimpleITK, Dice": dice(ours, nrrd),
        "Errors from dciodvfy, in both files": sum(output_of("dciodvfy", path).count("Error") for path in files[:2]),
    }


def run(root: Path) -> None:
    """``root`` holds ``dicom`` and ``nifti``."""
    found = defaultdict(list)
    with TemporaryDirectory() as folder:
        table = index(root / "dicom", Path(folder, "scans.csv")).out
        for number, one in enumerate(csv.DictReader(table.read_text().splitlines())):
            scan, contours = ((table.parent / one[column]).resolve() for column in ("image", "label"))
            twin = root / "nifti" / one["group"] / f"{scan.parent.name}_mask.nii.gz"
            (work := Path(folder, str(number))).mkdir()
            for title, value in checks_of(scan, contours, twin, work).items():
                found[title].append(value)
    header("Check", "Series", "Least", "Median", "Most")
    for title, values in found.items():
        row(title, len(values), *(f"{value:.4g}" for value in np.percentile(values, [0, 50, 100])))
