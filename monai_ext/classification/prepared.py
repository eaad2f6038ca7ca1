"""The preprocessed training and validation scans, and each epoch's batches of them."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from monai.data import MetaTensor
from rich.progress import Progress

from monai_ext.classification.pipeline import Pipeline, ScanError, stacked
from monai_ext.classification.samples import Sample
from monai_ext.errors import InputError

_CACHE_BYTES = 2 << 30

Batch = dict[str, Any]


class PreparedScan(NamedTuple):
    sample: Sample
    label: int
    shape: tuple[int, ...]
    image: MetaTensor | None
    """None once the cache is full: the scan is then read again whenever it is needed."""


class PreparedScans:
    """Runs every scan through preprocessing once, and sets aside those that fail."""

    def __init__(
        self, labels: Mapping[Sample, int], preprocessing: Pipeline, channels: int | None, bars: Progress
    ) -> None:
        self._preprocessing = preprocessing
        self.failures: list[str] = []
        scans, cached = [], 0
        for sample in bars.track(labels, description="Reading"):
            try:
                image = preprocessing.prepare(sample)
            except ScanError as error:
                self.failures.append(str(error))
                continue
            cached += image.nbytes
            kept = image if cached <= _CACHE_BYTES else None
            scans.append(PreparedScan(sample, labels[sample], tuple(image.shape), kept))

        if scans and not channels:
            channels = Counter(scan.shape[0] for scan in scans).most_common(1)[0][0]
        self.failures += [
            f"{scan.sample.name}: it has {scan.shape[0]} channel(s), and the network takes {channels}"
            for scan in scans
            if scan.shape[0] != channels
        ]
        self.train = [scan for scan in scans if scan.shape[0] == channels and scan.sample.split == "train"]
        self.val = [scan for scan in scans if scan.shape[0] == channels and scan.sample.split == "val"]

    def check_enough(self, classes: Sequence[str]) -> None:
        why = f" ({len(self.failures)} cannot be used; {self.failures[0]})" if self.failures else ""
        missing = sorted(set(range(len(classes))) - {scan.label for scan in self.train})
        if missing:
            raise InputError(f"there is no training scan of the class {classes[missing[0]]!r}{why}")
        if not self.val:
            raise InputError(f"there is no scan to validate on{why}; add scans or pass --val")

    def batch(self, scans: Sequence[PreparedScan], augmentation: Pipeline | None = None) -> Batch:
        images, labels, names = [], [], {}
        for scan in scans:
            image = self._preprocessing.prepare(scan.sample) if scan.image is None else scan.image
            # A copy, because some transforms write into their input.
            for result in augmentation(image.clone(), scan.sample.name) if augmentation else [image]:
                images.append(result)
                labels.append(scan.label)
                names[tuple(result.shape)] = scan.sample.name
        if len(names) > 1:
            shapes = " and ".join(f"{name} has shape {shape}" for shape, name in list(names.items())[:2])
            raise InputError(f"{shapes}, so they cannot share a batch; end preprocessing with Resized")
        return {"image": stacked(images), "label": torch.tensor(labels)}

    def validation_batches(self, batch_size: int) -> Iterator[Batch]:
        for _, same_shape in itertools.groupby(sorted(self.val, key=lambda scan: scan.shape), lambda scan: scan.shape):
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
