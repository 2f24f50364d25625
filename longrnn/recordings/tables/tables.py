"""What all tables share: turning rows with labels into documents with spans."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import NamedTuple

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.files.cells import NO_LABEL, Cells, from_sheet, label_of, runs
from longrnn.files.input_file import File
from longrnn.files.parts import End, Part, RawSpans, Rows
from longrnn.files.seen import SeenNames
from longrnn.recordings.settings import RecordingReading
from longrnn.recordings.tables.columns import NO_COLUMN

NO_VALUE = frozenset(("", "na", "n/a", "nan", "null", "#n/a"))
"""In lower case, what stands for a missing value in a column of numbers."""

Place = Callable[[int], str]


class Labels(NamedTuple):
    """Consecutive cells of a column of labels."""

    cells: Cells
    missing: Container[str]
    """In lower case, the cells that mean no label."""
    prefix: str = ""


class Block(NamedTuple):
    """Consecutive rows of a table."""

    rows: Rows
    labels: Sequence[Labels]
    documents: Cells | None
    place: Place
    """Of each row."""


def missing_labels(*, among_numbers: bool) -> frozenset[str]:
    """Give the cells that mean no label. A word such as null is a label like any other, unless those are numbers."""
    return NO_VALUE if among_numbers else NO_LABEL


def label_prefixes(reading: Reading) -> list[str]:
    """Give what each column's labels begin with: with several columns, the column's name, as in stage=REM."""
    names = RecordingReading.within(reading).label_columns
    return [f"{name}=" for name in names] if names else [""]


class _Run:
    """The run of one label that a column's latest rows are in."""

    def __init__(self) -> None:
        self.start = 0
        self.label = ""

    def ended_by(self, column: Labels, at: int) -> Iterator[tuple[int, int, str]]:
        """Take the cells from row `at` of the document on, and give the spans that they end."""
        for start, _, cell in runs(column.cells):
            label = label_of(cell, column.missing)
            if (label := label and column.prefix + label) != self.label:
                if self.label:
                    yield self.start, at + start, self.label
                self.start = at + start
                self.label = label


def parts(blocks: Iterable[Block], file: File) -> Iterator[Part]:
    """Turn rows into parts. A run with the same document cell is a document, and one with the same label a span."""
    end = None
    at = 0
    open_runs: list[_Run] = []
    seen = SeenNames()

    def closing() -> Iterator[Part]:
        if end:
            yield from (RawSpans(end.place, [(run.start, at, run.label)], track=n) for n, run in labelled_runs())
            yield end

    def labelled_runs() -> Iterator[tuple[int, _Run]]:
        return ((track, run) for track, run in enumerate(open_runs) if run.label)

    for block in blocks:
        whole = [(0, len(block.rows.values), file.name)]
        for first, stop, cell in whole if block.documents is None else runs(block.documents):
            document = cell if block.documents is None else from_sheet(cell.strip())
            if not end or document != end.id:
                yield from closing()
                _check_new(document, seen, block.place(first))
                name = file.stem if block.documents is None else document
                end = End(block.place(first), document, bool(block.labels), name)
                at = 0
                open_runs = [_Run() for _ in block.labels]
            yield block.rows.between(first, stop)
            for track, (run, column) in enumerate(zip(open_runs, block.labels, strict=True)):
                spans = run.ended_by(column._replace(cells=column.cells[first:stop]), at)
                yield RawSpans(block.place(first), list(spans), track=track)
            at += stop - first
    if not end:
        raise LongRNNError(f"{file.name} has no rows. Remove it, or fill it.")
    yield from closing()


def _check_new(document: str, seen: SeenNames, place: str) -> None:
    if not document or seen.repeats(document):
        problem = f"the document {quote(document)} goes on after another" if document else "the document is not named"
        raise LongRNNError(
            f"{place}: {problem}. Name the document in every row, and sort the rows by it; or pass "
            f"--document-column {NO_COLUMN}."
        )
