"""Loaders that write each patch straight into its batch."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import monai.data
import numpy as np
import torch.utils.data

from monai_ext._monai.datasets import READ_HOOKS
from monai_ext.data.collation import list_data_collate
from monai_ext.data.uncached import Dataset, ForBatch
from monai_ext.transforms.deferred.deferring import overrides


class DataLoader(monai.data.DataLoader):
    """MONAI's loader, with its seeding of workers, and with `list_data_collate` as the default ``collate_fn``.

    >>> next(iter(DataLoader([sample, sample], batch_size=2)))["image"].shape
    torch.Size([2, 1, 40, 48, 40])
    """

    def __init__(self, dataset: torch.utils.data.Dataset, num_workers: int = 0, **kwargs) -> None:  # type: ignore[no-untyped-def]
        super().__init__(dataset, num_workers, **{"collate_fn": list_data_collate} | kwargs)

    @property
    def _index_sampler(self) -> Any:
        """Mark the indices as `ForBatch` if no user code sees a sample between the dataset and our collation."""
        is_ours = isinstance(self.dataset, Dataset) and not overrides(
            self.dataset, "__getitem__", "__getitems__", *READ_HOOKS
        )
        if is_ours and self.collate_fn is list_data_collate and self.batch_sampler is not None:
            return _ForBatchSampler(self.batch_sampler)
        return super()._index_sampler


class ThreadDataLoader(monai.data.ThreadDataLoader, DataLoader):
    """The same, with batches made ahead of time on a thread.

    >>> [batch["image"].shape for batch in ThreadDataLoader([sample, sample], batch_size=2)]
    [torch.Size([2, 1, 40, 48, 40])]
    """


class _ForBatchSampler:
    def __init__(self, batches: Any) -> None:
        self.batches = batches

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[list[Any]]:
        return ([ForBatch(i) if isinstance(i, int | np.integer) else i for i in batch] for batch in self.batches)
