"""A ``SummaryWriter`` that writes on the calling thread.

TensorBoard's own writer has a thread that dies for good, with a traceback, at the first failed write. This one
raises where it is called, has nothing in flight when the process is killed, and carries on once the folder works.
"""

import atexit
import functools
import os
import socket
import struct
import threading
import time
from collections.abc import Callable
from typing import Any

import google_crc32c
from tensorboard.compat import tf
from tensorboard.compat.proto.event_pb2 import Event
from torch.utils.tensorboard import FileWriter, SummaryWriter

UPLOAD_SECONDS = 30
_REMOTE_FILE_BYTES = 2**20


class EventFile(FileWriter):
    """One file of events in a folder, created by the first event."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._file: Any = None
        self._lock = threading.Lock()
        self.before_write: Callable[[str, int], object] | None = None  # Called with a summary's tag and step.

    def move_to(self, folder: str) -> None:
        """Write later events to a new file in that folder."""
        with self._lock:
            self._folder, self._file = folder, None

    def get_logdir(self) -> str:
        return self._folder

    def add_event(self, event: Event, step: int | None = None, walltime: float | None = None) -> None:
        event.wall_time = time.time() if walltime is None else walltime
        if step is not None:
            event.step = int(step)
        if self.before_write and event.summary.value and event.step:
            self.before_write(event.summary.value[0].tag, event.step)
        with self._lock:
            self._write(_record(event))

    def flush(self) -> None:
        """Every event is flushed as it is added."""

    def close(self) -> None:
        """Do nothing: other handlers may share the file, which closes when the last reference to it goes."""

    def _write(self, record: bytes) -> None:
        # A failed write may leave half a record, past which nothing can be read: the next one starts a new file.
        file, self._file = self._file, None
        if file is None:
            file, record = tf.io.gfile.GFile(self._new_path(), "wb"), _first_record() + record
        file.write(record)
        file.flush()
        self._file = file

    def _new_path(self) -> str:
        # TensorBoard reads a folder's files in the order of their names.
        seconds, nanoseconds = divmod(time.time_ns(), 10**9)
        name = f"events.out.tfevents.{seconds:010d}.{nanoseconds:09d}.{socket.gethostname()}.{os.getpid()}"
        tf.io.gfile.makedirs(self._folder)
        return os.path.join(self._folder, name)


class RemoteEventFile(EventFile):
    """An object store cannot append, so each upload is of a whole file. Uploads are rare, and files stay small."""

    def __init__(self, folder: str) -> None:
        super().__init__(folder)
        self._path: str | None = None
        self._content = bytearray()
        self._sent = 0
        self._due = 0.0

    def move_to(self, folder: str) -> None:
        self.close()
        with self._lock:
            self._folder, self._path, self._content, self._sent = folder, None, bytearray(), 0

    def flush(self) -> None:
        if time.monotonic() >= self._due or len(self._content) > _REMOTE_FILE_BYTES:
            self.close()

    def close(self) -> None:
        with self._lock:
            if len(self._content) == self._sent:
                return
            self._due = time.monotonic() + UPLOAD_SECONDS
            try:
                self._path = self._path or self._new_path()
                with tf.io.gfile.GFile(self._path, "wb") as file:
                    file.write(bytes(self._content))
                self._sent = len(self._content)
                atexit.unregister(self.close)
            finally:  # Drop a full buffer even after a failed upload, or an outage would fill the memory.
                if len(self._content) > _REMOTE_FILE_BYTES:
                    self._path, self._content, self._sent = None, bytearray(), 0

    def _write(self, record: bytes) -> None:
        if len(self._content) == self._sent:
            atexit.register(self.close)
        self._content += record if self._content else _first_record() + record


def is_remote(folder: str) -> bool:
    return "://" in folder


def _first_record() -> bytes:
    return _record(Event(wall_time=time.time(), file_version="brain.Event:2"))


def _record(event: Event) -> bytes:
    """Frame an event as a TFRecord. TensorBoard's own writer sums byte by byte in Python, which stalls every thread."""
    data = event.SerializeToString()
    length = struct.pack("<Q", len(data))
    return b"".join([length, _checksum(length), data, _checksum(data)])


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


class DirectWriter(SummaryWriter):
    """Writes to an `EventFile`."""

    file_writer: Any
    all_writers: Any

    @functools.cached_property
    def events(self) -> EventFile:
        return (RemoteEventFile if is_remote(str(self.log_dir)) else EventFile)(str(self.log_dir))

    def move_to(self, folder: str) -> None:
        if folder != self.log_dir:
            self.log_dir = folder
            self.events.move_to(folder)

    def _get_file_writer(self) -> FileWriter:
        if self.all_writers is None:
            self.file_writer, self.all_writers = self.events, {self.events.get_logdir(): self.events}
        return self.events


class SilentWriter:
    """Takes every call that a ``SummaryWriter`` takes, and writes nothing."""

    def __getattr__(self, name: str) -> "SilentWriter":
        return self

    def __call__(self, *args: object, **kwargs: object) -> "SilentWriter":
        return self
