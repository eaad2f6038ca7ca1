"""Samples that do not fit in memory, kept on disk while one command runs."""

import contextlib
import shutil
from pathlib import Path
from typing import Any

from monai_ext.data._cache import cache_file
from monai_ext.data._cache.cached_sample import CachedSample

_BYTES_LEFT_FREE = 2 << 30


class Scratch:
    """No other program knows ``folder``, so its files are mapped on any file system. A read touches only a patch."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def get(self, key: int) -> Any:
        """The sample, unfinished, or None."""
        with contextlib.suppress(OSError, cache_file.Damaged):
            found = cache_file.CacheFile(self._path(key), is_private=True)
            return found.sample(found.contents())
        return None

    def put(self, key: int, sample: Any) -> bool:
        """Return whether there was room for it. Some is always left for the command's results."""
        with contextlib.suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
            if shutil.disk_usage(self.folder).free > _BYTES_LEFT_FREE:
                cache_file.write(self._path(key), CachedSample(sample, []).sample, {})
                return True
        return False

    def _path(self, key: int) -> Path:
        return self.folder / f"{key}{cache_file.SUFFIX}"
