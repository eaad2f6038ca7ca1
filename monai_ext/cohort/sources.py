"""Which scans a table, folder or MedMNIST file stands for."""

import os
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from monai_ext.checks import one_of
from monai_ext.cohort.index_tables import Modalities
from monai_ext.cohort.layout import Layout
from monai_ext.cohort.lists import SPLIT_NAMES, SPLITS, is_table, labelled_scans, listed_scans
from monai_ext.cohort.medmnist import medmnist_samples
from monai_ext.cohort.patients import with_dicom_patients
from monai_ext.cohort.samples import Sample
from monai_ext.cohort.splits import check_no_conflicts
from monai_ext.errors import InputError
from monai_ext.io.discovery.pairing import Series, Wanted, paired
from monai_ext.io.discovery.search import find_masks, find_scans, survey
from monai_ext.io.images.folders import listings
from monai_ext.io.images.formats import format_of, is_hidden, stem_of
from monai_ext.wording import counted

NUMBERED_CHANNEL = re.compile(r"(.+)_(\d{4})")


def labelled_samples(data: str | PathLike[str], splits: Collection[str], layout: Layout) -> list[Sample]:
    """Return the scans of the wanted splits, or all of them if the data has no splits."""
    path = existing(data)
    if path.is_dir() or not is_table(path):
        layout.check_needs_no_table(path)
    if path.is_dir():
        samples = _from_folders(path)
    elif path.suffix.lower() == ".npz":
        samples = medmnist_samples(path, splits, labelled=True)
    elif is_table(path):
        samples = labelled_scans(path, layout)
    else:
        raise InputError(
            f"{path} is not a table (.csv, .tsv, .txt, .xlsx, .json), a folder for each class or a MedMNIST .npz"
        )
    return of_splits(samples, splits, path, layout)


def of_splits(samples: Sequence[Sample], splits: Collection[str], path: Path, layout: Layout) -> list[Sample]:
    """Check that no scan or patient is in two splits, and return the scans of the wanted ones."""
    samples = with_dicom_patients(samples, layout.group_column)
    check_no_conflicts(samples)
    wanted = [sample for sample in samples if sample.split is None or sample.split in splits]
    if not wanted:
        raise InputError(f"{path} has splits, but no {' or '.join(splits)} split")
    for sample in wanted:
        if not sample.label:
            raise InputError(f"{sample.where} has no {layout.labels[0]}")
    firsts: dict[str, Sample] = {}
    if repeats := [sample for sample in wanted if firsts.setdefault(sample.identity(), sample) is not sample]:
        again, first = repeats[0], firsts[repeats[0].identity()]
        some = counted(len(repeats), "row repeats", "rows repeat")
        warnings.warn(f"{some} a scan: {again.name} is in {first.where} and {again.where}", stacklevel=2)
    _warn_if_none_exists(wanted)
    return wanted


def splits_named(split: str | None) -> Sequence[str]:
    """What to score, if the data has splits."""
    name = SPLIT_NAMES.get(str(split).casefold(), split or "test")
    return SPLITS if one_of("split", name, (*SPLITS, "all")) == "all" else [name]


def split_scored(samples: Sequence[Sample], split: str | None, data: object) -> str | None:
    """None for data with no splits, of which no one split can be asked."""
    wanted = splits_named(split)
    if samples[0].split is None and split and len(wanted) == 1:
        raise InputError(f"{data} has no splits, so no {split} split; name their column with --split-column")
    return samples[0].split and (wanted[0] if len(wanted) == 1 else "all")


def unlabelled_samples(
    inputs: Iterable[str | PathLike[str]], layout: Layout, channels: int | None = None
) -> list[Sample]:
    """Return every scan in these files, folders, tables and MedMNIST files, in the order given.

    ``channels`` is how many the model takes, if that is known.
    """
    samples, files = [], []
    for path in map(existing, inputs):
        if path.is_dir() or not is_table(path):
            layout.check_needs_no_table(path)
        if path.is_dir():
            samples += (found := _found_in(path, layout.modalities))
            files += [sample for sample in found if not sample.channels]
        elif path.suffix.lower() == ".npz":
            samples += medmnist_samples(path, SPLITS, labelled=False)
        elif is_table(path):
            samples += listed_scans(path, layout)
        else:
            samples.append(Sample(str(path), path))
            files.append(samples[-1])
    if not samples:
        raise InputError("there are no scans to predict: inputs is empty")
    _warn_if_none_exists(samples)
    joined = _joined_channels(files, channels)
    return [whole for sample in samples if (whole := joined.get(sample, sample))]


