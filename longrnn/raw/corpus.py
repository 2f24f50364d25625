"""Documents as they were read, end to end on disk.

Pipes and generators can be read only once and only forwards. Everything later reads the spool instead.
"""

import hashlib
import json
import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from longrnn.raw.spans import SPAN, tally
from longrnn.system.column import CHUNK, Column


class Records:
    """JSON values on disk, to be read in order."""

    def __init__(self) -> None:
        self._bytes = Column(np.uint8)

    def append(self, value: Any) -> None:
        self._bytes.append(np.frombuffer(json.dumps(value, default=str).encode() + b"\n", np.uint8))

    def __iter__(self) -> Iterator[Any]:
        rest = b""
        for chunk in self._bytes.chunks():
            *lines, rest = (rest + chunk.tobytes()).split(b"\n")
            yield from map(json.loads, lines)


class RawCorpus:
    """Content, the offsets at which documents meet, and spans whose labels index `labels`."""

    def __init__(self) -> None:
        self.content = Column(np.uint8)
        """Code points in the smallest type that holds them, or float64 `[position, feature]`."""
        self.features: list[str] | None = None
        self.offsets = Column(np.int64)
        self.offsets.append(0)
        self.levels = Column(SPAN), Column(SPAN)
        """Spans that do not overlap. The second level is for those that enclose the first's: sentences of tokens."""
        self.labels: list[str] = []
        self.scheme = "bioes"
        """The name of the label scheme that the files' format calls for."""
        self.formats: list[str] = []
        self.ids, self.cells = Records(), Records()
        self.unlabelled = 0  # documents that were left out
        self.place = ""  # of the first document, for messages

    def blank(self) -> Self:
        """An empty spool for the same kind of data."""
        other = type(self)()
        other.content, other.labels = Column(self.content.dtype, self.content.shape), list(self.labels)
        other.features, other.scheme, other.formats, other.place = self.features, self.scheme, self.formats, self.place
        return other

    @property
    def documents(self) -> int:
        return len(self.offsets) - 1

    @property
    def positions(self) -> int:
        return len(self.content)

    @property
    def spans(self) -> int:
        return sum(map(len, self.levels))

    @property
    def chunk(self) -> int:
        """The positions to handle at once."""
        return max(1, CHUNK // math.prod(self.content.shape))

    def read(self, start: int, stop: int) -> Iterator[Any]:
        """Chunks of text, or of rows."""
        for rows in self.content.chunks(start, stop, self.chunk):
            yield rows if self.features else rows.astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")

    def depths(self, start: int, stop: int) -> np.ndarray:
        """How far each position lies from its document's start."""
        origins = self.offsets.read(self.offsets.search(start + 1) - 1, self.offsets.search(stop))
        positions = np.arange(start, stop)
        return positions - origins[np.searchsorted(origins, positions, "right") - 1]

    def label_counts(self) -> np.ndarray:
        """Each label's number of spans, and of positions: `[2, label]`."""
        counts = np.zeros((2, len(self.labels)), np.int64)
        for level in self.levels:
            for spans in level.chunks():
                counts += tally(spans, len(self.labels))
        return counts

    def digest(self, start: int, stop: int, digest: Any) -> None:
        for rows in self.content.chunks(start, stop, self.chunk):
            digest.update(rows.astype("<f8" if self.features else "<u4").data)

    def identity(self) -> dict[str, Any]:
        """Identifies the content and the labels, whatever the files were called and however they were encoded."""
        kind = [self.scheme, self.features] if self.features or self.scheme != "bioes" else []
        digest = hashlib.sha256(json.dumps([self.documents, self.positions, sorted(self.labels), *kind]).encode())
        ranks = np.argsort(np.argsort(np.array(self.labels, object)))
        for offsets in self.offsets.chunks():
            digest.update(offsets.data)
        self.digest(0, self.positions, digest)
        for level in self.levels:
            for spans in level.chunks():
                spans["label"] = ranks[spans["label"]]
                digest.update(spans.tobytes())
        sizes = {"documents": self.documents, "positions": self.positions, "spans": self.spans}
        return {**sizes, "sha256": digest.hexdigest()}
