"""The dataset that keeps its prepared scans on disk, from one run to the next."""

import contextlib
import copy
import functools
import hashlib
import time
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import monai.data
import torch
from monai.transforms import LoadImaged
from monai.transforms.utils import reset_ops_id

from monai_ext._monai.datasets import DISK_HOOKS, PersistentHooks
from monai_ext.data._cache import cache_file
from monai_ext.data._cache.cached_sample import CachedSample
from monai_ext.data._cache.fixed_steps import FixedSteps
from monai_ext.data._cache.random_steps import RandomSteps
from monai_ext.data._cache.split import Span, leaves, run_spans, split
from monai_ext.data._cache.stamps import stamps_of
from monai_ext.data.uncached import Dataset
from monai_ext.transforms.deferred.deferring import overrides
from monai_ext.transforms.deferred.volume import Volume, finished

_MOST_REMEMBERED, _SMALL = 1024, 2**16  # Decoding a header costs more than reading a patch, so some are kept.
_ABANDONED_AFTER = 3600  # Seconds. A younger draft may be another rank's, still being written.


class PersistentDataset(PersistentHooks, Dataset):
    """Keep in ``cache_dir`` what the fixed steps at the start of ``transform`` give, and run the rest on each read.

    An entry is made again when its files or those steps change. It holds no pickle and always keeps the metadata, so
    ``pickle_module``, ``pickle_protocol``, ``track_meta`` and ``weights_only`` have no effect.

    >>> from monai_ext.transforms import LoadImaged, RandSpatialCropd
    >>> steps = [LoadImaged("image", ensure_channel_first=True), RandSpatialCropd("image", 32)]
    >>> PersistentDataset([{"image": "head.nii.gz"}], steps, cache_dir="cache")[0]["image"].shape
    torch.Size([1, 32, 32, 32])
    """

    @functools.wraps(monai.data.PersistentDataset.__init__, assigned=())  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._reset_cache_state()
        for draft in self.cache_dir.glob(f"{'[0-9a-f]' * 32}{cache_file.DRAFT_SUFFIX}") if self.cache_dir else ():
            with contextlib.suppress(OSError):
                if time.time() - draft.stat().st_mtime > _ABANDONED_AFTER:
                    draft.unlink()

    def set_data(self, data: Sequence) -> None:
        """Replace the items, and delete the folder's entries. Unlike MONAI's, this leaves its other files alone."""
        self.data = data
        self._reset_cache_state()
        for path in self.cache_dir.glob(f"{'[0-9a-f]' * 64}.*") if self.cache_dir else ():
            path.unlink(missing_ok=True)

    def _reset_cache_state(self) -> None:
        # In shared memory, since workers restart each epoch. The last element says whether a failure was reported.
        verified = torch.zeros(len(self.data) + 2, dtype=torch.int64).share_memory_()
        self._cache_state = _CacheState(RandomSteps(), verified)
        if self.cache_dir and not overrides(self, *DISK_HOOKS):  # Now, so that forked workers need not.
            self._cache_state.steps(split(self.transform, self._cache_state.drawing)[0], self.cache_dir)

    def _unfinished(self, index: int) -> Any:
        if overrides(self, *DISK_HOOKS):  # These work on MONAI's files.
            return self._read_as_monai(index)
        fixed, random = split(self.transform, self._cache_state.drawing)
        item = self.data[index]
        if self.cache_dir is None:
            return run_spans(random, run_spans(fixed, copy.deepcopy(item), threading=True))
        keys = [key for step in leaves(fixed) if isinstance(step, LoadImaged) for key in step.keys]
        stamps = stamps_of(item, keys, self.cache_dir)  # Before the files are read, in case they change meanwhile.
        steps = self._cache_state.steps(fixed, self.cache_dir)
        if found := self._stored(self._path(item, steps), steps, stamps, index):
            sample, is_costly = found
            return finished(run_spans(random, sample)) if is_costly else run_spans(random, sample)
        steps = self._cache_state.steps(fixed, self.cache_dir, in_full=True)
        with steps.running(stamps) as inputs:
            kept = CachedSample(run_spans(fixed, copy.deepcopy(item), threading=True), random)
        if self.reset_ops_id:
            _forget_ids(kept.sample)
        self._store(self._path(item, steps), kept, inputs)
        return run_spans(random, kept.read())

    def _path(self, item: Any, steps: FixedSteps) -> Path:
        name = f"{self.hash_func(item)!r} {self.transform_hash} {steps.digest} {monai.data.get_track_meta()}"
        return self.cache_dir / f"{hashlib.sha256(name.encode()).hexdigest()}{cache_file.SUFFIX}"  # type: ignore[operator]

    def _stored(self, path: Path, steps: FixedSteps, stamps: dict[str, str], index: int) -> tuple[Any, bool] | None:
        """An entry that cannot be read stays until a whole one takes its place."""
        try:
            found = cache_file.CacheFile(path)
            self._cache_state.verify(found, index)
            contents = self._cache_state.contents(found)
        except FileNotFoundError:
            return None
        except (cache_file.Damaged, OSError) as error:
            subject = ", ".join(stamps) or f"item {index}"
            warnings.warn(f"the cache entry {path} of {subject} is computed again: {error}", stacklevel=2)
            return None
        return (found.sample(contents), found.is_costly) if steps.had(contents.inputs, stamps) else None

    def _store(self, path: Path, kept: CachedSample, inputs: dict[str, Any]) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            cache_file.write(path, kept.sample, inputs)
        except (OSError, TypeError) as error:
            if self._cache_state.is_first_failure():
                cause = error.strerror if isinstance(error, OSError) else f"only a pickle could hold {error}"
                warnings.warn(
                    f"cannot store {', '.join(inputs['item']) or 'a sample'} in {path.parent}: {cause}. "
                    "Such samples are computed on every read",
                    stacklevel=2,
                )


