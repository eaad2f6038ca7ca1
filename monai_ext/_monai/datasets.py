"""MONAI's datasets, with the private methods that they call passed on to ours.

A user's subclass may replace those methods, so they keep MONAI's names, and ours call each other through them.
"""

from typing import Any

import monai.data

READ_HOOKS = ("_transform",)
MEMORY_HOOKS = ("_fill_cache", "_load_cache_item")
DISK_HOOKS = ("_cachecheck", "_pre_transform", "_post_transform")


class DatasetHooks(monai.data.Dataset):
    def _read(self, index: int) -> Any:
        raise NotImplementedError

    def _transform(self, index: int) -> Any:
        return self._read(index)


class CacheHooks(monai.data.CacheDataset, DatasetHooks):
    _transform = DatasetHooks._transform

    def _as_shared(self, items: list) -> list:
        raise NotImplementedError

    def _prepared(self, index: int) -> Any:
        raise NotImplementedError

    def _fill_cache(self, indices: Any = None) -> list:
        return self._as_shared(super()._fill_cache(indices))

    def _load_cache_item(self, idx: int) -> Any:
        return self._prepared(idx)

    def _cached(self, index: int) -> tuple[Any] | None:
        """The cache's item, or None if it has no place for that one."""
        if self.hash_as_key:
            key = self.hash_func(self.data[index])
            place = self._hash_keys.index(key) if key in self._hash_keys else None
        elif (place := range(len(self))[index]) >= self.cache_num:
            place = None
        if place is None:
            return None
        item = self._cache[place]
        if item is None:
            item = self._cache[place] = self._load_cache_item(index)
        return (item,)


class PersistentHooks(monai.data.PersistentDataset, DatasetHooks):
    _transform = DatasetHooks._transform

    def _read_as_monai(self, index: int) -> Any:
        return super()._transform(index)
