"""Files that appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path


def write_files(folder: Path, contents: Mapping[str, bytes]) -> None:
    """Write files that belong together. If the last one exists, the others are from the same call.

    All reach the disk under other names first, so a full disk leaves the files that were there as they were.
    """
    folder.mkdir(parents=True, exist_ok=True)
    drafts = {name: folder / f".{name}.{secrets.token_hex(4)}.partial" for name in contents}
    try:
        for name, draft in drafts.items():
            with naming(folder / name), draft.open("wb") as file:
                file.write(contents[name])
                file.flush()
                os.fsync(file.fileno())
        *others, last = drafts
        if others:
            (folder / last).unlink(missing_ok=True)
        for name, draft in drafts.items():
            with naming(folder / name):
                draft.replace(folder / name)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Add the file's name to an error from writing it, since the error of a full disk has none."""
    try:
        yield
    except OSError as error:
        error.filename = str(path)
        raise