class _CacheState:
    """What a dataset knows about its entries. It has no ``__dict__``, so MONAI's seeding of workers skips it."""

    __slots__ = ("_contents", "_steps", "_verified", "drawing")

    def __init__(self, drawing: RandomSteps, verified: torch.Tensor) -> None:
        self._steps: FixedSteps | None = None
        self._contents: dict[int, cache_file.Contents] = {}
        self.drawing, self._verified = drawing, verified

    def __reduce__(self) -> tuple[Any, ...]:
        """A spawned worker imports the user's code anew, so it takes a fingerprint of its own."""
        return _CacheState, (self.drawing, self._verified)

    def steps(self, fixed: list[Span], cache: Path, *, in_full: bool = False) -> FixedSteps:
        if self._steps is None or not self._steps.are_current(fixed, in_full=in_full):
            self._steps = FixedSteps(fixed, cache)
        return self._steps

    def verify(self, found: cache_file.CacheFile, index: int) -> None:
        """Check all of a mapped file once, so that later reads touch only their patches."""
        verified = self._verified.numpy()[:-1]
        if found.is_mapped and verified[index % len(verified)] != found.identity:
            found.verify()
            verified[index % len(verified)] = found.identity

    def contents(self, found: cache_file.CacheFile) -> cache_file.Contents:
        if contents := self._contents.get(found.identity):
            return contents
        contents = found.contents()
        if len(self._contents) < _MOST_REMEMBERED and found.other_bytes(contents) < _SMALL:
            self._contents[found.identity] = contents
        return contents

    def is_first_failure(self) -> bool:
        is_first, self._verified[-1] = not self._verified[-1], 1
        return is_first


def _forget_ids(sample: Any) -> None:
    """A history names its transforms by ``id()``, which means nothing in the next run."""
    if isinstance(sample, Volume):
        sample.applied = reset_ops_id(sample.applied)
    elif isinstance(sample, dict | list | tuple):
        for item in sample.values() if isinstance(sample, dict) else sample:
            _forget_ids(item)
