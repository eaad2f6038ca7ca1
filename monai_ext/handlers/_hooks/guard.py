"""Turn a handler's errors into warnings, so that they neither end the run nor flood the terminal."""

import warnings
from collections.abc import Hashable, Iterator
from contextlib import contextmanager


class Guard:
    """Warns once for each cause."""

    def __init__(self) -> None:
        self._warned: set[Hashable] = set()

    def warn(self, cause: Hashable, message: str) -> None:
        if cause not in self._warned:
            self._warned.add(cause)
            warnings.warn(message, stacklevel=2)

    @contextmanager
    def attempt(self, task: str) -> Iterator[None]:
        """Turn an exception into the warning "cannot <task>"."""
        try:
            yield
        except Exception as error:
            self.failed(task, error)

    def failed(self, task: str, error: Exception) -> None:
        self.warn(task, f"cannot {task} ({type(error).__name__}: {error}); the run goes on")
