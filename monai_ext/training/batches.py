"""Batches of preprocessed scans. Each has its own seed, so it is the same whichever process makes it."""

import itertools
import math
import multiprocessing
import os
from collections.abc import Generator, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from monai_ext.data import DataLoader, list_data_collate
from monai_ext.data.uncached import ForBatch
from monai_ext.errors import InputError
from monai_ext.models.pipeline import Pipeline
from monai_ext.models.variables import Variables
from monai_ext.resources import usable_cpus
from monai_ext.tasks.training import Examples
from monai_ext.tasks.validation import Batch
from monai_ext.training.prepared import PreparedScan, PreparedScans
from monai_ext.training.seeds import seed_globals
from monai_ext.transforms.deferred.volume import Volume

_MOST_WORKERS = 8
_CORES_PER_WORKER = {"cpu": 8}  # There the network needs the cores itself. Beside a GPU, every second core loads.

_Drawn = tuple[int, str, Any, Variables]
"""A scan's place in the cache, its name, its target and its variables."""


class Draw(NamedTuple):
    scans: Sequence[PreparedScan]
    seed: int = 0


class Batches(torch.utils.data.Dataset):
    """A dataset whose index is a `Draw`. It hands back a refusal, since a worker's own would arrive as a traceback."""

    def __init__(
        self, scans: PreparedScans, augmentation: Pipeline | None = None, examples: Examples | None = None
    ) -> None:
        self._items, self._augmentation, self._examples = scans.items, augmentation, examples or Examples()

    def __getitem__(self, draw: tuple[list[_Drawn], int]) -> Batch | InputError:
        try:
            return self._batch(*draw)
        except InputError as error:
            return error

    def load(self, draws: Iterable[Draw], workers: int = 0) -> Generator[Batch, None, None]:
        indices = (([(s.place, s.sample.name, s.target, s.variables) for s in scans], seed) for scans, seed in draws)
        settings = {"batch_size": None, "collate_fn": _as_it_is, "generator": torch.Generator()}
        for batch in DataLoader(self, workers, sampler=indices, **settings):
            if isinstance(batch, InputError):
                raise batch
            yield batch

    def _batch(self, scans: list[_Drawn], seed: int) -> Batch:
        if self._augmentation:
            seed_globals(seed)
            self._augmentation.seed(seed)
        items, targets, names, random = [], [], {}, np.random.default_rng(seed)
        for place, name, target, variables in scans:
            item = self._examples.cut(self._items[ForBatch(place)], target, random)
            for result in self._augmentation.unfinished(item, name) if self._augmentation else [item]:
                volumes = self._examples.checked({key: _plain(value) for key, value in result.items()})
                image = volumes["image"]
                items.append(volumes | {"image": image.but(image.voxels.cast(torch.float32))})
                items[-1] |= {"variables": torch.tensor(variables)} if variables else {}
                targets.append(target)
                names[image.voxels.shape] = name
        if len(names) > 1:
            shapes = " and ".join(f"{name} has shape {shape}" for shape, name in list(names.items())[:2])
            raise InputError(f"{shapes}, so they cannot share a batch; end preprocessing with Resized")
        batch = {key: list_data_collate([item[key] for item in items]) for key in items[0]}
        return batch | {"name": scans[0][1]} | ({} if "label" in batch else {"label": torch.tensor(targets)})


def _plain(image: Any) -> Volume:
    """With metadata, but with no history, since nothing here is inverted."""
    return (image if isinstance(image, Volume) else Volume(image)).tracked(track=True).but(applied=[])


def _as_it_is(batch: Any) -> Any:
    return batch


def epoch_order(
    scans: Sequence[PreparedScan], size: int, steps: int, balance: bool, random: np.random.Generator
) -> list[list[PreparedScan]]:
    """Fill so many batches, with each scan about equally often or, if balanced, with each class."""
    total = steps * size
    labels = np.array([scan.target if balance else 0 for scan in scans])
    groups = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    drawn = np.concatenate([np.resize(random.permutation(group), math.ceil(total / len(groups))) for group in groups])
    return [[scans[index] for index in row] for row in random.permutation(drawn)[:total].reshape(-1, size)]


def by_shape(scans: Sequence[PreparedScan], size: int) -> Iterable[Draw]:
    for _, alike in itertools.groupby(sorted(scans, key=lambda scan: scan.shape), lambda scan: scan.shape):
        while batch := list(itertools.islice(alike, size)):
            yield Draw(batch)


def default_workers(device: torch.device, *, reads_disk: bool) -> int:
    """None where they would be spawned, which runs the user's script again, or cannot be started.

    Waiting for a disk takes no core, so that is worth a worker on any machine.
    """
    method = multiprocessing.get_start_method(allow_none=True) or multiprocessing.get_all_start_methods()[0]
    if method != "fork" or multiprocessing.current_process().daemon:
        return 0
    cores = usable_cpus() // int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    return min(max(cores // _CORES_PER_WORKER.get(device.type, 2), int(reads_disk)), _MOST_WORKERS)
