"""The preprocessed training and validation scans."""

import copy
import functools
import os
import warnings
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from monai.data import MetaTensor
from rich.progress import Progress

from monai_ext import distributed
from monai_ext.cohort.labels import are_numbers
from monai_ext.cohort.loading import ScanError, costing_one_scan
from monai_ext.cohort.regions_of_interest import ROI
from monai_ext.cohort.samples import Sample
from monai_ext.cohort.splits import linked_units
from monai_ext.data import CacheDataset
from monai_ext.data.scratch import Scratch
from monai_ext.distributed import world_size
from monai_ext.errors import InputError
from monai_ext.models.baseline import Baseline
from monai_ext.models.model import channels_of
from monai_ext.models.out_of_distribution import ScanStatistics, TrainingDistribution
from monai_ext.models.preprocessing import Preprocessing
from monai_ext.models.training_fingerprints import TrainingFingerprints, fingerprint_of
from monai_ext.models.variables import Variables, variables_of
from monai_ext.resources import within_memory
from monai_ext.tasks.training import Item, Training
from monai_ext.wording import counted

_CACHE_BYTES = 2 << 30
_CACHE_SHARE = 1 / 4  # Of a memory limit, for all of a machine's processes together.


@dataclass(frozen=True, eq=False)
class PreparedScan:
    sample: Sample
    target: Any
    place: int
    """Its index in `PreparedScans.items`."""
    shape: tuple[int, ...]
    bytes: int
    statistics: ScanStatistics
    checksum: int
    """Of the voxels as they were read, and of the place of any region of interest."""
    fingerprints: tuple[str, ...]
    """Of the first channel, and of each further one that is not blank."""
    variables: Variables = ()


class _Items(Sequence):
    """Each sample after preprocessing. It is waiting to be cached in memory, or on disk, or else is made again."""

    def __init__(self, training: Training, preprocessing: Preprocessing, scratch: Path) -> None:
        self.training, self.preprocessing, self._scratch = training, preprocessing, Scratch(scratch)
        self.samples, self.waiting = list[tuple[int, Sample]](), dict[int, Item]()
        self.in_memory = 0
        self._has_room = True

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: Any) -> Any:
        row, sample = self.samples[index]
        if (item := self.waiting.pop(row, None) or self._scratch.get(row)) is None:
            item = self.made(sample, self.preprocessing.read(sample))
            if index >= self.in_memory:
                self.store(row, item)
        return item

    def made(self, sample: Sample, scan: MetaTensor) -> Item:
        return self.training.item(sample, scan, self.preprocessing.ready(scan, sample.name))

    def store(self, row: int, item: Item) -> None:
        if not self._has_room:
            return
        if not self._scratch.put(row, item):
            self._has_room = False
            warnings.warn(
                f"there is no room for more scans in {self._scratch.folder.parent}, so the others are read again for "
                "each batch, which is slow",
                stacklevel=2,
            )


