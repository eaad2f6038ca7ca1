"""A disk cache of compiled code that is safe against damaged files, a full disk and concurrent processes.

Numba numbers a loop's files in an index, so two processes that compile different signatures at once can each leave
its code under the other's entry. It also runs whatever those files hold. Here each signature has a file named after
it, with a checksum, and there is no index.
"""

import functools
import hashlib
import os
import pickle
import secrets
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

_DIGEST_BYTES = hashlib.sha256().digest_size
_ADVICE = "NUMBA_CACHE_DIR can name another folder"


class CodeCache(FunctionCache):
    """The constructor raises ``RuntimeError`` if Numba finds no writable folder."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _CodeFiles(Path(self.cache_path), self._impl.filename_base)

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except OSError as error:
            _warn_once(f"cannot keep compiled code ({error.strerror}), so each process compiles it; {_ADVICE}")


class _CodeFiles:
    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name

    def load(self, key: Any) -> Any:
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        if content[:_DIGEST_BYTES] != _digest(key, code := content[_DIGEST_BYTES:]):
            _warn_once("the cache of compiled code is damaged, so that code is compiled again")
            return None
        return pickle.loads(code)

    def save(self, key: Any, data: Any) -> None:
        code, draft = dumps(data), self._folder / f"{secrets.token_hex(8)}.partial"
        try:
            draft.write_bytes(_digest(key, code) + code)
            os.replace(draft, self._path(key))
        finally:
            draft.unlink(missing_ok=True)

    def _path(self, key: Any) -> Path:
        return self._folder / f"{self._name}.{_digest(key).hex()[:24]}.nbc"


def _digest(key: Any, code: bytes = b"") -> bytes:
    """The key holds the signature and the CPU's features."""
    return hashlib.sha256(f"{numba.__version__} {key}".encode() + code).digest()


@functools.cache
def _warn_once(message: str) -> None:
    warnings.warn(message, stacklevel=2)
