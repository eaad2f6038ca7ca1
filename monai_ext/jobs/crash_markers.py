"""A file for each scan that is under way. It outlives its scan only if the process dies on it."""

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

    def deaths(self) -> Counter[str]:
        """Count, for each key, the runs that died while they worked on it."""
        return Counter(mark.stem for mark in self._folder.glob("*"))

    def forget(self, finished: Container[str]) -> None:
        """Drop the markers of scans whose result was recorded just before the process died."""
        for mark in list(self._folder.glob("*")):
            if mark.stem in finished:
                mark.unlink()

    @contextmanager
    def working_on(self, key: str, deaths: int) -> Iterator[None]:
        marks = [self._folder / f"{key}.{number}" for number in range(deaths + 1)]
        self._folder.mkdir(parents=True, exist_ok=True)
        with self._lock:
            self._own.add(marks[-1])
            marks[-1].touch()
        try:
            yield
        finally:
            with self._lock:
                for mark in marks:
                    mark.unlink(missing_ok=True)
                self._own.remove(marks[-1])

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
            for mark in self._own:
                mark.unlink(missing_ok=True)
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
