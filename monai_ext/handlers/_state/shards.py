"""Put together the results of ranks that each saw a part of a data set."""

from typing import Any

import torch.distributed as dist
from ignite.distributed.auto import DistributedProxySampler
from ignite.engine import Engine
from monai.engines.workflow import Workflow
from torch.utils.data import DistributedSampler

from monai_ext.distributed import gathered, rank, world_size


class RankGroup:
    """The ranks on which an engine will run. Every rank must build it at the same point in the program.

    A MONAI engine with an empty loader returns from ``run`` without firing an event, so it would miss every later
    gather. Such ranks are found here and left out of the group.
    """

    def __init__(self, engine: Engine | None) -> None:
        self._idle: list[int] = []
        self._group: Any = None
        if isinstance(engine, Workflow) and world_size() > 1:
            lengths = gathered(engine.state.epoch_length)
            self._idle = [member for member, length in enumerate(lengths) if length == 0]
            if self._idle and len(self.members) > 1:
                self._group = dist.new_group(self.members)

    @property
    def members(self) -> list[int]:
        return [member for member in range(world_size()) if member not in self._idle]

    def gather(self, items: list[Any]) -> list[Any]:
        """Return the items of all members in the order of their ranks."""
        if len(self.members) < 2 or rank() in self._idle:
            return items
        parts: list[Any] = [None] * len(self.members)
        dist.all_gather_object(parts, items, group=self._group)
        return [item for part in parts for item in part]


class Shard:
    """Which items of the data set a ``DistributedSampler`` gives this rank in the current epoch."""

    def __init__(self, loader: Any, epoch_length: int | None) -> None:
        batches = getattr(loader, "batch_sampler", None)
        sampler: Any = getattr(loader if batches is None else batches, "sampler", None)
        self._batch_size: int = 1 if batches is None else getattr(batches, "batch_size", 0)
        self._indices: list[int | None] = []
        # A subclass that draws in its own way, by weight for one, repeats items on purpose.
        draw = getattr(type(sampler), "__iter__", None)
        deals = draw in (DistributedSampler.__iter__, DistributedProxySampler.__iter__)
        if deals and self._batch_size and epoch_length == len(loader):
            # The sampler deals the items out in turn, and then starts again to even out the shards.
            turns = range(sampler.rank, len(sampler) * sampler.num_replicas, sampler.num_replicas)
            indices = list(sampler) if draw is DistributedSampler.__iter__ else turns
            self._indices = [i if turn < len(sampler.dataset) else None for i, turn in zip(indices, turns, strict=True)]

    def indices(self, batch_number: int, row_count: int) -> list[int | None] | None:
        """Return the data set's index for each row of a batch, with None for padding; or None if that is unknown."""
        start = batch_number * self._batch_size
        items = self._indices[start : start + self._batch_size]
        if not items:
            return None
        rows_per_item, left_over = divmod(row_count, len(items))
        return None if left_over else [index for index in items for _ in range(rows_per_item)]
