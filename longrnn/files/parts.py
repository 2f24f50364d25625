"""Documents in parts, so that none has to fit in memory.

A reader yields a document's content and spans in any number of parts and in any order, and then its `End`.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from longrnn.config import Reading
from longrnn.files.attachments import Attached
from longrnn.files.batches import SPAN_BYTES, batch_rows, sliced
from longrnn.system.files import StrPath
from longrnn.wing import FileFormat

TOKEN = "token"
SENTENCE = "sentence"
REST = "none"
"""The label of the rows that no interval covers."""

OPEN_5 = 1
"""The bit of `partial` for a group of spans that lacks its beginning, in the direction in which it is read."""
OPEN_3 = 2
"""The bit for one that lacks its end."""
OPEN_ENDS = {OPEN_5: "5'", OPEN_3: "3'", OPEN_5 | OPEN_3: "both"}
"""The names that files give to the ends that a group lacks."""


class Opening(NamedTuple):
    """The start of a file or a `Document`, from which the parts that follow come."""

    name: str
    format: FileFormat
    folders: tuple[str, ...] = ()
    """Those between the folder that the user has named and the file."""


TimeKind = Literal["seconds", "local", "zoned"]
"""What times count: seconds from any moment, or from 1970 as timestamps without or with a time zone."""


class Clock(NamedTuple):
    """What a file says of when its rows were taken."""

    rate: float | None = None
    """The rows in a second."""
    times: np.ndarray | None = None
    """Each row's, from a table's column. They are read only for `--labels`."""
    kind: TimeKind = "seconds"
    origin: float = 0.0
    """Without `times`, that of the recording's first row. If it has no date, that counts from midnight."""


class Rows(NamedTuple):
    """Content that is numbers, `[position, feature]`, with NaN for a gap. Text is a plain `str`."""

    place: str
    values: np.ndarray
    names: Sequence[str] | None = None
    cells: Mapping[str, Sequence[str] | np.ndarray] | None = None
    """All the table's columns but its labels, as text or typed, for writing them back beside the predictions."""
    targets: np.ndarray | None = None
    """The table's `target_columns`, `[position, target]`, with NaN for a gap."""
    clock: Clock = Clock()
    units: Sequence[str] = ()
    """The physical unit of each column, if the file states them."""

    def between(self, first: int, stop: int) -> "Rows":
        """Give some of the rows."""
        return self._replace(
            values=self.values[first:stop],
            cells=self.cells and {key: column[first:stop] for key, column in self.cells.items()},
            targets=None if self.targets is None else self.targets[first:stop],
            clock=self.clock if self.clock.times is None else self.clock._replace(times=self.clock.times[first:stop]),
        )


class SideRows(NamedTuple):
    """Some of the numbers beside a text, `[row, feature]`, unchecked. A row is for a character or for a word."""

    place: str
    values: np.ndarray


class RawSpans(NamedTuple):
    """Spans as `(start, end, label)`, just as they were written: they are checked later, once for all formats."""

    place: str
    spans: list[tuple[Any, Any, Any]]
    phases: Sequence[int] | None = None
    """As in GFF3: for a span that is read in threes, the positions before its first whole three."""
    track: int = 0
    """Which of a table's columns of labels they are from."""
    quoted: bool = False
    """Whether they quote their text, which has confirmed their offsets."""
    details: Sequence[Mapping[str, object]] | None = None
    """If they were written one by one, what else is said of each, for a wing to read. Empty if nothing is."""


class RawWords(NamedTuple):
    """The words of a text, where its file says what they are. The reader has checked them."""

    starts: Sequence[int]
    ends: Sequence[int]
    """Each word is `[start, end)` within the document. They come in order, and do not overlap."""


class RawGaps(NamedTuple):
    """Stretches of a labelled document that nobody has labelled. The reader has checked them."""

    ranges: Sequence[tuple[int, int]]
    """Each `[start, end)` within the document. They come in order, and overlap neither each other nor a span."""


class SourceLines(NamedTuple):
    """Some lines of a file that is being tagged, for a writer that fills one column and keeps the rest."""

    record: Any
    """JSON, in a form that the format's reader and writer agree on."""


class Understood(NamedTuple):
    """How something was read that could have been read otherwise. The plan shows each distinct sentence."""

    sentence: str


class DocumentLabel(NamedTuple):
    """The label of a whole document, just as it was written. It comes only where spans are not asked for."""

    value: Any
    is_cell: bool = False
    """Whether it is a table's text, which may spell a number or a list."""
    beside_spans: bool = False
    """Whether the record has a place for spans too, so that it does not show what is to be learned."""


