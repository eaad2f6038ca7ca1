"""One writer at a time for a folder or a table. The system drops the lock when its process dies."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import filelock

from monai_ext.checks import check_not_file
from monai_ext.errors import InputError

LOCK = ".monai-ext.lock"


def folder_lock(folder: Path) -> AbstractContextManager[None]:
    return _locked(folder / LOCK, folder)


def file_lock(file: Path) -> AbstractContextManager[None]:
    return _locked(file.parent / f".{file.name}.lock", file)


@contextmanager
def _locked(path: Path, subject: Path) -> Iterator[None]:
    """It leaves nothing behind, not even the folders that it had to make, so a refused command writes nothing."""
    check_not_file(path.parent)
    made = [folder for folder in path.parents if not folder.exists()]
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(path)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"another command is writing {subject}; wait for it, or choose another --out") from None
    try:
        yield
    finally:
        with suppress(OSError):
            path.unlink()  # While it is held: filelock gives up a file that has lost its name.
        lock.release()
        with suppress(OSError):
            for folder in made:
                folder.rmdir()
