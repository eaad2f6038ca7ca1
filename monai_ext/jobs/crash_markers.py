"""A marker file for each scan in progress. It is left behind only if the process crashes on that scan."""

import signal
import threading
from collections import Counter
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


class CrashMarkers:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._own: set[Path] = set()
        self._lock = threading.RLock()

    def crashes(self) -> Counter[str]:
        """Count, for each key, the runs that died while they worked on it."""
        return Counter(marker.stem for marker in self._folder.glob("*"))

    def forget(self, finished: Container[str]) -> None:
        """Drop the markers of scans whose result was recorded just before the process died."""
        for marker in list(self._folder.glob("*")):
            if marker.stem in finished:
                marker.unlink()

    @contextmanager
    def working_on(self, key: str, crashes: int) -> Iterator[None]:
        markers = [self._folder / f"{key}.{number}" for number in range(crashes + 1)]
        self._folder.mkdir(parents=True, exist_ok=True)
        with self._lock:
            self._own.add(markers[-1])
            markers[-1].touch()
        try:
            yield
        finally:
            with self._lock:
                for marker in markers:
                    marker.unlink(missing_ok=True)
                self._own.remove(markers[-1])

    @contextmanager
    def removed_on_sigterm(self) -> Iterator[None]:
        """When one process dies, torchrun ends the others with SIGTERM, which must not count against their scans."""
        is_main = threading.current_thread() is threading.main_thread()
        if not is_main or signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
            yield
            return
        signal.signal(signal.SIGTERM, self._end)
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def _end(self, number: int, _frame: Any) -> None:
        with self._lock:  # Held to the end, so that no thread starts another scan.
            for marker in self._own:
                marker.unlink(missing_ok=True)
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