class End(NamedTuple):
    """The end of a document."""

    place: str
    id: Any
    labelled: bool
    name: str | None = None
    """A recording's own name, if that is not its id: its file's, without the folder and the suffix."""
    rest: str | None = None
    """The label of the rows that no span covers, if they have one."""
    open_ended: bool = False
    """Whether the rows before the first span and after the last are unlabelled all the same."""
    labels_read_as: str | None = None
    """Where a format has several kinds of labels, the flag and value that choose its kind. All data must agree."""
    plain_text: bool = False
    """Whether it is a file of plain text, which can hold no labels."""
    unannotated: bool = False
    """Whether its annotations are empty or do not mention it, so that they cannot show that anyone has looked. It then
    counts as `labelled` only under `Reading.unannotated_as_negative`."""
    group: str | None = None
    """What it shares with the documents that no split may part it from."""


_Labels = RawSpans | RawGaps | Attached | DocumentLabel
Part = str | Rows | SideRows | RawWords | _Labels | SourceLines | Understood | End | Opening


class Found(NamedTuple):
    """A predicted span, with offsets that count from its document's start."""

    start: int
    end: int
    label: str
    phase: int
    score: float
    group: int = 0
    """For a span that is part of a larger whole, the number of that within the document. Otherwise 0."""
    partial: int = 0
    """That group's `OPEN_5` and `OPEN_3`."""


class FoundBatch(NamedTuple):
    """Some of one document's spans, as they were decoded."""

    rows: np.ndarray
    """A structured array with `Found`'s fields, whose labels index `labels`."""
    origin: int
    """Where the document begins, by the count of the rows' offsets."""
    labels: Sequence[str]

    def tuples(self) -> list[tuple[int, int, str, int, float, int, int]]:
        """Give the fields of `Found` for each span, with offsets that count from the document's start."""
        rows, origin, labels = self
        return [
            (start - origin, end - origin, labels[label], phase, score, group, partial)
            for start, end, label, phase, score, group, partial in rows.tolist()
        ]


class Tagged(NamedTuple):
    """A document for a writer. `spans` can be read once, in the order of their ends. No batch of them is empty."""

    id: object
    length: int
    content: Callable[[int, int], Iterator[Any]]
    """Chunks of the text, or of the rows, between two positions."""
    spans: Iterable[FoundBatch]
    probabilities: Callable[[], Iterator[np.ndarray]]

    def text(self, start: int, stop: int) -> str:
        """Read the text between two positions."""
        return "".join(self.content(start, stop))

    def found(self) -> Iterator[Found]:
        """Give the spans one by one."""
        return (Found(*span) for batch in self.batches() for span in batch.tuples())

    def batches(self, span_bytes: int = SPAN_BYTES) -> Iterator[FoundBatch]:
        """Give the spans in batches of bounded size, given what each span is to become."""
        size = batch_rows(span_bytes)
        for batch in self.spans:
            if len(batch.rows) <= size:
                yield batch
            else:
                yield from (batch._replace(rows=rows) for rows in sliced(batch.rows, span_bytes))


class OutputInfo(NamedTuple):
    """What a writer knows beforehand, of the model and of the input."""

    labels: Sequence[str]
    outer_label: str | None
    """The label whose spans enclose the others, as sentences do tokens."""
    scheme: Mapping[str, Any]
    """The label scheme, as the model stores it."""
    read_as: str
    """The name of the scheme by whose rules the model's labelled data is read."""
    classes: Sequence[str]
    features: Sequence[str] | None
    label_column: str
    document_column: str
    formats: Sequence[str]
    documents: int
    positions: int
    ids: Iterable[object]
    cells: Iterable[dict[str, list[str]]]
    """`Rows.cells` of the whole input, or its features where it had none."""
    overlapping: bool = False
    """Whether spans may overlap."""
    trained: Reading = Reading()
    """What the model remembers of how its training data was read."""
    inputs: Sequence[StrPath] = ()
    gold_reading: Reading = Reading()
    """How the `inputs` can be read again, for their own labels."""
    names: Iterable[str] = ()
    """Each recording's own name."""
    rate: float | None = None
    """The rows in a second, if the input says."""
    source_lines: Iterable[Any] = ()
    """For each of the input's `SourceLines`: the number, from 0, of the document that ends next, and the record."""
    plain_tags: bool = False
    """Whether each span is one word, and its label that word's whole tag, as a part of speech is."""


class Predictions(NamedTuple):
    """A regression's results, for a writer."""

    names: Sequence[str]
    """The name of each target."""
    documents: Iterable[tuple[object, Iterable[np.ndarray]]]
    """Each document's id, and its predictions `[position, target]` in chunks. They can be read once."""
    positions: int
    document_column: str | None
    """None if there is only one document."""
    features: Sequence[str]
    cells: Iterable[dict[str, list[str]]]
    """As in `OutputInfo`. A text has none."""
