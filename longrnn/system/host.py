"""This process's threads and memory, and how much more it may have."""

import functools
import os
import re
import resource
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil


def thread_count() -> int:
    """Count the threads in XLA's CPU pool."""
    for name in ("PJRT_NPROC", "NPROC"):
        if os.environ.get(name, "").isdecimal():
            return max(1, int(os.environ[name]))
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def usable_bytes() -> int:
    """Give the most memory that the process could hold now."""
    libraries = _numbers(Path("/proc/self/status")).get("RssFile", 0) * 1024  # page cache, and so counted as free
    return resident_bytes() - libraries + free_bytes()


def resident_bytes() -> int:
    """Give the process's resident memory or, on a Linux without /proc, the most that it has held."""
    if sys.platform != "linux":
        return psutil.Process().memory_info().rss
    pages = _read(Path("/proc/self/statm")).split()
    return int(pages[1]) * resource.getpagesize() if pages else peak_bytes()


def peak_bytes() -> int:
    """Give the most resident memory that the process has held."""
    # On Linux, getrusage would include the peak of the parent that this process was forked from.
    usage = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return _numbers(Path("/proc/self/status")).get("VmHWM", 0) * 1024 or usage


def free_bytes(root: Path = Path("/")) -> int:
    """Give the least of the machine's available memory and what each enclosing control group still allows."""
    if sys.platform != "linux":
        return psutil.virtual_memory().available
    available = _numbers(root / "proc/meminfo").get("MemAvailable", 0) * 1024
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return max(0, min([available or installed // 2, *_cgroup_room(root)]))


class _Group(NamedTuple):
    """The files of a control group's memory."""

    stat: Path
    usage: Path
    limits: list[Path]


def _cgroup_room(root: Path) -> Iterator[int]:
    """Yield what each limit of each enclosing control group leaves."""
    for group in _enclosing_groups(root, _read(root / "proc/self/cgroup")):
        if (usage := _read(group.usage)).isdecimal():
            stat = _numbers(group.stat)
            limits = [*map(_read, group.limits), str(stat.get("hierarchical_memory_limit", ""))]
            held = max(0, int(usage) - _reclaimable(stat))
            yield from (int(limit) - held for limit in limits if limit.isdecimal())


@functools.lru_cache(4)
def _enclosing_groups(root: Path, membership: str) -> list[_Group]:
    """List the groups around a process, from the text of its /proc/self/cgroup."""
    groups = []
    for line in membership.splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        # A container may see its own group at the mount's root, under a path that names it from outside.
        group = Path(path.lstrip("/"))
        for part in (group, *group.parents):
            folder = root / "sys/fs/cgroup" / controllers / part
            if controllers:  # version 1
                usage = folder / "memory.usage_in_bytes"
                limits = [folder / "memory.limit_in_bytes"]
            else:  # above memory.high, a group is not killed but all but stopped
                usage = folder / "memory.current"
                limits = [folder / "memory.max", folder / "memory.high"]
            groups.append(_Group(folder / "memory.stat", usage, limits))
    return groups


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
