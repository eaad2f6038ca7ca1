"""The preprocessed training and validation scans."""

import copy
import math
import os
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from monai.data import MetaTensor
from rich.progress import Progress

from monai_ext import distributed
from monai_ext.cohort.labels import are_numbers
from monai_ext.cohort.loading import ScanError, costing_one_scan
from monai_ext.cohort.samples import Sample
from monai_ext.cohort.splits import linked_units
from monai_ext.data import CacheDataset
from monai_ext.distributed import rank, world_size
from monai_ext.errors import InputError
from monai_ext.models.out_of_distribution import ScanStatistics, TrainingDistribution
from monai_ext.models.pipeline import Pipeline
from monai_ext.models.training_fingerprints import TrainingFingerprints, fingerprint_of
from monai_ext.resources import within_memory
from monai_ext.tasks.training import Training

_CACHE_BYTES = 2 << 30
_CACHE_SHARE = 1 / 4  # Of a memory limit, for all of a machine's processes together.


@dataclass(frozen=True, eq=False)
class PreparedScan:
    sample: Sample
    target: Any
    place: int
    """Its index in `PreparedScans.images`."""
    shape: tuple[int, ...]
    statistics: ScanStatistics
    checksum: int
    """Of the voxels as they were read."""
    fingerprints: tuple[str, ...]
    """Of the first channel, and of each further one that is not blank."""


class _Images(Sequence):
    """Each sample after preprocessing, which is run again unless its result is still waiting to be cached."""

    def __init__(self, preprocessing: Pipeline) -> None:
        self.preprocessing, self.samples, self.waiting = preprocessing, list[Sample](), dict[Sample, MetaTensor]()

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: Any) -> Any:
        if (image := self.waiting.pop(sample := self.samples[index], None)) is None:
            image = self.preprocessing.ready(self.preprocessing.read(sample), sample.name)
        return {"image": image}


class PreparedScans:
    """Runs every scan through preprocessing once, each process a share of them, and sets aside those that fail.

    ``images`` caches them until it is full. Any other is read again whenever it is needed.
    """

    def __init__(
        self, targets: Mapping[Sample, Any], preprocessing: Pipeline, channels: int | None, bars: Progress
    ) -> None:
        source, room = (
            _Images(preprocessing),
            within_memory(_CACHE_BYTES, _CACHE_SHARE / int(os.environ.get("LOCAL_WORLD_SIZE", "1"))),
        )
        share, self._room = (
            bars.track(list(targets)[rank() :: world_size()], description="Reading"),
            room // world_size(),
        )
        shards = distributed.on_each(lambda: [self._survey(sample, source) for sample in share])
        self.failures: list[str] = []
        self.copies: list[str] = []
        """A line for each training scan that was left out because validation has it."""
        scans: list[PreparedScan] = []
        for index, (sample, target) in enumerate(targets.items()):
            if isinstance(found := shards[index % len(shards)][index // len(shards)], str):
                self.failures.append(found)
            else:
                scans.append(PreparedScan(sample, target, len(scans), *found))
        source.samples = [scan.sample for scan in scans]
        fitting = int(np.searchsorted(np.cumsum([4 * math.prod(scan.shape) for scan in scans]), room, "right"))
        self.images = CacheDataset(source, cache_num=fitting, progress=False)
        source.waiting.clear()

        if scans and not channels:
            channels = Counter(scan.shape[0] for scan in scans).most_common(1)[0][0]
        self.failures += [
            f"{scan.sample.name}: it has {scan.shape[0]} channel(s), and the network takes {channels}"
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

    def distribution(self, inherited: Sequence[TrainingFingerprints]) -> TrainingDistribution:
        """The validation scans count as learned from, since they choose the epoch."""
        used = (*self.train, *self.val)
        learned = TrainingFingerprints.of((scan.fingerprints[0] for scan in used), (scan.sample for scan in used))
        more = {"learned": [learned, *inherited], "labels_were_names": not are_numbers(scan.sample for scan in used)}
        return TrainingDistribution.of([scan.statistics for scan in self.train]).model_copy(update=more)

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
        pairs = sorted((p for p in pairs if p[0].identity() != p[1].identity()), key=lambda p: p[0].split == p[1].split)
        return [
            f"{len(pairs)} scan(s) repeat the voxels of another, as {again.name} ({again.split}) does those of "
            f"{first.name} ({first.split})"
            for first, again in pairs[:1]
        ]

    def check_enough(self, training: Training, *, needs_val: bool = True) -> None:
        why = f" ({len(self.left_out)} cannot be used; {self.left_out[0]})" if self.left_out else ""
        if lacking := training.lacking(targets_of(self.train)):
            raise InputError(f"there is no {lacking}{why}")
        if needs_val and not self.val:
            raise InputError(f"there is no scan to validate on{why}; add scans or pass --val")

    def _survey(
        self, sample: Sample, source: _Images
    ) -> tuple[tuple[int, ...], ScanStatistics, int, tuple[str, ...]] | str:
        """Return the last four fields of its `PreparedScan`, or why it cannot be used."""
        try:
            with costing_one_scan(sample.name):
                scan = source.preprocessing.read(sample)
                statistics, checksum = ScanStatistics.of(scan), zlib.crc32(scan.numpy().data)
                further = [number for number, (low, high) in enumerate(statistics.channels) if number and low < high]
                fingerprints = tuple(fingerprint_of(scan, number) for number in (0, *further))
                image = source.preprocessing.ready(scan, sample.name)
        except ScanError as error:
            return str(error)
        self._room -= image.nbytes
        if self._room >= 0:
            source.waiting[sample] = image
        return tuple(image.shape), statistics, checksum, fingerprints


def targets_of(scans: Sequence[PreparedScan]) -> list[Any]:
    return [scan.target for scan in scans]


def units_of(scans: Sequence[PreparedScan]) -> list[int]:
    return linked_units([scan.sample for scan in scans], [scan.fingerprints for scan in scans])
