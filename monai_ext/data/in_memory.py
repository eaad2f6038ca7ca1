"""The dataset that keeps its prepared scans in memory."""

import copy
import functools
from collections.abc import Container
from typing import Any

from monai_ext._monai.datasets import MEMORY_HOOKS, CacheHooks
from monai_ext.data._cache.cached_sample import CachedSample
from monai_ext.data._cache.random_steps import RandomSteps
from monai_ext.data._cache.shared_memory import SharedList, move_to_one_file
from monai_ext.data._cache.split import run_spans, split
from monai_ext.data.uncached import Dataset
from monai_ext.transforms.deferred.deferring import overrides
from monai_ext.transforms.deferred.volume import finished


class CacheDataset(CacheHooks, Dataset):
    """Run the fixed steps at the start of ``transform`` once, and the rest on each read.

    A read copies only the voxels that its steps ask for, so no step can change the cache, whatever ``copy_cache`` is.

    >>> from monai_ext.transforms import RandSpatialCropd, Spacingd
    >>> steps = [Spacingd("image", 1.5), RandSpatialCropd("image", 32)]
    >>> CacheDataset([sample], steps, progress=False)[0]["image"].shape
    torch.Size([1, 32, 32, 32])
    """

    @functools.cached_property
    def _drawing(self) -> Container[Any]:
        """A subclass that fills the cache itself splits the chain by the steps' classes alone."""
        return () if overrides(self, *MEMORY_HOOKS) else RandomSteps()

    def _as_shared(self, items: list) -> list:
        move_to_one_file([voxels for item in items if type(item) is CachedSample for voxels in item.handed])
        return SharedList(items)

    def _prepared(self, index: int) -> Any:
        fixed, random = split(self.transform, self._drawing)
        sample = run_spans(fixed, self.data[index], threading=True)
        return finished(sample) if overrides(self, *MEMORY_HOOKS) else CachedSample(sample, random, in_memory=True)

    def _unfinished(self, index: int) -> Any:
        if (found := self._cached(index)) is None:
            return super()._unfinished(index)
        (item,) = found
        sample = item.read(self.copy_cache) if type(item) is CachedSample else copy.deepcopy(item)
        return run_spans(split(self.transform, self._drawing)[1], sample)
