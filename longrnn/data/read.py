"""Readers' parts into a raw corpus. Content and spans are checked here, once for all formats."""

import functools
import itertools
import logging
import numbers
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from longrnn.builtin import DOCUMENTS
from longrnn.config import Reading
from longrnn.data.labels import scheme_named
from longrnn.data.labels.scheme import LABELS_HINT, Scheme
from longrnn.data.raw import channel_units
from longrnn.data.raw.corpus import NO_GROUP, RawCorpus, rates_differ
from longrnn.data.raw.cut_words import require_whole_words
from longrnn.data.raw.label_slips import group_key, require_plain_labels
from longrnn.data.raw.overlaps import in_levels, joined, resolve_overlaps
from longrnn.data.raw.prefixed_rows import are_prefixed, join_into_spans
from longrnn.data.raw.side_features import HOW_MANY_ROWS, SideFeatures
from longrnn.data.raw.spans import SPAN, uncovered
from longrnn.errors import LongRNNError, Unlabelled, quote
from longrnn.files.attachments import Attached
from longrnn.files.batches import SPAN_BYTES, batch_rows
from longrnn.files.cells import texts_of
from longrnn.files.documents import with_one_kind_of_tags
from longrnn.files.parts import (
    DocumentLabel,
    End,
    Opening,
    Part,
    RawGaps,
    RawSpans,
    RawWords,
    Rows,
    SideRows,
    SourceLines,
    Understood,
)
from longrnn.files.sources import MOST_NAMED, Sources, each_source, holds_no, read_parts, some_files
from longrnn.system.column import Column
from longrnn.system.units import counted
from longrnn.wing import DEFAULT_SCHEME

MAX_LABELS = 4096
MAX_LABEL_LENGTH = 1000
MAX_OVERLAP = 64
MAX_UNSORTED_SPANS = 1 << 18
"""Spans in order stream. A document whose spans must be sorted or resolved holds them in memory."""
_LARGEST_VALUE = 1e100
_CODE_POINT_BYTES = 4
_AS_NEGATIVE = "If all were looked at and hold nothing, pass --unannotated-as-negative."

log = logging.getLogger(__name__)


def read_inputs(data: Sources, reading: Reading) -> RawCorpus:
    """Read all documents with their ids, and none of their spans."""
    return _Writer(reading, labelled=False).read(data)


def read_content(parts: Iterable[Part], reading: Reading) -> RawCorpus:
    """Keep only the content of documents that a caller reads, and has numbers for at each position."""
    return read_bare(_without_tokens(parts), reading)


def read_bare(parts: Iterable[Part], reading: Reading) -> RawCorpus:
    """Keep only the content of documents that a caller reads, and has a label for as a whole."""
    return _Writer(reading, labelled=False, keeps_cells=False).write(parts)


def _without_tokens(parts: Iterable[Part]) -> Iterator[Part]:
    name = ""
    for part in parts:
        if isinstance(part, Opening):
            name = part.name
        elif isinstance(part, RawWords):
            raise LongRNNError(f"{name} is tokens, which take tags. To predict numbers, give a text or numbers.")
        yield part


