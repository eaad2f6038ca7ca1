"""Scans with their true masks, from a table or from a folder in the layout of the Decathlon or of nnU-Net."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from monai_ext.cohort.lists import SPLITS, Layout, is_table, labelled_scans
from monai_ext.cohort.samples import Sample
from monai_ext.cohort.sources import NUMBERED_CHANNEL, case_name, existing, of_splits, scans_in, splits_named
from monai_ext.errors import InputError
from monai_ext.io.documents import read_document

_DESCRIPTION = "dataset.json"
_FOLDERS = (("imagesTs", "labelsTs", "test"), ("imagesTr", "labelsTr", None), ("images", "labels", None))


class Masked(NamedTuple):
    samples: list[Sample]
    classes: dict[int, str] | None
    """By label value, if the data names them."""
    folder: str | None = None
    """Which of a data set's folders the scans are from, if it is ``imagesTr`` or ``imagesTs``."""


def masked_samples(data: str | PathLike[str], split: str | None, layout: Layout) -> Masked:
    """Return one split, by default the test split, or every scan of data that has no splits."""
    path = existing(data)
    if path.is_dir() or path.name == _DESCRIPTION:
        if split:
            raise InputError(f"--split is for a table, and {path} is a folder of scans and masks")
        found = _from_folder(path if path.is_dir() else path.parent)
        return found._replace(samples=of_splits(found.samples, SPLITS, path, layout))
    if not is_table(path):
        raise InputError(f"{path} is not a table (.csv, .tsv, .txt, .xlsx, .json) or a Decathlon or nnU-Net folder")
    return Masked(of_splits(labelled_scans(path, layout, masks=True), splits_named(split), path, layout), None)


def _from_folder(root: Path) -> Masked:
    found = [names for names in _FOLDERS if (root / names[0]).is_dir() and (root / names[1]).is_dir()]
    if not found:
        raise InputError(f"{root} should hold imagesTr and labelsTr, imagesTs and labelsTs, or images and labels")
    images, labels, split = found[0]
    if images == "imagesTr" and (root / "imagesTs").is_dir():  # It has a test split, but no masks for it.
        split = "train"
    masks = _by_name(root / labels)
    cases: dict[str, dict[int, Path]] = {name: {} for name in masks}
    for name, scan in _by_name(root / images).items():
        numbered = None if name in masks else NUMBERED_CHANNEL.fullmatch(name)
        cases.setdefault(numbered[1] if numbered else name, {})[int(numbered[2]) if numbered else 0] = scan
    samples = []
    for name, files in sorted(cases.items()):
        if not files or name not in masks:
            has, lacks = (masks[name], images) if name in masks else (min(files.values()), labels)
            raise InputError(f"{has} has no file of its name in {root / lacks}")
        if sorted(files) != list(range(len(files))):
            raise InputError(f"{root / images} has the channels {sorted(files)} of {name}; they must count from 0000")
        first, *others = (files[number] for number in sorted(files))
        mask = masks[name]
        samples.append(Sample(str(first), first, str(mask), split, str(mask), channels=tuple(others), masks=(mask,)))
    return Masked(samples, _classes_in(root / _DESCRIPTION), None if images == "images" else images)


def _by_name(folder: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for scan in scans_in(folder):
        if (other := found.setdefault(case_name(scan), scan)) != scan:
            raise InputError(f"{other} and {scan} have one name; list the scans and their masks in a table")
    return found


def _classes_in(path: Path) -> dict[int, str] | None:
    """The Decathlon maps each value to its name, and nnU-Net each name to its value."""
    document: Any = read_document(path) if path.is_file() else {}
    labels = document.get("labels") if isinstance(document, Mapping) else None
    if not isinstance(labels, Mapping):
        return None
    is_by_value = all(str(key).isdecimal() for key in labels)
    pairs = [(key, name) if is_by_value else (name, key) for key, name in labels.items()]
    for value, name in pairs:
        if not str(value).isdecimal() or name == "ignore":
            raise InputError(f"{path}: the label {name!r} is {value}; regions and ignore labels cannot be scored")
    classes = {0: "background"} | dict(sorted((int(value), str(name)) for value, name in pairs))
    values: dict[str, int] = {}
    for value, name in [*((int(value), str(name)) for value, name in pairs), *classes.items()]:
        if classes[value] != name:
            raise InputError(f"{path} calls the value {value} both {name!r} and {classes[value]!r}; give it one name")
        if (other := values.setdefault(name, value)) != value:
            raise InputError(f"{path} calls both the values {other} and {value} {name!r}; give each its own name")
    return classes