class PreparedScans:
    """Runs every scan through preprocessing once, each process a share of them, and sets aside those that fail.

    ``items`` caches them in memory until that is full, and the others in the folder ``scratch``.
    """

    def __init__(self, training: Training, targets: Mapping[Sample, Any], scratch: Path, bars: Progress) -> None:
        config, samples = training.task.config, list(targets)
        self.unseen: list[str] = []
        """A line for each validation scan's category that no training scan has. It counts as a gap."""
        variables = [
            variables_of(config.features or (), sample, self.unseen if sample.split == "val" else None)
            for sample in samples
        ]
        rows = [(row, sample, targets[sample]) for row, sample in enumerate(samples)]
        source = _Items(training, Preprocessing(config, trust=True), scratch)
        room = within_memory(_CACHE_BYTES, _CACHE_SHARE / int(os.environ.get("LOCAL_WORLD_SIZE", "1")))
        self._room, watch = room // world_size(), functools.partial(bars.track, description="Reading")
        self.failures: list[str] = []
        self.copies: list[str] = []
        """A line for each training scan that was left out because validation has it."""
        scans: list[PreparedScan] = []
        for row, found in enumerate(distributed.shared(lambda row: self._survey(source, *row), rows, watch)):
            if isinstance(found, str):
                self.failures.append(found)
            else:
                scans.append(replace(found, sample=samples[row], place=len(scans), variables=variables[row]))
                source.samples.append((row, samples[row]))
        source.in_memory = int(np.searchsorted(np.cumsum([scan.bytes for scan in scans]), room, "right"))
        self.items = CacheDataset(source, cache_num=source.in_memory, progress=False)
        self.reads_disk = source.in_memory < len(scans)
        for row in list(source.waiting):
            source.store(row, source.waiting.pop(row))

        channels = channels_of(config.network) if config.network else None
        if scans and not channels:
            channels = Counter(scan.shape[0] for scan in scans).most_common(1)[0][0]
        self.failures += [
            f"{scan.sample.name}: it has {counted(scan.shape[0], 'channel')}, and the network takes {channels}"
            for scan in scans
            if scan.shape[0] != channels
        ]
        self.train = [scan for scan in scans if scan.shape[0] == channels and scan.sample.split == "train"]
        self.val = [scan for scan in scans if scan.shape[0] == channels and scan.sample.split == "val"]

    def divided(self, train: list[PreparedScan], val: list[PreparedScan]) -> "PreparedScans":
        """Some of the same scans, from the same cache."""
        part = copy.copy(self)
        part.train, part.val = train, val
        return part

    def distribution(
        self, inherited: Sequence[TrainingFingerprints], baseline: Baseline | None
    ) -> TrainingDistribution:
        """The validation scans count as learned from, since they may choose the epoch or a threshold."""
        used = (*self.train, *self.val)
        learned = TrainingFingerprints.of((scan.fingerprints[0] for scan in used), (scan.sample for scan in used))
        more = {"learned": [learned, *inherited], "labels_were_names": not are_numbers(scan.sample for scan in used)}
        usual = TrainingDistribution.of([scan.statistics for scan in self.train])
        return usual.model_copy(update=more | {"baseline": baseline})

    def baseline(self, training: Training) -> Baseline | None:
        return training.baseline([scan.variables for scan in self.train], targets_of(self.train))

    def doubts(self, training: Training) -> tuple[str, ...]:
        """A line for each scan that is unlike the training scans, or whose variables are."""
        features = training.task.config.features
        usual = TrainingDistribution.of([scan.statistics for scan in self.train])
        linear = baseline.linear if features and (baseline := self.baseline(training)) else None
        return tuple(
            f"{scan.sample.name}: {'; '.join(found)}"
            for scan in (*self.train, *self.val)
            if (found := usual.doubts(scan.statistics) + (linear.doubts(features, scan.variables) if linear else []))
        )

    def leaks(self) -> dict[PreparedScan, PreparedScan]:
        """Each training scan that is linked to a validation scan, and that scan."""
        units = units_of([*self.train, *self.val])
        held = dict(zip(units[len(self.train) :], self.val, strict=True))
        return {scan: held[unit] for scan, unit in zip(self.train, units, strict=False) if unit in held}

    def leave_out_leaks(self) -> None:
        """The validation scans stay as the user chose them."""
        leaks = self.leaks()
        self.train = [scan for scan in self.train if scan not in leaks]
        self.copies = [
            f"{scan.sample.name}: it or its patient has the voxels of the validation scan {held.sample.name}"
            for scan, held in leaks.items()
        ]

    @property
    def left_out(self) -> list[str]:
        return [*self.failures, *self.copies]

    def duplicates(self) -> list[str]:
        """Say which files hold the same voxels."""
        firsts: dict[tuple[str, ...], Sample] = {}
        pairs = [(firsts.setdefault(scan.fingerprints, scan.sample), scan.sample) for scan in (*self.train, *self.val)]
        pairs = sorted((p for p in pairs if p[0].places() != p[1].places()), key=lambda p: p[0].split == p[1].split)
        return [
            f"{counted(len(pairs), 'scan repeats', 'scans repeat')} the voxels of another, as {again.name} "
            f"({again.split}) does those of {first.name} ({first.split})"
            for first, again in pairs[:1]
        ]

    def check_enough(self, training: Training, *, needs_val: bool = True) -> None:
        lacking = [f"there is no {what}" for what in training.lacking(targets_of(self.train))]
        if not training.leaves_out_bad_scans and (faults := [*self.failures, *lacking]):
            raise InputError(
                "\n  ".join([f"the data has {counted(len(faults), 'fault')}, so nothing was trained:", *faults])
            )
        why = f" ({len(self.left_out)} cannot be used; {self.left_out[0]})" if self.left_out else ""
        if lacking:
            raise InputError(f"{lacking[0]}{why}")
        if needs_val and not self.val:
            raise InputError(f"there is no scan to validate on{why}; add scans or pass --val")

    def _survey(self, source: _Items, row: int, sample: Sample, listed: Any) -> PreparedScan | str:
        """Return the scan with no place as yet, or why it cannot be used."""
        try:
            with costing_one_scan(sample.name):
                scan = source.preprocessing.read(sample)
                statistics, checksum = ScanStatistics.of(scan), zlib.crc32(scan.numpy().data)
                checksum = zlib.crc32(np.array(scan.meta[ROI]).round(3).data, checksum) if sample.roi else checksum
                further = [number for number, (low, high) in enumerate(statistics.channels) if number and low < high]
                fingerprints = tuple(fingerprint_of(scan, number) for number in (0, *further))
                target = source.training.target(listed, item := source.made(sample, scan))
        except ScanError as error:
            return str(error)
        self._room -= (size := sum(image.nbytes for image in item.values()))
        if self._room >= 0:
            source.waiting[row] = item
        else:
            source.store(row, item)
        unnamed = Sample("", Path())  # A sample may hold voxels, which need not go to the other processes.
        return PreparedScan(unnamed, target, 0, tuple(item["image"].shape), size, statistics, checksum, fingerprints)


def targets_of(scans: Sequence[PreparedScan]) -> list[Any]:
    return [scan.target for scan in scans]


def units_of(scans: Sequence[PreparedScan]) -> list[int]:
    return linked_units([scan.sample for scan in scans], [scan.fingerprints for scan in scans])
