"""Which source each output name was given to, as far as a loader's workers and a run's ranks can see."""

import hashlib
import os
import secrets
import shutil
import socket
import tempfile
import time
import weakref
from pathlib import Path
from typing import Any

import psutil

from monai_ext import distributed
from monai_ext.errors import InputError

_WAY_OUT = "pass data_root_dir to keep the inputs' folders, or give each key a step with its own output_postfix"


class Claims:
    """One saver's claims on output names, as files in a temporary folder. Ranks also share a log for each name."""

    def __init__(self) -> None:
        self._folder = Path(tempfile.gettempdir(), f"monai_ext-{secrets.token_hex(8)}")
        self._started, self._owner = _process_start(), _digest(f"{socket.gethostname()} {os.getpid()}")
        self._ranks = distributed.world_size()  # A spawned worker is in no process group.
        weakref.finalize(self, _remove, self._folder, os.getpid())

    def take(self, output: Any, source: str, output_dir: Any) -> Any:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        (claims := self._folder / _digest(os.path.realpath(output))).mkdir(exist_ok=True)
        (own := claims / _digest(source)).write_bytes(os.fsencode(source))
        if other := next((claim for claim in claims.iterdir() if claim != own), None):
            own.unlink()
            raise InputError(
                f"SaveImage would write both {os.fsdecode(other.read_bytes())} and {source} to {output}; {_WAY_OUT}"
            )
        if (ranks := max(self._ranks, distributed.world_size(), int(os.environ.get("WORLD_SIZE", 1)))) > 1:
            is_one_machine = int(os.environ.get("LOCAL_WORLD_SIZE", ranks)) == ranks
            is_one_machine &= os.environ.get("SLURM_NNODES", "1") == "1"
            beside = Path(output_dir or Path(output).parent, ".monai_ext-ranks")
            folder = self._folder.with_name(f"monai_ext-ranks-{_digest(str(Path.home()))}")
            self._take_among_ranks(folder if is_one_machine else beside, output, source)
        return output

    def _take_among_ranks(self, folder: Path, output: Any, source: str) -> None:
        """The first line since this process started wins. Earlier ones are those of earlier runs."""
        folder.mkdir(mode=0o700, exist_ok=True)
        log = folder / _digest(os.path.realpath(output))
        with log.open("a") as file:
            file.write(f"{time.time()!r} {self._owner} {_digest(source)}\n")
        lines = (line.split() for line in log.read_text().splitlines())
        _, first_owner, first_source = next(line for line in lines if float(line[0]) >= self._started)
        if first_owner != self._owner and first_source != _digest(source):
            raise InputError(f"SaveImage would write {source} over {output}, which is another rank's; {_WAY_OUT}")


def _process_start() -> float:
    """Linux gives the time of its boot in whole seconds, so psutil's own figure can be a second early."""
    started = psutil.Process().create_time()
    if psutil.LINUX:
        started += time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) - psutil.boot_time()
    return started


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:32]


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
