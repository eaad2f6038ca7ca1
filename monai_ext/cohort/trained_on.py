"""The scans that a network from elsewhere was trained or validated on."""

from os import PathLike
from pathlib import Path

from monai_ext.cohort.layout import Layout
from monai_ext.cohort.lists import SPLIT_NAMES, grouped_scans, is_table
from monai_ext.cohort.medmnist import medmnist_samples
from monai_ext.cohort.patients import with_dicom_patients
from monai_ext.cohort.samples import Sample
from monai_ext.cohort.sources import existing, unlabelled_samples
from monai_ext.errors import InputError

_LEARNED = ("train", "val")


def training_samples(data: str | PathLike[str], layout: Layout, channels: int | None = None) -> list[Sample]:
    """With their patients, and without any test split or masks. ``channels`` is how many the model takes."""
    path = existing(data)
    if path.name == "dataset.json" and (path.parent / "imagesTr").is_dir():
        path = path.parent
    if path.suffix.lower() == ".npz":
        return medmnist_samples(path, _LEARNED, labelled=False)
    if path.is_dir() or not is_table(path):
        samples = unlabelled_samples(_training_folders(path) if path.is_dir() else [path], layout, channels)
    elif not (samples := [sample for sample in grouped_scans(path, layout) if sample.split != "test"]):
        raise InputError(f"{path} has splits, but no train or val split")
    return with_dicom_patients(samples, layout.group_column)


def _training_folders(root: Path) -> list[Path]:
    if (root / "imagesTr").is_dir():
        return [root / "imagesTr"]
    if (root / "images").is_dir() and (root / "labels").is_dir():
        return [root / "images"]
    splits = [path for path in sorted(root.iterdir()) if SPLIT_NAMES.get(path.name.casefold()) in _LEARNED]
    return [folder for split in splits if split.is_dir() for folder in _training_folders(split)] or [root]