def read_labelled(data: Sources, reading: Reading, scheme: str | None = None) -> RawCorpus:
    """Read the labelled documents with their spans, and check them. The others are only counted.

    Given the `scheme` of a model that exists already, the files may be of any formats.
    """
    writer = _Writer(reading, labelled=True, scheme=scheme)
    raw = writer.read(data)
    if not raw.documents and not raw.unlabelled:
        raise holds_no("documents")
    if not raw.positions and writer.unannotated:
        advice = "Give the intervals with --labels." if raw.features else _AS_NEGATIVE
        raise Unlabelled(f"{writer.first_unannotated} and on: no document has an annotation. {advice}")
    if not raw.positions:
        problem = "the labelled documents are all empty" if raw.documents else "no document has labels"
        raise Unlabelled(f"{raw.place} and on: {problem}. {LABELS_HINT} To model plain text, pass --task lm.")
    if writer.plain_texts:
        names = some_files(writer.first_plain_texts, writer.plain_texts)
        log.warning(f"These files are plain text, which has no labels, and were left out: {names}.")
    if writer.unannotated:
        log.warning(
            f"Documents without any annotation left out: {writer.unannotated:,}. The first is "
            f"{writer.first_unannotated}. {_AS_NEGATIVE}"
        )
    if others := raw.unlabelled - writer.plain_texts - writer.unannotated:
        log.warning(f"Unlabelled documents left out: {others:,}. The first is {writer.first_unlabelled}.")
    if scheme is None:
        if not reading.literal_labels:
            require_plain_labels(raw)
        for settings in reading.of_wings:
            settings.check_labels(raw.labels)
    finds_tokens = scheme_named(raw.scheme).outer_label is not None
    if writer.has_bare_offsets and not (raw.features or raw.in_words or finds_tokens or reading.spans_cut_words):
        require_whole_words(raw)
    has_rows = scheme_named(writer.first_file.format.scheme).by_row and not any(map(len, raw.levels[1:]))
    if has_rows and scheme in (None, DEFAULT_SCHEME) and are_prefixed(raw.labels, expected=bool(scheme)):
        join_into_spans(raw)
    for warning in scheme_named(raw.scheme).preparation.warnings(raw, training=False):
        log.warning(warning)
    if counts := ", ".join(f"{count:,} {fate}" for fate, count in writer.resolved.items() if count):
        note = f"Repeated or overlapping spans: {counts}."
        if raw.attachments:
            raw.overlap_note = note
        else:
            log.warning(note)
    return raw


class _Level:
    """The spans of the document that is being read."""

    def __init__(self, spans: Column) -> None:
        self.spans = spans
        self.first = len(spans)
        self.farthest = (0, 0)
        self.ordered = True


