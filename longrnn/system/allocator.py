"""Makes glibc's allocator reuse a pool of known size, in a command. Under any other C library this does nothing.

XLA allocates a program's temporaries for each call, and faulting them in afresh can take a third of a small model's
time. Left alone, the allocator avoids that by keeping copies in the arenas of different threads, and a plan can only
bound how many. So all threads share one heap, which is grown once. A large block that does not fit in it is mapped
by itself, and given back when it is freed. A command that uses a model needs no pool, and decodes beside the device.
On a machine with many cores it takes a heap for every few, so that they do not all wait for one lock.

These settings hold for a whole process, and can be neither read nor undone. So none is changed before `take_over`,
which only the command calls. In anyone else's process a plan allows for the copies instead, by `retention`.
"""

import contextlib
import ctypes
import math
import mmap
import os
import platform
from collections.abc import Iterator
from typing import NamedTuple

from longrnn.system import host
from longrnn.system.units import MIB

_LIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_TRIM_THRESHOLD = -1
_MMAP_THRESHOLD = -3
_MMAP_MAX = -4
_ARENA_MAX = -8
_SMALL_BYTES = 24 * MIB
_LARGEST_KEPT = 32 * MIB
"""glibc's own threshold rises no further. A larger block is mapped by itself."""
_THREADS_OF_A_HEAP = 4

_tuned: ctypes.CDLL | None = None
"""The C library, once its settings are ours to change."""
_heaps = 1
"""How many `take_over` has allowed."""


def take_over(*, for_a_pool: bool = True) -> None:
    """Make new threads share few heaps, or one `for_a_pool`, and let `pool` and `keeping` act from now on.

    Call this before JAX starts its threads. Those that have a heap already keep it, and miss the pool.
    """
    global _tuned, _heaps
    _tuned = _LIBC
    if _LIBC and "MALLOC_ARENA_MAX" not in os.environ:
        _heaps = 1 if for_a_pool else math.ceil(host.thread_count() / _THREADS_OF_A_HEAP)
        _LIBC.mallopt(_ARENA_MAX, _heaps)


def pool_bytes(work: int, spare: int) -> int:
    """Give the size of the pool for programs of `work` bytes, or 0 if it exceeds `spare` or there can be none.

    Nothing guarantees that they find room in it, so a plan counts both.
    """
    return work + MIB if _tuned and work + MIB <= spare else 0


class Retention(NamedTuple):
    """The freed memory that an allocator may hold: so many copies of a program's buffers, each up to a size."""

    copies: int = 0
    largest: int = 0

    def beside(self, work: int) -> int:
        """Give the bytes that may be held beside programs of `work` bytes."""
        return self.copies * min(work, self.largest)

    def work_within(self, room: int) -> int:
        """Give the most work that fits in `room`, with what may be held beside it."""
        return min(room, max(room // (1 + self.copies), room - self.copies * self.largest))


def retention() -> Retention:
    """Say what malloc may hold in this process. After `take_over`, that is only in heaps beyond the first.

    The caller's thread or any of XLA's may run a program. The arena of each keeps the buffers that it has freed, and is
    trimmed only at twice the size from which blocks are mapped by themselves.
    """
    if not _LIBC:
        return Retention()
    if _tuned:
        return Retention(_heaps - 1, _SMALL_BYTES) if _heaps > 1 else Retention()
    threads = host.thread_count() + 1
    arenas = min(threads, _setting("MALLOC_ARENA_MAX") or threads)
    return Retention(arenas, 2 * (_setting("MALLOC_MMAP_THRESHOLD_") or _LARGEST_KEPT))


def _setting(name: str) -> int:
    value = os.environ.get(name, "")
    return int(value) if value.isdecimal() else 0


def release() -> None:
    """Give back what is free now, such as the compiler's working memory. This changes no setting."""
    if _LIBC:
        _LIBC.malloc_trim(0)


@contextlib.contextmanager
def keeping(largest: int) -> Iterator[None]:
    """Let the heap grow only for blocks of up to `largest` bytes. Before `take_over` this does nothing."""
    _set_thresholds(largest)
    try:
        yield
    finally:  # where glibc's own thresholds end up in a program that uses large arrays
        _set_thresholds(_LARGEST_KEPT)


def _set_thresholds(largest: int) -> None:
    if _tuned:
        _tuned.mallopt(_MMAP_THRESHOLD, largest)
        _tuned.mallopt(_TRIM_THRESHOLD, max(2 * largest, _SMALL_BYTES))


@contextlib.contextmanager
def pool(size: int, beside: int) -> Iterator[None]:
    """Take `size` bytes from the system and keep them for reuse. Before `take_over` this does nothing.

    Other blocks are kept up to about `beside` bytes.
    """
    with keeping(MIB // 2):
        if not (_LIBC and _tuned and size):
            yield
            return
        _LIBC.malloc.restype = ctypes.c_void_p
        _LIBC.free.argtypes = [ctypes.c_void_p]
        _LIBC.mallopt(_TRIM_THRESHOLD, -1)
        _LIBC.mallopt(_MMAP_MAX, 0)
        # Other blocks would split the pool, so they get a hole of their own, behind a wall that is never touched.
        hole = _LIBC.malloc(ctypes.c_size_t(_SMALL_BYTES + beside))
        wall = _LIBC.malloc(ctypes.c_size_t(_SMALL_BYTES + beside))
        start = _LIBC.malloc(ctypes.c_size_t(size))
        _LIBC.mallopt(_MMAP_MAX, 1 << 16)
        if start:
            _LIBC.madvise(ctypes.c_void_p(start & -mmap.PAGESIZE), ctypes.c_size_t(size), mmap.MADV_HUGEPAGE)
            ctypes.memset(start, 0, size)
        _LIBC.free(hole)
        _LIBC.free(start)
        try:
            yield
        finally:
            _LIBC.free(wall)
            release()
