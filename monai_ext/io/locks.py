"""One writer at a time for a folder or a table.

The system drops a lock when its process dies. On a file system without ``flock`` the lock is the file's existence,
which outlives a killed process. Either way the file holds its owner's process ID, host and starting time, a line each.
"""

import os
import socket
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import filelock
import psutil

from monai_ext.checks import check_not_file
from monai_ext.errors import InputError

if sys.platform != "win32":
    import fcntl

LOCK = ".monai-ext.lock"
_CLOCK_SECONDS = 60  # How far a process's starting time may move when the clock is set.


def folder_lock(folder: Path) -> AbstractContextManager[None]:
    return _locked(folder / LOCK, folder)


def file_lock(file: Path) -> AbstractContextManager[None]:
    return _locked(file.parent / f".{file.name}.lock", file)


@contextmanager
def _locked(path: Path, subject: Path) -> Iterator[None]:
    """On release, delete the lock and any empty folders made for it, so that a refused command leaves nothing."""
    check_not_file(path.parent)
    made = [folder for folder in path.parents if not folder.exists()]
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with (_system_lock if _has_flock(path.parent) else _marker_lock)(path, subject):
            yield
    finally:
        with suppress(OSError):
            for folder in made:
                folder.rmdir()


def _has_flock(folder: Path) -> bool:
    """Without ``flock``, filelock raises, reports a false holder or makes a marker, by its version and the errno."""
    with tempfile.TemporaryFile(dir=folder) as file:
        try:
            if sys.platform != "win32":
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return False
    return True


@contextmanager
def _system_lock(path: Path, subject: Path) -> Iterator[None]:
    owner, lock = _owner_of(path), filelock.FileLock(path)  # An old filelock empties the file at each attempt.
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"{_busy(path, subject, owner)}. Wait for it, or choose another --out") from None
    try:
        with suppress(OSError):
            path.write_text(_own_record(), encoding="utf-8")
        yield
    finally:
        with suppress(OSError):
            path.unlink()  # Before the release, since filelock never takes a lock file that was deleted.
        lock.release()


@contextmanager
def _marker_lock(path: Path, subject: Path) -> Iterator[None]:
    if (owner := _owner_of(path)) and owner.has_ended():
        claim = path.with_name(f"{path.name}.{owner.pid}")  # Only one process may remove a stale marker.
        with suppress(FileExistsError):
            claim.touch(exist_ok=False)
            if _owner_of(path) == owner:
                path.unlink()
            claim.unlink()
    try:
        path.touch(exist_ok=False)
    except FileExistsError:
        raise InputError(
            f"{_busy(path, subject, _owner_of(path))}. This file system keeps the lock of a command that was killed: "
            f"if that one has ended, delete {path} and run this one again. Otherwise wait, or choose another --out"
        ) from None
    try:
        path.write_text(_own_record(), encoding="utf-8")
        yield
    finally:
        with suppress(OSError):
            path.unlink()


class _Owner(NamedTuple):
    pid: int
    host: str
    since: float

    def has_ended(self) -> bool:
        """Only a process of this host can be asked. One that started later has merely been given the same ID."""
        if self.host != socket.gethostname():
            return False
        try:
            process = psutil.Process(self.pid)
            return process.status() == psutil.STATUS_ZOMBIE or process.create_time() > self.since + _CLOCK_SECONDS
        except psutil.Error as error:
            return isinstance(error, psutil.NoSuchProcess)


def _own_record() -> str:
    return f"{os.getpid()}\n{socket.gethostname()}\nsince {time.time():.0f}\n"


def _owner_of(path: Path) -> _Owner | None:
    """filelock's own markers begin with the same two lines."""
    with suppress(OSError, ValueError):
        pid, host, last, *_ = path.read_text(encoding="utf-8").split("\n")
        since = int(last.removeprefix("since ")) if last.startswith("since ") else path.stat().st_mtime
        return _Owner(int(pid), host, since) if int(pid) > 0 else None
    return None


def _busy(path: Path, subject: Path, owner: _Owner | None) -> str:
    if owner is None:
        return f"another command is writing {subject}; it holds {path}"
    since = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(owner.since))
    return f"another command is writing {subject}; process {owner.pid} on {owner.host} has held {path} since {since}"
