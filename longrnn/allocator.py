"""Keeps what glibc's allocator holds for reuse under a ceiling. Under any other C library this does nothing.

XLA allocates a program's temporaries for each call. Reusing that memory saves a quarter of a small model's time in page
faults, but left alone the allocator keeps several copies in the arenas of different threads, and no plan could foresee
how many. So its heaps may grow until the process reaches the ceiling. After that they are still reused, and any large
block that does not fit in them is mapped by itself and given back when it is freed.
"""

import ctypes
import platform

from longrnn import host
from longrnn.sizes import MIB

_LIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGEST_KEPT = 32 * MIB  # glibc's own limit

_ceiling: int | None = None


def worth_keeping(work: int) -> int:
    """How much room for reuse makes programs with `work` bytes of temporaries faster."""
    return 2 * work if _LIBC and work < _LARGEST_KEPT else 0


def release() -> None:
    """Give back what is free now, such as the compiler's working memory."""
    if _LIBC:
        _LIBC.malloc_trim(0)


def grow_until(ceiling: int) -> None:
    global _ceiling
    if _LIBC:
        _ceiling = ceiling
        _LIBC.mallopt(_M_MMAP_THRESHOLD, _LARGEST_KEPT)
        _LIBC.mallopt(_M_TRIM_THRESHOLD, 2 * _LARGEST_KEPT)
        check()


def check() -> None:
    """Call this between programs."""
    global _ceiling
    if _LIBC and _ceiling is not None and host.resident_bytes() > _ceiling:
        _ceiling = None
        _LIBC.mallopt(_M_MMAP_THRESHOLD, MIB // 2)