class _Writer:
    """Writes readers' parts to a new raw corpus."""

    def __init__(
        self, reading: Reading, *, labelled: bool, scheme: str | None = None, keeps_cells: bool = True
    ) -> None:
        self.reading = reading
        self.labelled = labelled
        self.keeps_cells = keeps_cells and not labelled
        self.given_scheme = scheme_named(scheme) if scheme else None
        self.raw = RawCorpus()
        self.label_ids: dict[str, int] = {}
        self.group_ids: dict[str, int] = {}
        self.level_numbers = {(0, 0): 0}
        """Which of the corpus's levels has each key of `in_levels`."""
        self.first_unlabelled = ""
        self.unannotated = 0
        """How many of the unlabelled documents `unannotated_as_negative` would keep."""
        self.first_unannotated = ""
        self.plain_texts = 0
        """How many of the unlabelled documents are files of plain text."""
        self.first_plain_texts: list[str] = []
        self.has_bare_offsets = False
        """Whether any span of a text is given by offsets that nothing confirms."""
        self.named = 0
        self.resolved = Counter[str]()
        self.first_file = Opening("", DOCUMENTS)
        self._open(self.first_file)
        self._begin()

    def read(self, data: Sources) -> RawCorpus:
        """Read all the data, and give the corpus."""
        if self.labelled:
            data = with_one_kind_of_tags(source for _, source in each_source(data))
        return self.write(read_parts(data, self.reading, with_spans=self.labelled))

    def write(self, parts: Iterable[Part]) -> RawCorpus:
        """Take all the parts, and give the corpus."""
        for part in parts:
            if isinstance(part, str):
                self._add_text(part)
            elif isinstance(part, RawSpans):
                self._add_spans(part)
            elif isinstance(part, End):
                self._end(part)
                self._begin()
            elif isinstance(part, Rows):
                self._add_rows(part)
            elif isinstance(part, SideRows):
                self._add_side_rows(part)
            elif isinstance(part, Attached):
                part.add_to(self.raw.attachments, self.origin)
            elif isinstance(part, RawWords):
                self.raw.words.append(np.array(part, np.int64).T + self.origin)
            elif isinstance(part, RawGaps):
                self.raw.unlabelled_ranges.append(self._absolute(part.ranges))
            elif isinstance(part, Understood):
                self.raw.understood[part.sentence] = None
            elif isinstance(part, SourceLines):
                self.raw.source_lines.append([self.raw.documents, part.record])
            elif not isinstance(part, DocumentLabel):
                self._open(part)
        return self.raw

    def _open(self, file: Opening) -> None:
        self.file = file
        self._scheme: Scheme = scheme_named(file.format.scheme)
        """The scheme that the current file's format calls for."""

    def _begin(self) -> None:
        self.origin = self.raw.positions
        self.earlier_words = len(self.raw.words)
        self.earlier_spans = self.raw.spans
        self.earlier_gaps = len(self.raw.unlabelled_ranges)
        self.levels = [_Level(spans) for spans in self.raw.levels[:2]]
        self.columns: dict[int, _Level] = {}
        """The levels of a table's columns of labels, after the first."""

    def _absolute(self, ranges: Sequence[tuple[int, int]]) -> np.ndarray:
        """Count ranges of the current document from the start of the corpus."""
        return np.fromiter(itertools.chain.from_iterable(ranges), np.int64).reshape(-1, 2) + self.origin

    def _add_text(self, text: str) -> None:
        if self.raw.features and text:
            raise self._mixed("text", "numbers")
        size = batch_rows(_CODE_POINT_BYTES)
        for start in range(0, len(text), size):
            piece = text[start : start + size]
            if piece.isascii():
                codes = np.frombuffer(piece.encode(), np.uint8)
            else:
                codes = np.frombuffer(piece.encode("utf-32-le", "surrogatepass"), "<u4")
                self._widen(np.min_scalar_type(codes.max()))
            self.raw.content.append(codes)

    def _widen(self, needed: np.dtype) -> None:
        """Make the content's type wide enough. It happens at most twice, and DNA stays at a byte a base."""
        raw = self.raw
        if needed.itemsize > raw.content.dtype.itemsize:
            wider = Column(needed, raw.content.shape)
            for chunk in raw.content.chunks(size=raw.chunk):
                wider.append(chunk)
            raw.content = wider

    def _add_rows(self, rows: Rows) -> None:
        raw = self.raw
        values = rows.values
        if not len(values):
            return
        if raw.features is None:
            if raw.positions:
                raise self._mixed("numbers", "text")
            raw.features = list(self.reading.feature_columns or rows.names or map(str, range(values.shape[1])))
            raw.content = Column(np.float32, (len(raw.features),))
        columns = self._columns(rows, raw.features)
        values = values[:, columns]
        values = values.astype(np.float32 if np.can_cast(values.dtype, np.float32) else np.float64, copy=False)
        if rows.units:
            units = np.array(rows.units)[columns].tolist()
            raw.units = channel_units.completed(raw.units, units)
            if (factors := channel_units.factors(raw.features, units, raw.units, rows.place)) is not None:
                values = (values * factors).astype(values.dtype)
        if (too_large := np.abs(values) > min(_LARGEST_VALUE, float(np.finfo(values.dtype).max))).any():
            row, column = np.argwhere(too_large)[0].tolist()
            raise LongRNNError(
                f"{rows.place}: {row} rows on, the feature {quote(raw.features[column])} is {values[row, column]}. "
                "Features must be finite, and below 1e100. For a gap, give NaN or leave the cell empty."
            )
        self._note_rate(rows)
        self._widen(values.dtype)
        if self.keeps_cells:
            self._keep_cells(rows, raw.features)
        raw.content.append(values)

    def _keep_cells(self, rows: Rows, features: Sequence[str]) -> None:
        """Keep a table's cells as they were written. Features that came as numbers are spelled only when needed."""
        raw = self.raw
        cells = rows.cells or {}
        raw.cell_names |= dict.fromkeys(cells or features)
        if cells and not any(isinstance(column, np.ndarray) for column in cells.values()):
            raw.cell_records.append(cells)
            return
        numbers = set(features)
        others = {name: texts_of(np.asarray(column)) for name, column in cells.items() if name not in numbers}
        raw.cell_records.append([raw.positions, raw.positions + len(rows.values), others])

    def _note_rate(self, rows: Rows) -> None:
        rate = self.reading.sample_rate or rows.clock.rate
        if rates_differ(rate, self.raw.rate):
            raise LongRNNError(
                f"{rows.place}: this has {rate:g} rows a second, and the data before it has {self.raw.rate:g}. "
                "Resample one or, if a file's times are wrong, state the true --sample-rate."
            )
        self.raw.rate = self.raw.rate or rate

    def _columns(self, rows: Rows, features: Sequence[str]) -> slice | list[int]:
        """Where the features are among the rows' columns: by name where there are names, and otherwise in order."""
        width = rows.values.shape[1]
        if (rows.names is None and width == len(features)) or list(rows.names or ()) == features:
            return slice(None)
        indices = {name.casefold(): index for index, name in enumerate(rows.names or ())}
        if all(name.casefold() in indices for name in features) and (
            self.reading.feature_columns or width == len(features)
        ):
            return [indices[name.casefold()] for name in features]
        raise LongRNNError(
            f"{rows.place}: the features are {quote(rows.names) if rows.names else f'{width} unnamed columns'}, and "
            f"{len(features)} are needed: {quote(features)}. In training, choose with --feature-columns."
        )

    def _add_spans(self, given: RawSpans) -> None:
        outer_label = (self.given_scheme and self.given_scheme.outer_label) or self._scheme.outer_label
        levels = [self._column_level(given.track)] if given.track else self.levels
        rows: list[list[tuple[int, int, int, int]]] = [[] for _ in levels]
        self.has_bare_offsets |= bool(given.spans) and not given.quoted and self._scheme.name == DEFAULT_SCHEME
        origin = self.origin
        ids = self.label_ids
        for (start, end, label), phase in zip(given.spans, given.phases or itertools.repeat(0), strict=False):
            if not (type(start) is type(end) is int and 0 <= start < end < 1 << 62 and type(label) is str and label):
                start, end, label = _checked(given.place, start, end, label)
            depth = len(levels) - 1 if label == outer_label else 0
            level = levels[depth]
            level.ordered &= start >= level.farthest[1]
            if end > level.farthest[1]:
                level.farthest = start, end
            id = ids[label] if label in ids else self._new_label(given.place, label)
            rows[depth].append((origin + start, origin + end, id, phase))
        for level, found in zip(levels, rows, strict=True):
            if found:
                level.spans.append(found)

    def _column_level(self, track: int) -> _Level:
        if track not in self.columns:
            self.columns[track] = _Level(self._level_of((0, -track)))
        return self.columns[track]

    def _level_of(self, key: tuple[int, int]) -> Column:
        """The level for a key of `in_levels`, which is added if it is new. A column of labels has a negative rank."""
        if key not in self.level_numbers:
            self.level_numbers[key] = len(self.raw.levels)
            self.raw.add_level(key[0])
        return self.raw.levels[self.level_numbers[key]]

    def _new_label(self, place: str, label: str) -> int:
        if len(self.label_ids) >= MAX_LABELS or len(label) > MAX_LABEL_LENGTH:
            raise LongRNNError(
                f"{place}: the label {quote(label)} is beyond the limits, which are {MAX_LABELS:,} labels of "
                f"{MAX_LABEL_LENGTH:,} characters. Is the label field holding a text, a name or a measurement? "
                "To predict a measurement, pass --target-columns or --task regress."
            )
        bare = label.strip() or label
        if bare not in self.label_ids:
            self.label_ids[bare] = len(self.raw.labels)
            self.raw.labels.append(bare)
        return self.label_ids.setdefault(label, self.label_ids[bare])

    def _end(self, end: End) -> None:
        raw = self.raw
        raw.place = raw.place or end.place
        is_labelled = self.reading.unannotated_as_negative if end.unannotated else end.labelled
        if self.labelled and not is_labelled:
            raw.content.truncate(self.origin)
            raw.words.truncate(self.earlier_words)
            raw.unlabelled_ranges.truncate(self.earlier_gaps)
            for level in self.levels:
                level.spans.truncate(level.first)
            if raw.side:
                raw.side.rows.truncate(len(raw.side.rows) - raw.side.open_rows)
            self._count_unlabelled(end)
            return
        if not raw.documents:
            raw.scheme = (self.given_scheme or self._scheme).name
            self.first_file = self.file
        if self.labelled and self._scheme.name != raw.scheme:
            self._reconcile_schemes()
        raw.agree_on_labels(end.labels_read_as, end.place)
        if self.file.format.name not in raw.formats:
            raw.formats.append(self.file.format.name)
        length = raw.positions - self.origin
        if length:
            in_words = len(raw.words) > self.earlier_words and not self._scheme.outer_label
            raw.in_words = in_words and (raw.in_words or not self.origin)
        for level in self.levels:
            if level.farthest[1] > length:
                unit = "rows." if raw.features else "characters. Were the offsets counted in bytes?"
                raise LongRNNError(
                    f"{end.place}: span {level.farthest[0]}-{level.farthest[1]} ends after the text, which has "
                    f"{length} {unit}"
                )
            if not level.ordered:
                self._put_in_order(level, end.place)
        if end.rest and (self.given_scheme or self._scheme).has_rest:
            self._fill(self.levels[0], end.rest, end)
        if not self.labelled:
            raw.ids.append(end.id)
        if raw.features:
            while self.named < raw.documents:  # empty documents came before it was known that these are numbers
                self._add_name("")
            self._add_name(str(end.id if end.name is None else end.name))
        self._end_side_rows(end, length)
        self._add_group(end, length)
        raw.offsets.append(raw.positions)

    def _add_side_rows(self, part: SideRows) -> None:
        raw = self.raw
        if raw.side is None and self.origin:
            raise LongRNNError(f"{part.place} has features, and the documents before it have none. Give all the same.")
        raw.side = raw.side or SideFeatures(part.values.shape[1], raw.documents)
        raw.side.add(part)
        raw.understood[f"The text has {counted(raw.side.width, 'feature')} beside it."] = None

    def _end_side_rows(self, end: End, length: int) -> None:
        """Refuse rows that fit neither the characters nor the words. Running text is split into words only later."""
        if (side := self.raw.side) is None:
            return
        if self.raw.features:
            raise LongRNNError(f"{end.place} is numbers, and has features too. Make them columns of its content.")
        rows = side.open_rows
        words = len(self.raw.words) - self.earlier_words
        if rows != length and not (rows == words if words else 0 < rows < length):
            has = f"{length:,} characters" + (f" in {words:,} words" if words else "")
            raise LongRNNError(f"{end.place} has {has}, and {rows:,} rows of features. {HOW_MANY_ROWS}")
        side.offsets.append(len(side.rows))

    def _add_group(self, end: End, length: int) -> None:
        raw = self.raw
        if end.group is not None:
            key = group_key(end.group)
            if key not in self.group_ids:
                self.group_ids[key] = len(raw.group_names)
                raw.group_names.append(end.group)
                raw.understood["The documents have groups, which no split parts."] = None
            raw.groups.append([*[NO_GROUP] * (raw.documents - len(raw.groups)), self.group_ids[key]])
        elif length and self.reading.group_column:
            raise LongRNNError(
                f"{end.place} has nothing under {quote(self.reading.group_column)}, which --group-column names. Give "
                "every document a group, in a column of its table or a key of its record."
            )

    def _count_unlabelled(self, end: End) -> None:
        self.raw.unlabelled += 1
        if end.unannotated:
            self.unannotated += 1
            self.first_unannotated = self.first_unannotated or end.place
        elif end.plain_text:
            self.plain_texts += 1
            if self.plain_texts <= MOST_NAMED:
                self.first_plain_texts.append(end.place)
        else:
            self.first_unlabelled = self.first_unlabelled or end.place

    def _reconcile_schemes(self) -> None:
        """Refuse a document whose labels are of another kind than the rest. Tags that are all O are of either kind."""
        raw = self.raw
        own = self._scheme
        if self.given_scheme:
            if self.given_scheme.plain_tags and own.outer_label:
                raise LongRNNError(
                    f"{self.file.name}: the model gives each word a tag. Name the column that has the right ones with "
                    "--label-column, such as upos."
                )
            return
        earlier = scheme_named(raw.scheme)
        if earlier.plain_tags and own.name == DEFAULT_SCHEME and raw.spans == self.earlier_spans:
            return
        if not (own.plain_tags and earlier.name == DEFAULT_SCHEME and not self.earlier_spans):
            raise self._mixed(own.noun, earlier.noun)
        raw.scheme = own.name
        self.first_file = self.file

    def _add_name(self, name: str) -> None:
        self.raw.names.append([name, 0])
        self.named += 1

    def _fill(self, level: _Level, rest: str, end: End) -> None:
        """Give the label `rest` to the rows that have none, and join the spans of one label that touch."""
        given = self._set_aside
        given.truncate(0)
        for spans in level.spans.chunks(level.first, size=batch_rows(SPAN_BYTES)):
            given.append(spans)
        level.spans.truncate(level.first)
        reached = self.origin
        stop = self.raw.positions
        if end.open_ended and len(given):
            reached = int(given.read(0, 1)["start"][0])
            stop = int(given.read(len(given) - 1)["end"][0])
        last = np.empty(0, SPAN)  # which the next batch may lengthen
        for spans in itertools.chain(given.chunks(size=batch_rows(SPAN_BYTES)), [np.empty(0, SPAN)]):
            edge = int(spans["end"][-1]) if len(spans) else stop
            gaps = uncovered(spans, reached, edge)
            if len(gaps):
                gaps["label"] = self.label_ids[rest] if rest in self.label_ids else self._new_label(end.place, rest)
            runs = joined(np.concatenate([last, spans, gaps]))
            level.spans.append(runs[:-1])
            last = runs[-1:]
            reached = edge
        level.spans.append(last)

    @functools.cached_property
    def _set_aside(self) -> Column:
        """Room for a document's spans while they are rewritten."""
        return Column(SPAN)

    def _put_in_order(self, level: _Level, place: str) -> None:
        if (count := len(level.spans) - level.first) > MAX_UNSORTED_SPANS:
            raise LongRNNError(
                f"{place}: its {count:,} spans overlap or are out of order, and the limit for such a document is "
                f"{MAX_UNSORTED_SPANS:,}. Sorted spans that do not overlap have no limit."
            )
        scheme = self.given_scheme or self._scheme
        rule = self._scheme.overlap_rule(self.reading)
        if rule == "error":
            rule = scheme.overlap_rule(self.reading)
        if rule == "keep" and scheme.outer_label:
            raise LongRNNError(f"{place}: spans overlap, and {scheme.noun} cannot. Drop --overlaps keep.")
        given = level.spans.read(level.first)
        level.spans.truncate(level.first)
        if scheme.by_row:
            given = joined(given)
        if rule == "keep":
            self._keep(given, place)
            return
        kept, fates = resolve_overlaps(given, rule, place, self.origin, self.raw.labels, scheme.preparation.clipped)
        level.spans.append(kept)
        self.resolved.update(fates)

    def _keep(self, given: np.ndarray, place: str) -> None:
        levels = in_levels(given)
        self.resolved["merged"] += len(given) - sum(map(len, levels.values()))
        for (depth, rank), spans in levels.items():
            if (depth, rank) not in self.level_numbers and len(self.level_numbers) >= MAX_OVERLAP:
                start, end, *_ = spans[0].tolist()
                raise LongRNNError(
                    f"{place}: span {start - self.origin}-{end - self.origin} needs more than the {MAX_OVERLAP} "
                    "levels that --overlaps keep allows. Keep fewer labels, or use --overlaps longest."
                )
            self._level_of((depth, rank)).append(spans)

    def _mixed(self, this: str, earlier: str) -> LongRNNError:
        return LongRNNError(
            f"{self.file.name} has {this}, but {self.first_file.name} has {earlier}. One model takes one kind: "
            "move one of them away."
        )


def _checked(place: str, start: Any, end: Any, label: Any) -> tuple[int, int, str]:
    """A span that is unusual but sound, such as one with NumPy offsets or 3.0 for 3; otherwise the error."""
    span = f"{place}: span {quote(start)}-{quote(end)}"
    for offset in (start, end):
        if isinstance(offset, bool) or not isinstance(offset, numbers.Real) or offset % 1 != 0:
            raise LongRNNError(f"{span} has an offset that is not a whole number. Write offsets like 12.")
    if start < 0 or end >= 1 << 62:
        raise LongRNNError(f"{span} lies outside the text. Offsets count from 0.")
    if end <= start:
        raise LongRNNError(f"{span} holds no position. The end is exclusive, and must be above the start.")
    if not isinstance(label, str) or not label:
        raise LongRNNError(f"{span} has the label {quote(label)}. A label must be a string that is not empty.")
    return int(start), int(end), str(label)
