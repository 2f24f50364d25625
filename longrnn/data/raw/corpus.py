"""Documents as they were read, end to end on disk.

Pipes and generators can be read only once and only forwards. Everything later reads the raw corpus instead.
"""

import hashlib
import itertools
import json
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np

from longrnn import registry
from longrnn.data.raw.side_features import HOW_MANY_ROWS, SideFeatures
from longrnn.data.raw.spans import SPAN, no_spans, tally
from longrnn.errors import LongRNNError, quote
from longrnn.files.attachments import Attachment
from longrnn.files.batches import OBJECT_BYTES, batch_rows
from longrnn.system.column import CHUNK, Column
from longrnn.wing import DEFAULT_SCHEME, ContentKind, FileFormat

T = TypeVar("T")

NO_GROUP = -1

_RATE_TOLERANCE = 0.02
_ENCODER = json.JSONEncoder(default=str)


def rates_differ(one: float | None, other: float | None) -> bool:
    """Say whether two sampling rates are both known, and are further apart than a clock's jitter explains."""
    return bool(one and other and not math.isclose(one, other, rel_tol=_RATE_TOLERANCE))


class Digest(Protocol):
    """A hash that is being worked out, such as one of `hashlib`'s."""

    def update(self, data: memoryview, /) -> None:
        """Take in more bytes."""


def new_offsets() -> Column:
    """Make the offsets of no documents. Each document then appends its end."""
    offsets = Column(np.int64)
    offsets.append(0)
    return offsets


