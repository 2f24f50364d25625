"""Documents in parts, so that none has to fit in memory.

A reader yields a document's content and spans in any number of parts and in any order, and then its `End`.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from longrnn.format_table import FileFormat
from longrnn.formats.batches import SPAN_BYTES, batch_rows, sliced

TOKEN = "token"
SENTENCE = "sentence"
SPANS_IN_A_PART = 4096

EXON = np.dtype(
    [
        *(("start", "<i8"), ("end", "<i8"), ("gene", "<i8"), ("transcript", "<i8")),
        *(("strand", "i1"), ("phase", "i1"), ("partial", "u1")),
    ]
)
"""A coding exon `[start, end)`, with the stop codon included. `strand` is 1 or -1, and `phase` is as in GFF3.

A transcript's rows are consecutive, from 5' to 3', and all have the same `partial`. Isoforms share `gene`.
"""
OPEN_5 = 1
"""The bit of `partial` for a transcript that lacks its 5' end."""
OPEN_3 = 2
"""The bit for one that lacks its 3' end."""
WRAPS = 4
"""The bit for one that crosses the origin of a circular sequence. An exon that does has a row for each side."""
OPEN_ENDS = {OPEN_5: "5'", OPEN_3: "3'", OPEN_5 | OPEN_3: "both"}
"""The names that files give to the ends that a gene lacks."""


class Opening(NamedTuple):
    """The start of a file or a `Document`, from which the parts that follow come."""

    name: str
    format: FileFormat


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


class RawSpans(NamedTuple):
    """Spans as `(start, end, label)`, just as they were written: they are checked later, once for all formats."""

    place: str
    spans: list[tuple[Any, Any, Any]]
    phases: Sequence[int] | None = None
    """As in GFF3: the bases before a coding span's first whole codon, from its 5' end."""
    track: int = 0
    """Which of a table's columns of labels they are from."""
    quoted: bool = False
    """Whether they quote their text, which has confirmed their offsets."""


class RawWords(NamedTuple):
    """The words of a text, where its file says what they are. The reader has checked them."""

    edges: Sequence[tuple[int, int]]
    """Each word's `[start, end)` within the document. They come in order, and do not overlap."""


class RawGaps(NamedTuple):
    """Stretches of a labelled document that nobody has labelled. The reader has checked them."""

    ranges: Sequence[tuple[int, int]]
    """Each `[start, end)` within the document. They come in order, and overlap neither each other nor a span."""


class SourceLines(NamedTuple):
    """Some lines of a file that is being tagged, for a writer that fills one column and keeps the rest."""

    record: Any
    """JSON, in a form that the format's reader and writer agree on."""


class RawGenes(NamedTuple):
    """All of a document's transcripts, which its spans list too, exon by exon. The reader has checked them."""

    place: str
    exons: np.ndarray
    """Rows of `EXON`, with offsets and numbers that count within the document."""
    unlabelled: np.ndarray
    """The ranges `[range, 2]` of which the annotation says nothing, sorted and disjoint."""
    genetic_code: int | None = None
    """NCBI's number, if the file declares one. It may be none that `GENETIC_CODES` has."""


class Stretch(NamedTuple):
    """Where a document lies in a recording that has pauses."""

    recording: str
    """The name of the whole."""
    number: int
    """From 1."""
    elapsed: float
    """The seconds from the start of the whole."""
    is_last: bool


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
    annotation_kind: str | None = None
    """What its own annotations were read as, where a format has several kinds."""
    stretch: Stretch | None = None
    markers: Sequence[str] = ()
    """The labels of the moments that were left out of its intervals."""
    plain_text: bool = False
    """Whether it is a file of plain text, which can hold no labels."""
    unannotated: bool = False
    """Whether its annotations are empty or do not mention it, so that they cannot show that anyone has looked. It then
    counts as `labelled` only under `Reading.unannotated_as_negative`."""


Part = str | Rows | RawSpans | RawWords | RawGaps | SourceLines | RawGenes | End | Opening


class Found(NamedTuple):
    """A predicted span, with offsets that count from its document's start."""

    start: int
    end: int
    label: str
    phase: int
    score: float
    gene: int = 0
    """For an exon of a gene model, its gene's number within the document. Otherwise 0."""
    partial: int = 0
    """That gene's `OPEN_5` and `OPEN_3`."""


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
            (start - origin, end - origin, labels[label], phase, score, gene, partial)
            for start, end, label, phase, score, gene, partial in rows.tolist()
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
    types_and_strands: Mapping[str, tuple[str, str]]
    """Each label as a feature of GFF3 or BED."""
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
    genetic_code: int | None = None
    """NCBI's number, if the spans are the exons of gene models."""
    overlapping: bool = False
    """Whether spans may overlap."""
    label_columns: Sequence[str] = ()
    """With several, each label begins with its column's name and =."""
    names: Iterable[str] = ()
    """Each recording's own name."""
    rate: float | None = None
    """The rows in a second, if the input says."""
    gold: Mapping[str, "Gold"] | None = None
    """For a plot, the labels that the input has, by the recording's name."""
    source_lines: Iterable[Any] = ()
    """For each of the input's `SourceLines`: the number, from 0, of the document that ends next, and the record."""
    plain_tags: bool = False
    """Whether each span is one word, and its label that word's whole tag, as a part of speech is."""


class Gold(NamedTuple):
    """A recording's given spans."""

    spans: Callable[[], Iterator[np.ndarray]]
    """Reads them in batches, with offsets that count from the recording's start."""
    labels: Sequence[str]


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
