"""This process's threads and memory, and how much more it may have."""

import functools
import os
import re
import resource
import sys
from pathlib import Path

import psutil

_STATUS = Path("/proc/self/status")
_LIMITS = ("memory.max", "memory.high", "memory.limit_in_bytes")
"""A control group's limits, in either version. Above memory.high, a group is not killed but all but stopped."""


def thread_count() -> int:
    """Count the threads in XLA's CPU pool."""
    for name in ("PJRT_NPROC", "NPROC"):
        if os.environ.get(name, "").isdecimal():
            return max(1, int(os.environ[name]))
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def usable_bytes() -> int:
    """Give the most memory that the process could hold now."""
    libraries = _numbers(_STATUS).get("RssFile", 0) * 1024  # page cache, and so counted as free
    return resident_bytes() - libraries + free_bytes()


def resident_bytes() -> int:
    """Give the process's resident memory."""
    return psutil.Process().memory_info().rss


def peak_bytes() -> int:
    """Give the most resident memory that the process has held."""
    # On Linux, getrusage would include the peak of the parent that this process was forked from.
    usage = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return _numbers(_STATUS).get("VmHWM", 0) * 1024 or usage


def free_bytes(root: Path = Path("/")) -> int:
    """Give the least of the machine's available memory and what each enclosing control group still allows."""
    rooms = [psutil.virtual_memory().available]
    for group in _enclosing_groups(root, _read(root / "proc/self/cgroup")):
        if usage := _read(group / "memory.current") or _read(group / "memory.usage_in_bytes"):
            stat = _numbers(group / "memory.stat")
            held = max(0, int(usage) - _reclaimable(stat))
            limits = [*(_read(group / name) for name in _LIMITS), str(stat.get("hierarchical_memory_limit"))]
            rooms += [int(limit) - held for limit in limits if limit.isdecimal()]
    return max(0, min(rooms))


@functools.lru_cache(4)
def _enclosing_groups(root: Path, membership: str) -> list[Path]:
    """List the folders of the groups around a process, from the text of its /proc/self/cgroup."""
    folders = []
    for line in membership.splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            # A container may see its own group at the mount's root, under a path that names it from outside.
            group = Path(path.lstrip("/"))
            folders += [root / "sys/fs/cgroup" / controllers / part for part in (group, *group.parents)]
    return folders


def _reclaimable(stat: dict[str, int]) -> int:
    """Give the page cache that the kernel drops when a group needs the room.

    `file` and `cache` would include shared memory and tmpfs, which it cannot drop. In version 1, only the totals count
    the groups within.
    """
    return sum(stat.get(f"total_{name}", stat.get(name, 0)) for name in ("active_file", "inactive_file"))


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def _numbers(path: Path) -> dict[str, int]:
    return {name: int(value) for name, value in re.findall(r"^(\w+):?\s+(\d+)", _read(path), re.MULTILINE)}
