"""The runs in a log folder. The first is in the folder itself, and later ones in ``run_2``, ``run_3`` and so on.

TensorBoard shows one curve for each tag of a folder, so a run that began again there would hide the one before.
"""

import os
import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from tensorboard.compat import tf

from monai_ext.handlers._board.event_file import is_remote

_OUR_FILE = re.compile(r"events\.out\.tfevents\.\d{10}\.\d{9}\..*")
_NUMBER = rb"[\x80-\xff]*[\x00-\x7f]"
# How protobuf begins an event with a summary: the time, the step unless it is 0, two lengths, and the tag's length.
_SUMMARY = re.compile(rb"\x09.{8}\x10(%s)\x2a%s\x0a%s\x0a(%s)" % ((_NUMBER,) * 4), re.DOTALL)
_BEFORE, _AFTER, _HEAD = 12, 4, 512  # The bytes around an event in its file, and how many of it hold its tag.


class RunFolders:
    """A snapshot of the folder's event files. Another writer of the same run may add files afterwards."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        later = [int(found[1]) for name in _listed(folder) if (found := re.fullmatch(r"run_([1-9]\d*)/?", name))]
        self._files = {number: _event_files(self.path(number)) for number in sorted({1, *later})}
        self.last = max(self._files)
        self._steps: dict[int, dict[str, set[int]]] = {}

    def path(self, number: int) -> str:
        return self._folder if number == 1 else os.path.join(self._folder, f"run_{number}")

    def is_used(self, number: int) -> bool:
        """Tell whether the run has a point. A graph or a text at step 0 does not count."""
        files = self._files.get(number, {})
        return bool(files) and (is_remote(self._folder) or any(_points(files)))

    def steps(self, number: int) -> dict[str, set[int]]:
        """Return the run's steps by tag. A remote folder is not read, and gives none."""
        if number not in self._steps:
            self._steps[number] = defaultdict(set)
            for tag, step in _points(self._files.get(number, {})):
                self._steps[number][tag].add(step)
        return self._steps[number]

    def claim(self, wanted: int | None = None) -> int:
        """Return the number for a new run, skipping any that another run has taken since the snapshot."""
        last = self.last
        number = wanted if wanted and (wanted > last or not self.is_used(wanted)) else last + self.is_used(last)
        while True:
            new = _event_files(self.path(number)).keys() - self._files.get(number, {}).keys()
            if not any(_OUR_FILE.fullmatch(os.path.basename(path)) for path in new):
                return number
            number += 1

    def resumed(self, tag: str, step: int) -> int:
        """Return the run to resume: the latest with this tag, unless an earlier one ends closer before the step."""
        ends = {number: max(steps) for number in self._files if (steps := self.steps(number).get(tag))}
        latest = max(ends or self._files)
        nearer = [(end, number) for number, end in ends.items() if ends[latest] < end < step]
        return max(nearer)[1] if nearer else latest

    def nearest(self, tag: str, step: int, least: int) -> int:
        """Return the run, from ``least`` on, with the closest point before the step. A lone validation adds a run."""
        later = [number for number in self._files if number >= least]
        points = [(old, number) for number in later for old in self.steps(number).get(tag, ()) if old < step]
        return max(points)[1] if points else least

    def goes_on(self, tag: str, step: int) -> bool:
        """Whether a first point continues a curve, for an engine whose counters do not tell of a resume."""
        if is_remote(self._folder):
            return step > 1
        steps = self.steps(self.resumed(tag, step)).get(tag)
        return bool(steps and step > min(steps) and (step in steps or step > max(steps)))


def _listed(folder: str) -> list[str]:
    return tf.io.gfile.listdir(folder) if tf.io.gfile.isdir(folder) else []


def _event_files(folder: str) -> dict[str, int]:
    """Return the size of each event file by path. A remote file gets size 0, so that it is not read."""
    paths = [os.path.join(folder, name) for name in _listed(folder) if "tfevents" in name]
    return {path: os.path.getsize(path) if os.path.isfile(path) else 0 for path in paths}


def _points(files: dict[str, int]) -> Iterator[tuple[str, int]]:
    """Yield each summary's tag and step. Only an event's first bytes are read, since pictures can fill gigabytes."""
    for path, size in files.items():
        with suppress(OSError, struct.error), open(path, "rb") as file:
            at = 0
            while at + _BEFORE <= size:
                file.seek(at)
                head = file.read(_BEFORE + _HEAD)
                at += _BEFORE + struct.unpack_from("<Q", head)[0] + _AFTER
                if found := _SUMMARY.match(head, _BEFORE):
                    tag = head[found.end() : found.end() + _varint(found[2])].decode(errors="replace")
                    yield tag.removesuffix("/text_summary"), _varint(found[1])


def _varint(content: bytes) -> int:
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(content))
