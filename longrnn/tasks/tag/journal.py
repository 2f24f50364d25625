"""The spans of the documents that `tag` has finished, beside its output, so that a killed job can skip them.

The file is a line that identifies the job and the layout of a span, and then for each group of documents its count of
spans, the spans, and a checksum. It knows no output format: a resumed job writes the whole output again, which takes
little time.
"""

import contextlib
import fcntl
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

from longrnn.data.raw.spans import SCORED_SPAN
from longrnn.errors import LongRNNError
from longrnn.system.column import Column
from longrnn.system.files import remove_partials

_ROWS_AT_ONCE = 1 << 15


class Journal:
    """The open file of a job's finished groups. One that another job wrote is emptied."""

    def __init__(self, file: IO[bytes], job: str) -> None:
        self._file = file
        header = f"longrnn {job} {SCORED_SPAN.descr}\n".encode()
        file.seek(0)
        if file.read(len(header)) != header:
            file.truncate(0)
            file.write(header)

    def finished(self) -> Iterator[Column]:
        """Read the spans of each group that is there whole. What follows those is dropped."""
        while True:
            start = self._file.tell()
            spans = Column(SCORED_SPAN)
            count = self._file.read(8)
            digest = hashlib.sha256(count)
            left = int.from_bytes(count, "little") * SCORED_SPAN.itemsize
            while left and (chunk := self._file.read(min(left, _ROWS_AT_ONCE * SCORED_SPAN.itemsize))):
                digest.update(chunk)
                spans.append(np.frombuffer(chunk, SCORED_SPAN, len(chunk) // SCORED_SPAN.itemsize))
                left -= len(chunk)
            if self._file.read(digest.digest_size) != digest.digest():
                self._file.truncate(start)
                return
            yield spans

    def recording(self, batches: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        """Pass a group's spans on, and add the group once they have all come."""
        spans = Column(SCORED_SPAN)
        for batch in batches:
            spans.append(batch)
            yield batch
        self.add(spans)

    def add(self, spans: Column) -> None:
        """Add a finished group's spans, and wait until they are on the disk."""
        count = len(spans).to_bytes(8, "little")
        digest = hashlib.sha256(count)
        self._file.write(count)
        for chunk in map(np.ndarray.tobytes, spans.chunks(size=_ROWS_AT_ONCE)):
            digest.update(chunk)
            self._file.write(chunk)
        self._file.write(digest.digest())
        self._file.flush()
        os.fsync(self._file.fileno())


@contextlib.contextmanager
def journal_for(out: Path, job: str) -> Iterator[Journal]:
    """Open and lock the journal beside `out`. It is removed once the output is complete."""
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    path = out.with_name(f".{out.name[:200]}.resume")
    with path.open("a+b") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise LongRNNError(f"Another process is writing {out}. Wait, or name another --out.") from None
        remove_partials(out)
        yield Journal(file, job)
        path.unlink()
