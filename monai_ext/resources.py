"""The cores and memory that a container or a job scheduler allows, which may be far fewer than the machine has."""

import functools
import math
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")


def within_cores(threads: int) -> int:
    """Threads beyond a CPU quota only make the kernel pause them all."""
    return min(threads, _most_cores())


def within_memory(size: int, share: float) -> int:
    """Return the size in bytes, or this share of the memory limit if that is less."""
    limits = (_numbers(group / name) for group in _groups("memory") for name in ("memory.max", "memory.limit_in_bytes"))
    return min([size, *(int(limit[0] * share) for limit in limits if limit)])


@functools.cache
def _most_cores() -> int:
    quotas = (
        _numbers(group / "cpu.max") or _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        for group in _groups("cpu")
    )
    return min((math.ceil(quota[0] / quota[1]) for quota in quotas if len(quota) == 2), default=sys.maxsize)


def _groups(controller: str) -> Iterator[Path]:
    """This process's control group and those above it, all of whose limits hold. Version 2 names no controllers."""
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                own = Path(group.lstrip("/"))
                yield from (_CGROUPS / controllers / path for path in (own, *own.parents))


def _numbers(file: Path) -> list[int]:
    """No limit is written as ``max`` or -1."""
    try:
        return [int(word) for word in file.read_text().split() if word.isdecimal()]
    except OSError:
        return []
