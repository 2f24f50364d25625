"""The records of an annotation tool's export, as the parts of documents."""

import logging
from collections import Counter
from collections.abc import Generator, Iterator
from typing import Any

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.files.long_text import LongText, Text, blocks_of
from longrnn.files.offsets.counting import Counting, Ruler
from longrnn.files.offsets.placing import Mention, Placer, in_batches
from longrnn.files.parts import End, Part, RawGaps, RawSpans
from longrnn.files.span_json import exports
from longrnn.files.span_json.json_writing import DETAILS
from longrnn.files.span_json.long_records import rows_of

_REPEATED = "further annotations of a task, which are left out in favour of its first: {:,}."

log = logging.getLogger(__name__)


class Records:
    """Turns one file's records into parts, and keeps what there is to say of them until the file ends."""

    def __init__(self, name: str, reading: Reading, *, labelled: bool) -> None:
        self._name = name
        self._labelled = labelled
        self._placer = Placer(reading)
        self._notes = Counter[str]()
        self._last_task: tuple[Any, Any] | None = None

    def parts(self, value: Any, place: str, default_id: str) -> Iterator[Part]:
        """Give the document that a parsed record holds."""
        record = exports.interpret(value, place, with_spans=self._labelled)
        if self._repeats(value, record):
            self._notes[_REPEATED] += 1
            return
        if isinstance(record.content, LongText):
            yield from blocks_of(record.content)
        else:
            yield record.content if isinstance(record.content, str) else rows_of(place, record.content)
        count = 0
        if record.spans is not None:
            count = yield from self._spans(record, place)
        id = default_id if record.id is None else record.id
        yield End(place, id, record.spans is not None, unannotated=record.maybe_unread and not count)
        if record.note:
            self._notes[record.note] += 1
        if record.passed_over:
            self._notes[exports.PASSED_OVER] += record.passed_over

    def finish(self) -> None:
        """Judge the file's offsets, and log its notes."""
        self._placer.finish()
        for note, count in self._notes.items():
            log.warning(f"{self._name}: {note.format(count)}")

    def _repeats(self, value: Any, record: exports.Record) -> bool:
        """Whether this is another annotation of the task before, in an export that has a record for each."""
        earlier = self._last_task
        is_flat = isinstance(value, dict) and all(key in value for key in exports.FLAT_TASK_KEYS)
        self._last_task = (record.id, record.content[:1000]) if is_flat and record.id is not None else None
        return earlier is not None and earlier == self._last_task

    def _spans(self, record: exports.Record, place: str) -> Generator[Part, None, int]:
        """Give a record's spans, and then their count."""
        count = 0
        ruler = Ruler(record.content) if isinstance(record.content, Text) else None
        labelled = []
        for batch in in_batches(_mention(place, span, record.suspect) for span in record.spans or ()):
            ranges = self._placer.ranges(place, ruler, batch) if ruler else [mention[:2] for mention in batch]
            spans = []
            phases = []
            details = []
            for (start, end), mention in zip(ranges, batch, strict=True):
                span = mention.details
                for label in mention.labels:
                    spans.append((start, end, str(label) if type(label) is int else label))
                    phases.append(span["phase"] if span.get("phase") in (1, 2) else 0)
                    details.append(span)
            yield RawSpans(place, spans, phases, quoted=all(mention.quoted for mention in batch), details=details)
            count += len(spans)
            if record.partial:
                labelled += [(int(start), int(end)) for start, end, _ in spans]
        if record.partial:
            yield RawGaps(_outside(labelled, len(record.content)))
        return count


def _mention(place: str, span: Any, suspect: Counting | None) -> Mention:
    if isinstance(span, list) and len(span) >= 3:
        span = {"start": span[0], "end": span[1], "label": span[2]}
    try:
        start = span["start"] if "start" in span else span["start_offset"]
        end = span["end"] if "end" in span else span["end_offset"]
        labels = [span["label"]] if "label" in span else list(span["labels"])
    except (KeyError, TypeError):
        raise LongRNNError(f'{place}: the span {quote(span)} needs the keys "start", "end" and "label".') from None
    quoted = span.get("text")
    if isinstance(quoted, LongText):
        quoted = None
    details = {key: span[key] for key in DETAILS if key in span}  # its other keys may be of any size
    # Label Studio's spans have "labels", and count as the browser does or in code points, by its version.
    return Mention(start, end, labels, None if quoted is None else str(quoted), "labels" in span, suspect, details)


def _outside(ranges: list[tuple[int, int]], length: int) -> list[tuple[int, int]]:
    """The stretches of a text that none of the ranges covers."""
    gaps = []
    reached = 0
    for start, end in [*sorted(ranges), (length, length)]:
        if reached < start:
            gaps.append((reached, start))
        reached = max(reached, end)
    return gaps
