"""Makes glibc's allocator reuse a pool of known size. Under any other C library this does nothing.

XLA allocates a program's temporaries for each call, and faulting them in afresh can take a third of a small model's
time. Left alone, the allocator avoids that by keeping copies in the arenas of different threads, and no plan could
foresee how many. So all threads share one heap, which is grown once. A large block that does not fit in it is mapped
by itself, and given back when it is freed.
"""

import contextlib
import ctypes
import mmap
import os
import platform
from collections.abc import Iterator

from longrnn.system.units import MIB

_LIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_TRIM_THRESHOLD = -1
_MMAP_THRESHOLD = -3
_MMAP_MAX = -4
_ARENA_MAX = -8
_SMALL_BYTES = 24 * MIB


def share_one_heap() -> None:
    """Call this before JAX starts its threads. Those that have a heap already keep it, and miss the pool."""
    if _LIBC and "MALLOC_ARENA_MAX" not in os.environ:
        _LIBC.mallopt(_ARENA_MAX, 1)


def pool_bytes(work: int, spare: int) -> int:
    """The pool for programs of `work` bytes, or none if it exceeds `spare`. Nothing guarantees that they find room in
    it, so a plan counts both."""
    return work + MIB if _LIBC and work + MIB <= spare else 0


def release() -> None:
    """Give back what is free now, such as the compiler's working memory."""
    if _LIBC:
        _LIBC.malloc_trim(0)


@contextlib.contextmanager
def keeping(largest: int) -> Iterator[None]:
    """Let the heap grow only for blocks of up to `largest` bytes."""
    _set_thresholds(largest)
    try:
        yield
    finally:  # where glibc's own thresholds end up in a program that uses large arrays
        _set_thresholds(32 * MIB)


def _set_thresholds(largest: int) -> None:
    if _LIBC:
        _LIBC.mallopt(_MMAP_THRESHOLD, largest)
        _LIBC.mallopt(_TRIM_THRESHOLD, max(2 * largest, _SMALL_BYTES))


@contextlib.contextmanager
def pool(size: int, beside: int) -> Iterator[None]:
    """Take `size` bytes from the system and keep them for reuse. Other blocks are kept up to about `beside` bytes."""
    with keeping(MIB // 2):
        if not (_LIBC and size):
            yield
            return
        _LIBC.malloc.restype = ctypes.c_void_p
        _LIBC.free.argtypes = [ctypes.c_void_p]
        _LIBC.mallopt(_TRIM_THRESHOLD, -1)
        _LIBC.mallopt(_MMAP_MAX, 0)
        # Other blocks would split the pool, so they get a hole of their own, behind a wall that is never touched.
        hole, wall, start = (_LIBC.malloc(ctypes.c_size_t(n)) for n in (*[_SMALL_BYTES + beside] * 2, size))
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
