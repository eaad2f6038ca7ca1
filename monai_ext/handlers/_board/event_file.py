"""A ``SummaryWriter`` that writes on the calling thread.

TensorBoard's own writer has a thread that dies for good, with a traceback, at the first failed write. This one
raises where it is called, has nothing in flight when the process is killed, and carries on once the folder works.
"""

import os
import socket
import struct
import threading
import time
from typing import Any

import google_crc32c
from tensorboard.compat import tf
from tensorboard.compat.proto.event_pb2 import Event
from torch.utils.tensorboard import FileWriter, SummaryWriter


class EventFile(FileWriter):
    """One file of events in a folder, created by the first event."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._file: Any = None
        self._lock = threading.Lock()

    def get_logdir(self) -> str:
        return self._folder

    def add_event(self, event: Event, step: int | None = None, walltime: float | None = None) -> None:
        event.wall_time = time.time() if walltime is None else walltime
        if step is not None:
            event.step = int(step)
        with self._lock:
            # A failed write may leave half a record, past which nothing can be read: the next one starts a new file.
            file, self._file = self._file or self._create(), None
            file.write(_record(event))
            file.flush()
            self._file = file

    def flush(self) -> None:
        """Every event is flushed as it is added."""

    def close(self) -> None:
        """Other handlers may share the file, so it ends only when none refers to it."""

    def _create(self) -> Any:
        # TensorBoard reads a folder's files in the order of their names.
        seconds, nanoseconds = divmod(time.time_ns(), 10**9)
        name = f"events.out.tfevents.{seconds:010d}.{nanoseconds:09d}.{socket.gethostname()}.{os.getpid()}"
        tf.io.gfile.makedirs(self._folder)
        file = tf.io.gfile.GFile(os.path.join(self._folder, name), "wb")
        file.write(_record(Event(wall_time=time.time(), file_version="brain.Event:2")))
        return file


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
    _file: EventFile | None = None

    def _get_file_writer(self) -> FileWriter:
        self._file = self._file or EventFile(str(self.log_dir))
        if self.all_writers is None:
            self.file_writer, self.all_writers = self._file, {self._file.get_logdir(): self._file}
        return self._file


class SilentWriter:
    """Takes every call that a ``SummaryWriter`` takes, and writes nothing."""

    def __getattr__(self, name: str) -> "SilentWriter":
        return self

    def __call__(self, *args: object, **kwargs: object) -> "SilentWriter":
        return self
