"""TensorBoard gives a tag to one plugin, so a volume under a scalar's tag would cost them both their points."""

import struct
import threading
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from tensorboard.compat.proto.event_pb2 import Event

_LONGEST_SCALAR = 1024
_BEFORE, _AFTER = 12, 4  # The bytes around an event in its file.


class _Scalars:
    """The tags of the scalars in a local folder. Each byte is visited once, and pictures are skipped."""

    def __init__(self) -> None:
        self.tags: set[str] = set()
        self.warned: set[str] = set()
        self._read: dict[Path, int] = {}

    def catch_up(self, folder: Path) -> None:
        for path in folder.glob("*tfevents*"):
            with suppress(Exception), path.open("rb") as file:  # A file that is damaged is TensorBoard's to report.
                size, at = path.stat().st_size, file.seek(self._read.get(path, 0))
                while at + _BEFORE <= size:
                    (length,) = struct.unpack_from("<Q", file.read(_BEFORE))
                    if (at := at + _BEFORE + length + _AFTER) > size:
                        break
                    if length <= _LONGEST_SCALAR:
                        values = Event.FromString(file.read(length)).summary.value
                        self.tags.update(value.tag for value in values if _is_scalar(value))
                    self._read[path] = file.seek(at)


def _is_scalar(value: Any) -> bool:
    return value.HasField("simple_value") or value.metadata.plugin_data.plugin_name == "scalars"


_by_writer: WeakKeyDictionary[Any, dict[Path, _Scalars]] = WeakKeyDictionary()
_lock = threading.Lock()


def free_tag(writer: Any, tag: str) -> str:
    """The tag itself or, with one warning, another if a scalar of the run has it."""
    folder = getattr(writer, "log_dir", None) or getattr(writer, "logdir", None)
    if not isinstance(folder, str | Path) or not Path(folder).is_dir():
        return tag
    writer.flush()
    with _lock:
        scalars = _by_writer.setdefault(writer, {}).setdefault(Path(folder), _Scalars())
        scalars.catch_up(Path(folder))
        if tag in scalars.tags - scalars.warned:
            scalars.warned.add(tag)
            warnings.warn(f"a scalar has the tag {tag!r}, so the volume goes under {tag + '/volume'!r}", stacklevel=2)
        return f"{tag}/volume" if tag in scalars.tags else tag
