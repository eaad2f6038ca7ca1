"""Scans with their true masks, from a table or from a folder in the layout of the Decathlon or of nnU-Net."""

import warnings
from collections.abc import Collection
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from monai_ext.cohort.dataset_json import labels_in
from monai_ext.cohort.label_set import LabelSet
from monai_ext.cohort.layout import Layout
from monai_ext.cohort.lists import SPLITS, is_table, labelled_scans, labels_as_paths
from monai_ext.cohort.samples import Sample
from monai_ext.cohort.sources import NUMBERED_CHANNEL, case_name, existing, masks_in, of_splits, scans_in, splits_named
from monai_ext.errors import InputError
from monai_ext.io.images.formats import stem_of
from monai_ext.io.structures.reading import dicom_structure_file

_DESCRIPTION = "dataset.json"
_FOLDERS = (("imagesTs", "labelsTs"), ("imagesTr", "labelsTr"), ("images", "labels"))


class Masked(NamedTuple):
    samples: list[Sample]
    labels: LabelSet | None
    """If the data names its classes."""
    folder: str | None = None
    """Which of a data set's folders the scans are from, if it is ``imagesTr`` or ``imagesTs``."""


def has_masks(data: str | PathLike[str], layout: Layout) -> bool:
    """Whether the labels are masks. Data that cannot be read has none, and is left for its reader to refuse."""
    path = Path(data)
    try:
        if path.is_dir():
            return bool(_pairs_in(path)) or (path / "imagesTr").is_dir()
        return (path.name == _DESCRIPTION and bool(_pairs_in(path.parent))) or _lists_masks(path, layout)
    except OSError:
        return False


def masked_samples(data: str | PathLike[str], split: str | None, layout: Layout) -> Masked:
    """Return one split, by default the test split, or every scan of data that has no splits."""
    path = existing(data)
    if not (root := _folder_of(path, layout)):
        return _from_table(path, splits_named(split), layout)
    if split:
        raise InputError(f"--split is for a table, and {path} is a folder of scans and masks")
    if not (pairs := _pairs_in(root)):
        raise InputError(f"{root} should hold imagesTr and labelsTr, imagesTs and labelsTs, or images and labels")
    images, labels = pairs[0]
    # Beside imagesTs, which may have no masks, imagesTr is the training split.
    own = {"imagesTs": "test", "imagesTr": "train"}.get(images) if (root / "imagesTs").is_dir() else None
    return _from_folder(root, images, labels, own, layout)


def masked_splits(data: str | PathLike[str], splits: Collection[str], layout: Layout) -> Masked:
    """Return the scans to train on: a table's wanted splits, or a folder's scans with no split, but never imagesTs."""
    path = existing(data)
    if not (root := _folder_of(path, layout)):
        return _from_table(path, splits, layout)
    if not (pairs := [pair for pair in _pairs_in(root) if pair[0] != "imagesTs"]):
        raise InputError(f"{root} should hold imagesTr and labelsTr, or images and labels, to train on")
    return _from_folder(root, *pairs[0], None, layout)


def _pairs_in(root: Path) -> list[tuple[str, str]]:
    return [pair for pair in _FOLDERS if all((root / name).is_dir() for name in pair)]


def _folder_of(path: Path, layout: Layout) -> Path | None:
    """None for a table. A ``dataset.json`` is one if it lists masks, and lies beside none of the usual folders."""
    if path.name == _DESCRIPTION and path.is_file():
        return path.parent if _pairs_in(path.parent) or not _lists_masks(path, layout) else None
    return path if path.is_dir() else None


def _lists_masks(path: Path, layout: Layout) -> bool:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            labels = labels_as_paths(path, layout)
            return any(stem_of(label.name) or dicom_structure_file(label) for label in labels)
    except InputError:
        return False


def _from_table(path: Path, splits: Collection[str], layout: Layout) -> Masked:
    if not is_table(path):
        raise InputError(f"{path} is not a table (.csv, .tsv, .txt, .xlsx, .json) or a Decathlon or nnU-Net folder")
    return Masked(of_splits(labelled_scans(path, layout, masks=True), splits, path, layout), None)


def _from_folder(root: Path, images: str, labels: str, split: str | None, layout: Layout) -> Masked:
    layout.check_needs_no_table(root)
    masks = _by_name(masks_in(root / labels))
    cases: dict[str, dict[int, Path]] = {name: {} for name in masks}
    for name, scan in _by_name(scans_in(root / images)).items():
        numbered = None if name in masks else NUMBERED_CHANNEL.fullmatch(name)
        cases.setdefault(numbered[1] if numbered else name, {})[int(numbered[2]) if numbered else 0] = scan
    samples, faults = [], []
    for name, files in sorted(cases.items()):
        if not files or name not in masks:
            has, lacks = (masks[name], images) if name in masks else (min(files.values()), labels)
            faults.append(f"{has} has no file of its name in {root / lacks}")
            continue
        if sorted(files) != list(range(len(files))):
            faults.append(f"{root / images} has the channels {sorted(files)} of {name}; they must count from 0000")
        first, *others = (files[number] for number in sorted(files))
        mask = masks[name]
        samples.append(Sample(str(first), first, str(mask), split, str(mask), channels=tuple(others), masks=(mask,)))
    if faults:
        raise InputError("\n  ".join([f"{root} has {len(faults)} faults:"] * (len(faults) > 1) + faults))
    samples = of_splits(samples, SPLITS, root, layout)
    return Masked(samples, labels_in(root / _DESCRIPTION), None if images == "images" else images)


def _by_name(scans: list[Path]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for scan in scans:
        if (other := found.setdefault(case_name(scan), scan)) != scan:
            raise InputError(f"{other} and {scan} have one name; list the scans and their masks in a table")
    return found