def _found_in(folder: Path, modalities: Modalities | None) -> list[Sample]:
    """Of DICOM series, a model gets those of its modalities, unless the folder is itself one series."""
    if not modalities:
        return [Sample(str(scan), scan) for scan in scans_in(folder)]
    (found := survey(listings(folder))).warn()
    series = [Series(path, parts[0]) for path, parts in found.series]
    known = [one for one in series if one.header.modality and one.path != folder]
    scans, reasons = paired(known, [Wanted(own) for own in modalities])
    paths = [[one.path for one in scan] for scan in scans]
    paths += [[path] for path in {*found.scans, *(one.path for one in series)} - {one.path for one in known}]
    kinds: dict[str, list[Path]] = {}
    for path, reason in reasons.items():
        kinds.setdefault(reason, []).append(path)
    lines = [f"passed over {len(own)} DICOM series, such as {min(own)}: {reason}" for reason, own in kinds.items()]
    if not paths:
        takes = " with ".join(map(" or ".join, modalities))
        raise InputError("; ".join([f"{folder} holds no scans for a model of {takes}", *lines]))
    for line in lines:
        warnings.warn(line, stacklevel=4)
    return [Sample(str(first), first, channels=tuple(others)) for first, *others in sorted(paths)]


def _joined_channels(files: Sequence[Sample], channels: int | None) -> dict[Sample, Sample | None]:
    """nnU-Net keeps a case's channels in ``_0000``, ``_0001`` and so on. Map the first to the case, the rest to None.

    Other people number their cases so. The files are joined only if they are as many as the model's channels or,
    where that is unknown, as many as another case's.
    """
    cases: dict[tuple[Path, str], list[tuple[int, Sample]]] = {}
    for sample in files:
        if numbered := NUMBERED_CHANNEL.fullmatch(case_name(path := sample.files()[0])):
            cases.setdefault((path.parent, numbered[1]), []).append((int(numbered[2]), sample))
    counts = Counter(map(len, cases.values()))
    joined: dict[Sample, Sample | None] = {}
    for case in cases.values():
        numbers, (first, *others) = zip(*sorted(case, key=lambda pair: pair[0]), strict=True)
        if numbers == tuple(range(len(case))) and (len(case) == channels if channels else counts[len(case)] > 1):
            joined |= dict.fromkeys(others) | {first: replace(first, channels=tuple(other.source for other in others))}
    return joined


def case_name(path: Path) -> str:
    """A file's name without its suffix, which for a mask may have two parts, as in ``.seg.nrrd``."""
    return stem_of(re.sub(r"(?i)\.(seg|rtstruct)(?=\.(nrrd|dcm)$)", "", path.name)) or path.name


def _warn_if_none_exists(samples: Sequence[Sample]) -> None:
    """When every scan is missing, the table was read against the wrong folder."""
    if len(samples) > 1 and all(isinstance(s.source, Path) and not os.path.lexists(s.source) for s in samples):
        warnings.warn(
            f"none of the table's scans was found, such as {samples[0].source}; name their folder with --scans",
            stacklevel=3,
        )


def existing(given: str | PathLike[str]) -> Path:
    if not str(given) or not Path(given).exists():
        raise InputError(f"{str(given) or 'an empty path'} does not exist")
    return Path(given)


def scans_in(folder: Path) -> list[Path]:
    scans = find_scans(folder)
    if not scans:
        raise InputError(f"{folder} holds no scans (NIfTI, DICOM, NRRD, MetaImage, MGH or Analyze)")
    return scans


def masks_in(folder: Path) -> list[Path]:
    return find_masks(folder) or scans_in(folder)


def _from_folders(root: Path) -> list[Sample]:
    folders = _subfolders(root)
    splits = [SPLIT_NAMES.get(folder.name.casefold()) for folder in folders]
    if any(splits) and not all(splits):
        raise InputError(f"{root} mixes folders for splits with others: {', '.join(f.name for f in folders)}")
    return [
        Sample(str(scan), scan, group.name.strip(), split, str(group))
        for folder, split in zip(folders, splits, strict=True)
        for group in (_subfolders(folder) if split else [folder])
        for scan in scans_in(group)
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
