"""The preprocessed training and validation scans, and each epoch's batches of them."""

import copy
import itertools
import math
import os
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from monai.data import MetaTensor
from rich.progress import Progress

from monai_ext import distributed
from monai_ext.cohort.labels import are_numbers
from monai_ext.cohort.loading import ScanError, costing_one_scan
from monai_ext.cohort.samples import Sample
from monai_ext.cohort.splits import linked_units
from monai_ext.distributed import rank, world_size
from monai_ext.errors import InputError
from monai_ext.io.images.nifti import FORM_CODES
from monai_ext.models.out_of_distribution import ScanStatistics, TrainingDistribution
from monai_ext.models.pipeline import Pipeline
from monai_ext.models.training_fingerprints import TrainingFingerprints, fingerprint_of
from monai_ext.resources import within_memory

_CACHE_BYTES = 2 << 30
_CACHE_SHARE = 1 / 4  # Of a memory limit, for all of a machine's processes together.

Batch = dict[str, Any]


class PreparedScan(NamedTuple):
    sample: Sample
    label: int
    shape: tuple[int, ...]
    statistics: ScanStatistics
    checksum: int
    """Of the voxels as they were read."""
    fingerprints: tuple[str, ...]
    """Of the first channel, and of each further one that is not blank."""


class PreparedScans:
    """Runs every scan through preprocessing once, each process a share of them, and sets aside those that fail.

    Images are kept until the cache is full; any other is read again whenever it is needed.
    """

    def __init__(
        self, labels: Mapping[Sample, int], preprocessing: Pipeline, channels: int | None, bars: Progress
    ) -> None:
        self._preprocessing = preprocessing
        self._cache: dict[Sample, MetaTensor] = {}
        self._room = [within_memory(_CACHE_BYTES, _CACHE_SHARE / int(os.environ.get("LOCAL_WORLD_SIZE", "1")))]
        share = list(labels)[rank() :: world_size()]
        shards = distributed.on_each(
            lambda: [self._survey(sample) for sample in bars.track(share, description="Reading")]
        )
        self.failures: list[str] = []
        self.copies: list[str] = []
        """A line for each training scan that was left out because validation has it."""
        scans = []
        for index, sample in enumerate(labels):
            found = shards[index % len(shards)][index // len(shards)]
            if isinstance(found, str):
                self.failures.append(found)
            else:
                scans.append(PreparedScan(sample, labels[sample], *found))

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

    def twins(self) -> list[str]:
        """Say which files hold the same voxels."""
        firsts: dict[tuple[str, ...], Sample] = {}
        pairs = [(firsts.setdefault(scan.fingerprints, scan.sample), scan.sample) for scan in (*self.train, *self.val)]
        pairs = sorted((p for p in pairs if p[0].identity() != p[1].identity()), key=lambda p: p[0].split == p[1].split)
        return [
            f"{len(pairs)} scan(s) repeat the voxels of another, as {again.name} ({again.split}) does those of "
            f"{first.name} ({first.split})"
            for first, again in pairs[:1]
        ]

    def check_enough(self, classes: Sequence[str], *, needs_val: bool = True) -> None:
        why = f" ({len(self.left_out)} cannot be used; {self.left_out[0]})" if self.left_out else ""
        missing = sorted(set(range(len(classes))) - {scan.label for scan in self.train})
        if missing:
            raise InputError(f"there is no training scan of the class {classes[missing[0]]!r}{why}")
        if needs_val and not self.val:
            raise InputError(f"there is no scan to validate on{why}; add scans or pass --val")

    def batch(self, scans: Sequence[PreparedScan], augmentation: Pipeline | None = None) -> Batch:
        images, labels, names = [], [], {}
        for scan in scans:
            image = self._image(scan.sample)
            # A copy, because some transforms write into their input.
            for result in augmentation(image.clone(), scan.sample.name) if augmentation else [image]:
                if isinstance(scan.sample.source, np.ndarray):  # Any other affine would have pictures claim directions.
                    result = MetaTensor(result.as_tensor(), meta={"filename_or_obj": scan.sample.name})
                images.append(result)
                labels.append(scan.label)
                names[tuple(result.shape)] = scan.sample.name
        if len(names) > 1:
            shapes = " and ".join(f"{name} has shape {shape}" for shape, name in list(names.items())[:2])
            raise InputError(f"{shapes}, so they cannot share a batch; end preprocessing with Resized")
        return {"image": _stacked(images), "label": torch.tensor(labels)}

    def validation_batches(self, batch_size: int) -> Iterator[Batch]:
        """Yield this process's share, which may be nothing."""
        share = sorted(self.val[rank() :: world_size()], key=lambda scan: scan.shape)
        for _, same_shape in itertools.groupby(share, lambda scan: scan.shape):
            while scans := list(itertools.islice(same_shape, batch_size)):
                yield self.batch(scans)

    def epoch_order(self, batch_size: int, balance: bool, random: np.random.Generator) -> list[list[PreparedScan]]:
        """Fill whole batches with about as many scans as there are; if balanced, equally many of each class."""
        total = math.ceil(len(self.train) / batch_size) * batch_size
        labels = np.array([scan.label if balance else 0 for scan in self.train])
        groups = [np.flatnonzero(labels == label) for label in np.unique(labels)]
        share = math.ceil(total / len(groups))
        drawn = np.concatenate([np.resize(random.permutation(group), share) for group in groups])
        return [[self.train[i] for i in row] for row in random.permutation(drawn)[:total].reshape(-1, batch_size)]

    def _survey(self, sample: Sample) -> tuple[tuple[int, ...], ScanStatistics, int, tuple[str, ...]] | str:
        """Return the preprocessed shape and the scan's statistics, checksum and fingerprints, or why it cannot be used."""
        try:
            with costing_one_scan(sample.name):
                scan = self._preprocessing.read(sample)
                statistics = ScanStatistics.of(scan)
                further = [number for number, (low, high) in enumerate(statistics.channels) if number and low < high]
                marks = statistics, zlib.crc32(scan.numpy().data), tuple(fingerprint_of(scan, n) for n in (0, *further))
                image = self._kept(sample, self._preprocessing.ready(scan, sample.name))
            return tuple(image.shape), *marks
        except ScanError as error:
            return str(error)

    def _image(self, sample: Sample) -> MetaTensor:
        if sample in self._cache:
            return self._cache[sample]
        return self._kept(sample, self._preprocessing.ready(self._preprocessing.read(sample), sample.name))

    def _kept(self, sample: Sample, image: MetaTensor) -> MetaTensor:
        if image.nbytes <= self._room[0]:  # A list, so that the parts of `divided` share it.
            self._cache[sample] = image
            self._room[0] -= image.nbytes
        return image


def units_of(scans: Sequence[PreparedScan]) -> list[int]:
    return linked_units([scan.sample for scan in scans], [scan.fingerprints for scan in scans])


def _stacked(images: Sequence[MetaTensor]) -> MetaTensor:
    """Batch images with only what pictures need; collating each one's history would cost more than the step."""
    meta = {
        "affine": torch.stack([image.affine for image in images]),
        "filename_or_obj": [image.meta.get("filename_or_obj", "") for image in images],
        **{code: [image.meta.get(code, 1) for image in images] for code in FORM_CODES},
    }
    batch = MetaTensor(torch.stack([image.as_tensor() for image in images]).float(), meta=meta)
    batch.applied_operations = [[] for _ in images]
    batch.is_batch = True
    return batch