def extents(offsets: Column, size: int = CHUNK) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Give the starts and lengths of the documents that meet at `offsets`, `size` at a time."""
    for first in range(0, len(offsets) - 1, size):
        edges = offsets.read(first, first + size + 1)
        yield edges[:-1], np.diff(edges)


class Records:
    """JSON values on disk, to be read in order."""

    def __init__(self, column: Column | None = None) -> None:
        self.column = Column(np.uint8) if column is None else column

    def append(self, value: object) -> None:
        """Add a value. What JSON cannot hold is stored as its text."""
        self.column.append(np.frombuffer(_ENCODER.encode(value).encode() + b"\n", np.uint8))

    def __iter__(self) -> Iterator[Any]:
        begun: list[bytes] = []
        for chunk in self.column.chunks():
            *lines, rest = chunk.tobytes().split(b"\n")
            if lines:
                lines[0] = b"".join([*begun, lines[0]])
                begun = []
            begun.append(rest)
            yield from map(json.loads, lines)


class _Stream(Generic[T]):
    """Values that are made anew each time they are read."""

    def __init__(self, make: Callable[[], Iterator[T]]) -> None:
        self._make = make

    def __iter__(self) -> Iterator[T]:
        return self._make()


class RawCorpus:
    """Content, the offsets at which documents meet, and spans whose labels index `labels`."""

    def __init__(self, content: Column | None = None, offsets: Column | None = None) -> None:
        self.content = Column(np.uint8) if content is None else content
        """Code points in the smallest type that holds them, or floats `[position, feature]` with NaN for a gap."""
        self.features: list[str] | None = None
        self.offsets = new_offsets() if offsets is None else offsets
        self.levels: tuple[Column, ...] = no_spans()
        """Within a level, spans do not overlap. The second is for those that enclose the first's: sentences of tokens.
        Any further ones are for the spans that `--overlaps keep` keeps."""
        self.level_depths = [0, 0]
        """For each level, how many shorter spans of the same label its spans lie upon."""
        self.labels: list[str] = []
        self.side: SideFeatures | None = None
        """The numbers beside a text."""
        self.groups = Column(np.int32)
        """Each document's index in `group_names`, or `NO_GROUP`. It ends with the last document that has a group."""
        self.group_names: list[str] = []
        self.attachments: dict[str, Attachment] = {}
        """What wings keep beside the spans."""
        self.unlabelled_ranges = Column(np.int64, (2,))
        """Where labelled documents have no labels: sorted and disjoint, and each within one document."""
        self.words = Column(np.int64, (2,))
        """The `[start, end)` of each word, in the documents whose files say what their words are."""
        self.in_words = False
        """Whether every document came as words, and none as running text."""
        self.source_lines = Records()
        """The lines of the files that are being tagged, where a writer may keep them."""
        self.overlap_note = ""
        """If there are `attachments`, what became of the spans that overlap. Only users of `levels` care."""
        self.scheme = DEFAULT_SCHEME
        """The name of the label scheme that the files' format calls for."""
        self.formats: list[str] = []
        self.ids = Records()
        self.names = Records()
        """For numbers: each document's recording, as its name and the row of it at which the document begins."""
        self.rate: float | None = None
        """The rows in a second, if the files say."""
        self.units: tuple[str, ...] = ()
        """The physical unit of each feature, if the files say."""
        self.labels_read_as: str | None = None
        """That of the documents' `End`."""
        self.cell_records = Records()
        """Blocks of a table's cells by column. A range of positions stands in for features, before any other cells."""
        self.cell_names: dict[str, None] = {}
        """The columns of all those blocks, in the order in which they came."""
        self.unlabelled = 0  # documents that were left out
        self.understood: dict[str, None] = {}
        """The distinct sentences of its `Understood` parts, in order."""
        self.place = ""  # of the first document, for messages

    def extents_in_source(self) -> Column | None:
        """Give each position's `[start, end)` in the text that the corpus was made from, if it was made from one."""
        return None

    def blank(self) -> Self:
        """Make an empty corpus for the same kind of data."""
        other = type(self)(Column(self.content.dtype, self.content.shape))
        other.labels = list(self.labels)
        for depth in self.level_depths[2:]:
            other.add_level(depth)
        other.features = self.features
        other.rate = self.rate
        other.units = self.units
        other.scheme = self.scheme
        other.formats = self.formats
        other.in_words = self.in_words
        other.place = self.place
        other.understood = self.understood
        other.side = self.side and SideFeatures(self.side.width)
        other.group_names = self.group_names
        other.attachments = {key: each.blank() for key, each in self.attachments.items()}
        return other

    def groups_between(self, first: int, stop: int) -> np.ndarray:
        """Give the group of each document from `first` up to `stop`."""
        groups = self.groups.read(first, stop)
        return np.pad(groups, (0, stop - first - len(groups)), constant_values=NO_GROUP)

    def present_groups(self) -> list[str]:
        """Name the groups that its documents have. A part of a corpus has the `group_names` of the whole."""
        return sorted(self.group_names[index] for index in np.unique(self.groups.read()).tolist() if index != NO_GROUP)

    def require_side_rows(self, unit: str) -> None:
        """Refuse numbers beside the text, unless they have a row for each position, which is a `unit`."""
        if self.side and (document := self.side.first_misfit(self.offsets)) is not None:
            start, stop = self.offsets.read(document, document + 2).tolist()
            raise LongRNNError(
                f"{self.place} and on: document {document + 1:,} has {stop - start:,} "
                f"{'words' if unit == 'word' else 'characters'}, and {self.side.rows_of(document):,} rows of features. "
                f"{HOW_MANY_ROWS}"
            )

    def add_level(self, depth: int) -> None:
        """Add an empty level for spans that overlap others."""
        self.levels = (*self.levels, Column(SPAN))
        self.level_depths.append(depth)

    @property
    def has_overlaps(self) -> bool:
        """Whether any spans overlap, other than tokens and their sentences."""
        return any(map(len, self.levels[2:]))

    @property
    def kind(self) -> ContentKind:
        """Whether the content is text or numbers."""
        return "numbers" if self.features else "text"

    @property
    def only_format(self) -> FileFormat | None:
        """The format of the input, if all of it had the same."""
        return registry.formats()[self.formats[0]] if len(self.formats) == 1 else None

    @property
    def documents(self) -> int:
        """The number of documents."""
        return len(self.offsets) - 1

    @property
    def positions(self) -> int:
        """The number of positions in all documents."""
        return len(self.content)

    @property
    def spans(self) -> int:
        """The number of spans on all levels."""
        return sum(map(len, self.levels))

    @property
    def chunk(self) -> int:
        """The positions to handle at once."""
        return max(1, CHUNK // math.prod(self.content.shape))

    def read(self, start: int, stop: int) -> Iterator[Any]:
        """Chunks of text, or of rows."""
        for rows in self.content.chunks(start, stop, self.chunk):
            yield rows if self.features else rows.astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")

    @property
    def recordings(self) -> Iterable[str]:
        """The name of each document's recording."""
        return _Stream(lambda: (name for name, _ in self.names))

    def agree_on_labels(self, read_as: str | None, place: str) -> None:
        """Note the kind of labels that a document or other data has, and refuse a second kind."""
        self.labels_read_as = self.labels_read_as or read_as
        if read_as and read_as != self.labels_read_as:
            raise LongRNNError(
                f"The labels of {place} call for {read_as}, and those of {self.place} for {self.labels_read_as}. "
                "Pass one of the two."
            )

    @property
    def cells(self) -> Iterable[dict[str, list[str]]]:
        """The input's cells by column, block after block, to be written beside the predictions."""
        return _Stream(self._cells)

    def _cells(self) -> Iterator[dict[str, list[str]]]:
        for block in self._stored_cells():
            blank = [""] * len(next(iter(block.values())))
            yield dict.fromkeys(self.cell_names, blank) | block

    def _stored_cells(self) -> Iterator[dict[str, list[str]]]:
        for record in self.cell_records:
            if isinstance(record, dict):
                yield record
                continue
            start, stop, others = record
            size = batch_rows(OBJECT_BYTES * self.content.shape[0])
            for first, rows in zip(itertools.count(0, size), self.content.chunks(start, stop, size)):
                texts = np.where(np.isnan(rows), "", rows.astype(str))
                block = dict(zip(self.features or (), texts.T.tolist(), strict=True))
                yield block | {name: cells[first : first + size] for name, cells in others.items()}

    def document_ranges(self) -> Iterator[tuple[int, int]]:
        """Give each document's start and stop."""
        chunks = self.offsets.chunks(size=batch_rows(OBJECT_BYTES))
        return itertools.pairwise(itertools.chain.from_iterable(chunk.tolist() for chunk in chunks))

    def row_place(self, position: int) -> str:
        """Name the recording and the row of a position of numbers, for a message."""
        document = self.offsets.search(position + 1) - 1
        name, first = next(itertools.islice(self.names, document, None))
        return f"row {first + position - int(self.offsets.read(document, document + 1)[0]):,} of {quote(name)}"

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

    def digest(self, start: int, stop: int, digest: Digest) -> None:
        """Add the content of `[start, stop)` to a hash, in a form that does not depend on its type on disk."""
        for rows in self.content.chunks(start, stop, self.chunk):
            digest.update(rows.astype("<f8" if self.features else "<u4").data)

    def identity(self) -> dict[str, Any]:
        """Identifies the content and the labels, whatever the files were called and however they were encoded."""
        # Stored runs hold these digests, in which the defaults are left out.
        kind: list[object] = [self.scheme, self.features]
        if kind == [DEFAULT_SCHEME, None]:
            kind = []
        digest = hashlib.sha256(json.dumps([self.documents, self.positions, sorted(self.labels), *kind]).encode())
        ranks = np.argsort(np.argsort(np.array(self.labels, object)))
        for offsets in self.offsets.chunks():
            digest.update(offsets.data)
        self.digest(0, self.positions, digest)
        for level in self.levels:
            for spans in level.chunks():
                spans["label"] = ranks[spans["label"]]
                digest.update(spans.tobytes())
        for rows in itertools.chain(self.side.chunks() if self.side else (), self.groups.chunks()):
            digest.update(rows.data)
        sizes = {"documents": self.documents, "positions": self.positions, "spans": self.spans}
        return {**sizes, "sha256": digest.hexdigest()}
