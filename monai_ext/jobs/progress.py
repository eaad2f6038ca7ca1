"""Progress bars."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from monai_ext.errors import InputError


@contextmanager
def progress_bars(shown: bool) -> Iterator[Progress]:
    """Give a display on standard error, which prints nothing at all unless shown."""
    bars = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True, quiet=not shown, markup=False, emoji=False, highlight=False, soft_wrap=True),
        refresh_per_second=2,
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
