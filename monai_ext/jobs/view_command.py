"""The command that opens one of a report's cases in the viewer."""

import shlex
from pathlib import Path

from monai_ext.cohort.samples import Sample


def view_command(sample: Sample, **flags: Path | str | None) -> str:
    """For a POSIX shell in any folder. A scan that is a row of an array has none."""
    if not isinstance(sample.source, Path):
        return ""
    words = ["monai-ext", "view", *(str(path.absolute()) for path in (sample.source, *sample.channels))]
    for flag, value in flags.items():
        if value is not None:
            words += [f"--{flag}", str(value.absolute()) if isinstance(value, Path) else value]
    return shlex.join(words)
