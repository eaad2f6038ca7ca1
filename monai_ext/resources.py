"""The cores and memory that a container or a job scheduler allows, which may be far fewer than the machine has."""

import functools
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")


@functools.cache
def usable_cpus() -> int:
    """Within the CPU quota and affinity. More threads than that only make the kernel pause them all."""
    import joblib  # It imports NumPy, which the command's help does not need.

    return joblib.cpu_count()


def within_memory(size: int, share: float) -> int:
    """Return the size in bytes, or this share of the memory limit if that is less."""
    limits = []
    for group in _memory_groups():
        for name in ("memory.max", "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):  # No limit is written as "max".
                limits.append(int(int((group / name).read_text()) * share))
    return min([size, *limits])


def _memory_groups() -> Iterator[Path]:
    """This process's control group and those above it, all of whose limits hold. Version 2 names no controllers."""
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or "memory" in controllers.split(","):
                own = Path(group.lstrip("/"))
                yield from (_CGROUPS / controllers / path for path in (own, *own.parents))
