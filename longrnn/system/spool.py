"""Bytes that stay in memory while they are few, and otherwise lie in a file.

A file is read with `pread` rather than mapped: mapped pages count as resident, so memory would grow with the data.
"""

import os
import threading
import weakref
from typing import IO

from longrnn.system.files import scratch_file, writing_scratch
from longrnn.system.units import MIB

MOST_IN_ONE = 2 * MIB
MOST_IN_ALL = 8 * MIB
"""What one spool, and what all of a process's together, may keep in memory."""
_UNCOUNTED = 16 << 10
"""Any spool may keep so much, so that small work needs no file whatever else is alive."""
_BUFFER_BYTES = MIB

_claims: dict[int, int] = {}
"""The memory that each larger spool may fill, by its `id`. A lock here could be held across a fork or a collection."""


class Spool:
    """The content of `file` or, without one, bytes that move to a scratch file once they outgrow their memory.

    Several threads may use it, as long as none reads the very bytes that another is writing.
    """

    def __init__(self, file: IO[bytes] | None = None) -> None:
        self._file: IO[bytes] | None = None
        self._size = 0
        self._written = 0
        self._tail = bytearray()
        """What follows the bytes in the file. Without a file, that is everything."""
        self._room = _UNCOUNTED
        self._lock = threading.Lock()
        if file is not None:
            self._take_over(file)
            self._size = self._written

    def __len__(self) -> int:
        return self._size

    def append(self, data: bytes) -> None:
        """Add bytes at the end."""
        with self._lock:
            self._make_room(len(self._tail) + len(data))
            self._tail += data
            self._size += len(data)
            if len(self._tail) >= _BUFFER_BYTES:
                self._flush()

    def write(self, view: memoryview, offset: int) -> None:
        """Write bytes from `offset` on. Any gap before them is zeros."""
        if not view:
            return
        with self._lock:
            self._make_room(offset + len(view))
            if self._file is None:
                self._tail += bytes(max(0, offset - len(self._tail)))
                self._tail[offset : offset + len(view)] = view
            else:
                self._flush()
                self._write_to_file(view, offset)
            self._size = max(self._size, offset + len(view))

    def read_into(self, view: memoryview, offset: int) -> None:
        """Fill `view` with the bytes from `offset` on."""
        with self._lock:
            if self._file is None:
                view[:] = memoryview(self._tail)[offset : offset + len(view)]
                return
            self._flush()
        while view:
            if not (count := os.preadv(self._file.fileno(), [view], offset)):
                raise OSError(f"{self._file.name} was cut short while in use")
            view = view[count:]
            offset += count

    def truncate(self, size: int) -> None:
        """Drop the bytes from `size` on."""
        with self._lock:
            del self._tail[max(0, size - self._written) :]
            if self._file is not None and size < self._written:
                self._written = self._file.truncate(size)
            self._size = min(self._size, size)

    def _make_room(self, size: int) -> None:
        """Claim the memory for `size` bytes or, if that cannot be had, move to a file."""
        if size <= self._room or self._file is not None:
            return
        if id(self) not in _claims:
            weakref.finalize(self, _claims.pop, id(self), None)
        room = _claims[id(self)] = 1 << int(size - 1).bit_length()
        if room <= MOST_IN_ONE and sum(_claims.copy().values()) <= MOST_IN_ALL:
            self._room = room
            return
        _claims[id(self)] = self._room
        self._take_over(scratch_file())
        self._flush()
        del _claims[id(self)]

    def _take_over(self, file: IO[bytes]) -> None:
        weakref.finalize(self, file.close)
        self._written = os.fstat(file.fileno()).st_size
        self._file = file

    def _flush(self) -> None:
        if self._tail and self._file is not None:
            tail = self._tail
            self._tail = bytearray()
            self._write_to_file(memoryview(tail), self._written)

    def _write_to_file(self, view: memoryview, offset: int) -> None:
        assert self._file is not None
        while view:
            with writing_scratch():
                count = os.pwrite(self._file.fileno(), view, offset)
            view = view[count:]
            offset += count
        self._written = max(self._written, offset)
