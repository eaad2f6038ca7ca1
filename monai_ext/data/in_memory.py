"""The dataset that keeps its prepared scans in memory."""

import copy
from typing import Any

import monai.data

from monai_ext.data._cache.kept import Kept
from monai_ext.data._cache.shelf import Shelf
from monai_ext.data._cache.split import run_spans, split
from monai_ext.data.uncached import Dataset
from monai_ext.transforms._engine.deferring import overrides
from monai_ext.transforms._engine.volume import finished


class CacheDataset(monai.data.CacheDataset, Dataset):
    """Run the fixed steps at the start of ``transform`` once, and the rest on each read.

    A read copies only the voxels that its steps ask for, so no step can change the cache, whatever ``copy_cache`` is.

    >>> from monai_ext.transforms import RandSpatialCropd, Spacingd
    >>> steps = [Spacingd("image", 1.5), RandSpatialCropd("image", 32)]
    >>> CacheDataset([sample], steps, progress=False)[0]["image"].shape
    torch.Size([1, 32, 32, 32])
    """

    def _fill_cache(self, indices: Any = None) -> list:
        return Shelf(super()._fill_cache(indices))

    def _load_cache_item(self, idx: int) -> Any:
        fixed, random = split(self.transform)
        sample = run_spans(fixed, self.data[idx], threading=True)
        return finished(sample) if overrides(self, "_fill_cache", "_load_cache_item") else Kept(sample, random)

    _transform = Dataset._transform

    def _unfinished(self, index: int) -> Any:
        place = self._place(index)
        if place is None:
            return super()._unfinished(index)
        item = self._cache[place]
        if item is None:
            item = self._cache[place] = self._load_cache_item(index)
        sample = item.read(self.copy_cache) if type(item) is Kept else copy.deepcopy(item)
        return run_spans(split(self.transform)[1], sample)

    def _place(self, index: int) -> int | None:
        """Where the cache has the item, if it does."""
        if self.hash_as_key:
            key = self.hash_func(self.data[index])
            return self._hash_keys.index(key) if key in self._hash_keys else None
        place = range(len(self))[index]
        return place if place < self.cache_num else None
