"""Progress bars."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

from monai_ext.errors import InputError

_SECONDS_BETWEEN_DRAWS = 0.5


class _InNotebook(Progress):
    """Redraws one output of the cell. Rich's own display needs ipywidgets, and leaves nothing in a saved notebook."""

    def start(self) -> None:
        from IPython.display import display

        self._output, self._drawn = display(self, display_id=True), monotonic()

    def stop(self) -> None:
        self._output.update(self)

    def refresh(self) -> None:
        if monotonic() - self._drawn > _SECONDS_BETWEEN_DRAWS:
            self._drawn = monotonic()
            self._output.update(self)

    def update(self, task_id: TaskID, **changes: Any) -> None:
        super().update(task_id, **changes)
        self.refresh()

    def advance(self, task_id: TaskID, advance: float = 1) -> None:
        super().advance(task_id, advance)
        self.refresh()


@contextmanager
def progress_bars(shown: bool) -> Iterator[Progress]:
    """Give a display on standard error or in a notebook's cell, which prints nothing at all unless shown."""
    console = Console(stderr=True, quiet=not shown, markup=False, emoji=False, highlight=False, soft_wrap=True)
    bars = (_InNotebook if shown and console.is_jupyter else Progress)(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        console=console,
        auto_refresh=not console.is_jupyter,
        refresh_per_second=1 / _SECONDS_BETWEEN_DRAWS,
        redirect_stdout=False,
        disable=not shown,
    )
    with bars:
        try:
            yield bars
        except (InputError, OSError):
            bars.console.quiet = not bars.console.is_terminal  # A log then holds the one line and no stale bar.
            bars.live.transient = True
            raise
