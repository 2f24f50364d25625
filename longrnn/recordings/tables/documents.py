"""A table as documents: a run of rows with the same document cell is one, and a run with one label is a span."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.files.cells import Run, from_sheet, group_of, runs
from longrnn.files.parts import Clock, End, Part, RawSpans, Rows, Understood
from longrnn.files.seen import SeenNames
from longrnn.recordings.settings import RecordingReading
from longrnn.recordings.tables import times
from longrnn.recordings.tables.columns import NO_COLUMN, Roles, choose_roles
from longrnn.recordings.tables.leaks import Doubts, LeakCheck
from longrnn.recordings.tables.table import Batch, Table


class Piece(NamedTuple):
    """Consecutive rows of one document."""

    document: str
    rows: Rows
    labels: list[list[Run]]
    """The runs of each column of labels. That of rows without a label has an empty text."""
    group: str | None = None


def parts(table: Table, stem: str, reading: Reading, *, labelled: bool) -> Iterator[Part | Doubts]:
    """Read a table. Without a column of documents it is one recording, which is named `stem`."""
    roles = choose_roles(table, reading, labelled=labelled)
    for column, role in ((roles.document, "parts the rows into documents"), (roles.time, "holds the times")):
        if column is not None:
            yield Understood(f"The column {quote(table.names[column])} {role}.")
    own = RecordingReading.within(reading)
    found = pieces(table, roles, reading, labelled=labelled)
    check = None
    if _chooses_features(reading, labelled) and not reading.target_columns:  # a target may well follow a ramp
        has_documents = roles.document is not None or bool(reading.document_column)
        check = LeakCheck(table.name, roles.feature_names, has_documents=has_documents)
        found = _checked(found, check)
    prefixes = [f"{name}=" for name in own.label_columns] if own.label_columns else [""]
    seen = SeenNames()
    place = None
    for (document, group), own_pieces in itertools.groupby(found, lambda piece: (piece.document, piece.group)):
        first = next(own_pieces)
        place = first.rows.place
        if not document or seen.repeats(document if group is None else f"{group}\n{document}"):
            problem = f"{quote(document)} goes on after another" if document else "is not named"
            raise LongRNNError(
                f"{place}: the document {problem}. Name the document in every row, and sort the rows by it; or pass "
                f"--document-column {NO_COLUMN}."
            )
        yield from _with_spans(itertools.chain([first], own_pieces), prefixes, place)  # noqa: B031
        yield End(place, document, bool(first.labels), stem if roles.document is None else document, group=group)
    if place is None:
        raise LongRNNError(f"{table.name} has no rows. Remove it, or fill it.")
    if check:
        yield check.doubts()


def pieces(table: Table, roles: Roles, reading: Reading, *, labelled: bool) -> Iterator[Piece]:
    """Read the columns that have a role and, for a model to tag the table, the others too."""
    labels = roles.labels if labelled else []
    time = roles.time if RecordingReading.within(reading).labels else None
    kept = {}
    if not labelled and not _chooses_features(reading, labelled):
        spelled = dict(enumerate(table.names)) | dict(zip(roles.features, roles.feature_names, strict=True))
        kept = {column: name for column, name in spelled.items() if name and column not in roles.labels}
    used = {*roles.features, *roles.targets, *labels, roles.document, roles.group, time, *kept}
    for batch in table.batches(sorted(column for column in used if column is not None)):
        values = table.numbers(batch, roles.features)
        targets = table.numbers(batch, roles.targets) if roles.targets else None
        clock = Clock(roles.rate)
        if time is not None:
            clock = Clock(
                roles.rate, *times.of_column(batch.cells[time], table.names[time], table.decimal, batch.place)
            )
        cells = {name: batch.cells[column] for column, name in kept.items()}
        rows = Rows("", values, roles.feature_names, cells, targets, clock)
        for first, stop, document, group in _documents_in(batch, roles, len(values), table.name):
            yield Piece(
                from_sheet(document.strip()),
                rows.between(first, stop)._replace(place=batch.place(first)),
                [_labelled_runs(table, column, batch, slice(first, stop)) for column in labels],
                group,
            )


def _documents_in(batch: Batch, roles: Roles, count: int, name: str) -> Iterator[tuple[int, int, str, str | None]]:
    """Give each run of the batch's `count` rows that has one document and one group, with those two."""
    for first, stop, document in [(0, count, name)] if roles.document is None else runs(batch.cells[roles.document]):
        groups = [(0, stop - first, "")] if roles.group is None else runs(batch.cells[roles.group][first:stop])
        yield from ((first + start, first + end, document, group_of(group)) for start, end, group in groups)


def _chooses_features(reading: Reading, labelled: bool) -> bool:
    """Whether the table is read to be learned from, and nobody has named its features."""
    is_learned = labelled or RecordingReading.within(reading).labels or reading.target_columns
    return bool(is_learned) and not reading.feature_columns


def _labelled_runs(table: Table, column: int, batch: Batch, rows: slice) -> list[Run]:
    return [(start, stop, table.label(column, cell)) for start, stop, cell in runs(batch.cells[column][rows])]


def _checked(found: Iterable[Piece], check: LeakCheck) -> Iterator[Piece]:
    for piece in found:
        check.add(piece.rows.values, piece.labels)
        yield piece


def _with_spans(document: Iterable[Piece], prefixes: Sequence[str], place: str) -> Iterator[Part]:
    """Give a document's rows, and each span once its run has ended."""
    open_runs = [(0, "") for _ in prefixes]
    length = 0
    for piece in document:
        yield piece.rows
        for track, own in enumerate(piece.labels):
            begun, last = open_runs[track]
            spans = []
            for start, _, label in own:
                if label != last:
                    spans += [(begun, length + start, prefixes[track] + last)] if last else []
                    begun = length + start
                    last = label
            open_runs[track] = begun, last
            yield RawSpans(piece.rows.place, spans, track=track)
        length += len(piece.rows.values)
    for track, (begun, last) in enumerate(open_runs):
        if last:
            yield RawSpans(place, [(begun, length, prefixes[track] + last)], track=track)
