"""Which scans a table, folder or MedMNIST file stands for."""

import os
import re
import warnings
import zipfile
import zlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from unicodedata import normalize

import numpy as np

from monai_ext.errors import InputError
from monai_ext.io.formats import format_of, is_hidden
from monai_ext.io.scan_lists import SPLIT_NAMES, SPLITS, is_table, labelled_scans, listed_scans
from monai_ext.io.search import find_scans

GROUP_ADVICE = "a group stays within one split, so rename that column if it is no patient's ID"


@dataclass(frozen=True, eq=False)
class Sample:
    name: str
    """What the predictions table and messages call the scan."""
    source: Path | np.ndarray
    label: str = ""
    split: str | None = None
    where: str = ""
    """Where the label was read, for messages."""
    group: str | None = None
    """Scans of one group, such as a patient, belong to one split."""

    def identity(self) -> str:
        """What is equal for two rows that name one scan."""
        return os.path.realpath(self.source) if isinstance(self.source, Path) else self.name

    def group_key(self) -> str | None:
        """``P07`` and ``p07`` are one patient, as are ``007``, ``7`` and ``7.0``, which spreadsheets make of it."""
        if self.group is None:
            return None
        key = " ".join(normalize("NFKC", self.group).casefold().split())
        return str(int(whole[1])) if (whole := re.fullmatch(r"(\d+)(\.0*)?", key)) else key


def labelled_samples(
    data: str | PathLike[str],
    splits: Collection[str],
    *,
    image_column: str | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
    scans: str | PathLike[str] | None = None,
) -> list[Sample]:
    """Return the scans of the wanted splits, or all of them if the data has no splits."""
    path = _existing(data)
    if path.is_dir():
        samples = _from_folders(path)
    elif path.suffix.lower() == ".npz":
        samples = _from_medmnist(path, splits, labelled=True)
    elif is_table(path):
        entries = labelled_scans(path, image_column, label_column, group_column, scans)
        samples = [Sample(row.image, row.path, row.label, row.split, row.where, row.group) for row in entries]
    else:
        raise InputError(
            f"{path} is not a table (.csv, .tsv, .txt, .xlsx, .json), a folder for each class or a MedMNIST .npz"
        )
    check_no_conflicts(samples)
    wanted = [sample for sample in samples if sample.split is None or sample.split in splits]
    if not wanted:
        raise InputError(f"{path} has splits, but no {' or '.join(splits)} split")
    for sample in wanted:
        if not sample.label:
            raise InputError(f"{sample.where} has no {label_column or 'label'}")
    return wanted


def unlabelled_samples(
    inputs: Iterable[str | PathLike[str]], *, image_column: str | None = None, scans: str | PathLike[str] | None = None
) -> list[Sample]:
    """Return every scan in these files, folders, tables and MedMNIST files, in the order given."""
    samples = []
    for path in map(_existing, inputs):
        if path.is_dir():
            samples += [Sample(str(scan), scan) for scan in _scans_in(path)]
        elif path.suffix.lower() == ".npz":
            samples += _from_medmnist(path, SPLITS, labelled=False)
        elif is_table(path):
            samples += [Sample(row.image, row.path) for row in listed_scans(path, image_column, scans)]
        else:
            samples.append(Sample(str(path), path))
    if not samples:
        raise InputError("there are no scans to classify: inputs is empty")
    return samples


def warn_if_none_exists(samples: Sequence[Sample]) -> None:
    """When every scan is missing, the table was read against the wrong folder."""
    if len(samples) > 1 and all(isinstance(s.source, Path) and not os.path.lexists(s.source) for s in samples):
        warnings.warn(
            f"none of the table's scans was found, such as {samples[0].source}; name their folder with --scans",
            stacklevel=3,
        )


def check_no_conflicts(samples: Iterable[Sample]) -> None:
    """Refuse a scan that is in two splits, labels or groups, and a group that is in two splits."""
    scans: dict[str, Sample] = {}
    groups: dict[str, Sample] = {}
    for sample in samples:
        other = scans.setdefault(sample.identity(), sample)
        differs = {
            "split": other.split != sample.split,
            "label": other.label != sample.label,
            "group": other.group_key() != sample.group_key(),
        }
        for what in filter(differs.get, differs):
            raise InputError(
                f"{sample.name} has the {what} {getattr(other, what)!r} in {other.where} "
                f"and {getattr(sample, what)!r} in {sample.where}"
            )
        key = sample.group_key()
        if key is not None and (other := groups.setdefault(key, sample)).split != sample.split:
            raise InputError(
                f"the group {sample.group!r} has the split {other.split!r} in {other.where} and {sample.split!r} in "
                f"{sample.where}; {GROUP_ADVICE}"
            )


def _existing(given: str | PathLike[str]) -> Path:
    if not str(given) or not Path(given).exists():
        raise InputError(f"{str(given) or 'an empty path'} does not exist")
    return Path(given)


def _scans_in(folder: Path) -> list[Path]:
    scans = find_scans(folder)
    if not scans:
        raise InputError(f"{folder} holds no scans (NIfTI, DICOM, NRRD or MetaImage)")
    return scans


def _from_folders(root: Path) -> list[Sample]:
    folders = _subfolders(root)
    splits = [SPLIT_NAMES.get(folder.name.casefold()) for folder in folders]
    if any(splits) and not all(splits):
        raise InputError(f"{root} mixes folders for splits with others: {', '.join(f.name for f in folders)}")
    return [
        Sample(str(scan), scan, group.name.strip(), split, str(group))
        for folder, split in zip(folders, splits, strict=True)
        for group in (_subfolders(folder) if split else [folder])
        for scan in _scans_in(group)
    ]


def _subfolders(folder: Path) -> list[Path]:
    entries = sorted(entry for entry in folder.iterdir() if not is_hidden(entry))
    for entry in entries:
        if not entry.is_dir() and format_of(entry):
            raise InputError(f"{entry} has no label; move it into a folder named after its class, or give a table")
    folders = [entry for entry in entries if entry.is_dir()]
    if not folders:
        raise InputError(f"{folder} should hold a folder of scans for each class")
    return folders


def _from_medmnist(path: Path, splits: Collection[str], *, labelled: bool) -> list[Sample]:
    """Read only the wanted splits, so that training never so much as unpacks the test scans."""
    kinds = ("images", "labels") if labelled else ("images",)
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            held = archive.files
            present = [split for split in splits if f"{split}_images" in held]
            arrays = {split: [archive[f"{split}_{kind}"] for kind in kinds] for split in present}
    except (KeyError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is not a readable MedMNIST file: {error}") from error
    if not arrays:
        raise InputError(f"{path} has no {' or '.join(f'{split}_images' for split in splits)}; it holds {held}")

    samples = []
    for split, (images, *labels) in arrays.items():
        if images.ndim != 4 or images.shape[-1] == 3 or images.dtype.kind not in "biuf":
            raise InputError(f"{path}: {split}_images is {images.dtype} {images.shape}, not a stack of 3D scans")
        if labelled and labels[0].shape not in ((len(images),), (len(images), 1)):
            raise InputError(f"{path}: {split}_labels has shape {labels[0].shape}, not one label for each scan")
        names = map(str, labels[0].ravel().tolist()) if labelled else [""] * len(images)
        for index, (image, label) in enumerate(zip(images, names, strict=True)):
            name = f"{path}:{split}/{index}"
            samples.append(Sample(name, image, label, split, name))
    return samples
