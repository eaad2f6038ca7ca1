"""`train` with no config on a measurement, a region of interest, clinical variables and several labels."""

import json
from collections.abc import Sequence
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import SimpleITK as sitk

from benchmarks.harness import header
from benchmarks.segmenters.runs import MONAI_EXT, attempt, measured, report, trained, write_table

RUNS = ("volume", "uptake", "density", "labels")
SEEDS = (0, 1, 2)
FOLDS = 3
VARIABLES = ("--feature-column", "age", "--feature-column", "sex", "--feature-column", "weight")
PET_CT = ("--image-column", "pet", "--image-column", "ct")
REGIONS = {"whole scan": (), "region": ("--roi-column", "rtstruct")}
HIGH_SUV, LARGE_ML = 10, 300


def shown(figures: dict, name: str) -> str:
    low, high = figures["intervals"][name]
    return f"{figures[name]:.3g} ({low:.3g} to {high:.3g})"


def hippocampus(data: Path, work: Path) -> None:
    """Every fifth scan is for testing. The label is the volume of its mask."""
    rows = []
    for number, scan in enumerate(sorted((data / "images").glob("*.nii*"))):
        mask = nibabel.load(data / "labels" / scan.name)
        volume = np.count_nonzero(mask.dataobj) * np.prod(mask.header.get_zooms()) / 1000
        rows.append([scan, f"{volume:.3f}", "train" if number % 5 else "test"])
    table = write_table(work / "hippocampus.csv", ["image", "ml", "split"], rows)
    for seed in SEEDS:
        folder = work / f"volume_{seed}"
        seconds = trained(table, folder, "--label-column", "ml", "--seed", seed)["seconds"]
        measured([*MONAI_EXT, "evaluate", folder / "model", table, "--out", folder / "test"], folder / "test.log")
        summarise(work, f"Hippocampus, volume in ml, seed {seed}", seconds, folder / "test" / "metrics.json")


def in_tumour(scan: sitk.Image, mask: Path) -> tuple[np.ndarray, float]:
    """The scan's values there, and their volume in ml."""
    inside = sitk.Resample(sitk.ReadImage(mask), scan, interpolator=sitk.sitkNearestNeighbor)
    values = sitk.GetArrayFromImage(scan)[sitk.GetArrayFromImage(inside) > 0]
    return values, len(values) * np.prod(scan.GetSpacing()) / 1000


def sarcoma_table(root: Path, work: Path) -> Path:
    """The scans and contours are DICOM. SimpleITK measures the labels, within the contours' NIfTI twins."""
    rows = []
    for patient in sorted((root / "dicom").glob("STS_*")):
        twins, series = root / "nifti" / patient.name, sitk.ImageSeriesReader.GetGDCMSeriesFileNames
        suv, _ = in_tumour(sitk.ReadImage(twins / "PET_image.nii.gz"), twins / "PET_mask.nii.gz")
        hu, ml = in_tumour(sitk.ReadImage(series(str(patient / "CT" / "image"))), twins / "CT_mask.nii.gz")
        about = pydicom.dcmread(min((patient / "PET" / "image").iterdir()), stop_before_pixels=True)
        files = [patient / "PET" / "image", patient / "CT" / "image", *(patient / "CT" / "mask").iterdir()]
        variables = [about.get("PatientAge", "").rstrip("Y"), about.get("PatientSex"), about.get("PatientWeight")]
        labels = [suv.mean(), hu.mean(), int(suv.max() > HIGH_SUV), int(ml > LARGE_ML)]
        rows.append([*files, *variables, *labels])
    columns = ["pet", "ct", "rtstruct", "age", "sex", "weight", "suv", "hu", "avid", "large"]
    return write_table(work / "sarcoma.csv", columns, rows)


def sarcoma(root: Path, work: Path, only: Sequence[str]) -> None:
    small = {"region of 48 mm": (*REGIONS["region"], "--roi-size", 48)}
    studies = {
        "uptake": ("mean SUV from PET and CT", (*PET_CT, "--label-column", "suv", *VARIABLES), REGIONS | small),
        "density": ("mean HU from CT", ("--image-column", "ct", "--label-column", "hu"), REGIONS | small),
        "labels": ("avid and large", (*PET_CT, "--label-column", "avid", "--label-column", "large"), REGIONS),
    }
    table = sarcoma_table(root, work)
    for name in filter(studies.get, only):
        title, flags, views = studies[name]
        for view, more in views.items():
            with attempt(f"{name}, {view}"):
                folder = work / f"{name}_{view.replace(' ', '_')}"
                seconds = trained(table, folder, *flags, *more, "--folds", FOLDS)["seconds"]
                summarise(work, f"Sarcoma, {title}, {view}", seconds, folder / "model.run" / "cross_validation.json")


def summarise(work: Path, title: str, seconds: float, file: Path) -> None:
    figures = json.loads(file.read_text())
    score, baseline = "mae" if "mae" in figures else "auc", list(figures["baselines"].values())[-1]
    cells = [f"{score.upper()} {shown(figures, score)}", shown(baseline["difference"], score)]
    report(work, title, f"{seconds:.0f}", figures["count"], *cells, shown(figures, "r2") if "r2" in figures else "")


def run(data: Path, ibsi: Path, work: Path, only: Sequence[str]) -> None:
    header("Study", "Seconds", "Scans scored", "Score", "Minus the baseline's", "R²")
    if "volume" in (only or RUNS):
        hippocampus(data, work / "studies")
    sarcoma(ibsi, work / "studies", only or RUNS)
