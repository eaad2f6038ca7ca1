"""The scans that a network from elsewhere was trained or validated on."""

from os import PathLike
from pathlib import Path
from typing import NamedTuple

from monai_ext.cohort.lists import SPLIT_NAMES, ImageColumns, grouped_scans, is_table
from monai_ext.cohort.medmnist import medmnist_samples
from monai_ext.cohort.patients import with_dicom_patients
from monai_ext.cohort.samples import Sample
from monai_ext.cohort.sources import existing, unlabelled_samples
from monai_ext.errors import InputError

_LEARNED = ("train", "val")


class TrainingScans(NamedTuple):
    source: str | PathLike[str] | None
    image_column: ImageColumns
    folder: str | PathLike[str] | None
    group_column: str | None = None
    split_column: str | None = None

    def samples(self, channels: int | None = None) -> list[Sample]:
        """With their patients, and without any test split or masks. ``channels`` is how many the model takes."""
        return with_dicom_patients(self._listed(channels), self.group_column)

    def _listed(self, channels: int | None) -> list[Sample]:
        path = existing(self.source or "")
        if path.name == "dataset.json" and (path.parent / "imagesTr").is_dir():
            path = path.parent
        if path.is_dir():
            return unlabelled_samples(_training_folders(path), channels=channels)
        if path.suffix.lower() == ".npz":
            return medmnist_samples(path, _LEARNED, labelled=False)
        if not is_table(path):
            return unlabelled_samples([path])
        rows = grouped_scans(path, self.image_column, self.group_column, self.split_column, self.folder)
        if all(row.split == "test" for row in rows):
            raise InputError(f"{path} has splits, but no train or val split")
        return [
            Sample(row.image, row.path, group=row.group, channels=row.channels) for row in rows if row.split != "test"
        ]


def _training_folders(root: Path) -> list[Path]:
    if (root / "imagesTr").is_dir():
        return [root / "imagesTr"]
    if (root / "images").is_dir() and (root / "labels").is_dir():
        return [root / "images"]
    splits = [path for path in sorted(root.iterdir()) if SPLIT_NAMES.get(path.name.casefold()) in _LEARNED]
    return [folder for split in splits if split.is_dir() for folder in _training_folders(split)] or [root]
