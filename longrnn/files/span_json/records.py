"""A record of span JSON as the parts of a document. A wing rewrites the records of other tools as such ones."""

import itertools
import operator
from collections.abc import Iterable, Iterator

import numpy as np

from longrnn.errors import LongRNNError, quote
from longrnn.files.input_file import File
from longrnn.files.layouts import Entry, RecordLayout
from longrnn.files.long_text import Text, blocks_of
from longrnn.files.offsets.placing import Mention, Placer
from longrnn.files.parts import End, Part, RawSpans, Rows
from longrnn.files.span_json.json_writing import DETAILS
from longrnn.files.span_json.long_records import List, LongList, Parsed

_SPAN_KEYS = operator.itemgetter("start", "end", "label")


class SpanRecords(RecordLayout):
    """longrnn's own layout: a `text` or rows of `features`, with `spans` and an `id`."""

    def suits(self, record: Parsed) -> bool:
        """Take any file that no wing does."""
        return True

    def read(self, file: File, entries: Iterable[Entry], features: Parsed = None) -> Iterator[Part]:
        """Read each record as a document."""
        placer = Placer(self.reading)
        # Unlike a loop's variable, `map` lets go of a large record before the next is parsed.
        yield from itertools.chain.from_iterable(map(self.document, entries, itertools.repeat(placer)))
        placer.finish()

    def document(self, entry: Entry, placer: Placer, *, from_browser: bool = False) -> Iterator[Part]:
        """Give one record's parts.

        A tool that runs in a browser may count offsets as that does, and exports the texts that nobody has opened too.
        """
        record, place, default_id = entry
        if not isinstance(record, dict):
            raise LongRNNError(f'{place}: {quote(record)} is not a JSON object. Write one {{"text": ...}} a line.')
        text = record.get("text")
        if isinstance(text, Text):
            yield from blocks_of(text)
        elif "text" not in record and isinstance(rows := record.get("features"), List):
            yield from (_rows(place, batch) for batch in (rows.batches() if isinstance(rows, LongList) else [rows]))
        else:
            found = f'"text" is {quote(text)}' if "text" in record else f"the keys are {quote(list(record))}"
            raise LongRNNError(f'{place}: {found}. Each record needs a "text" that is a string.')
        spans = record.get("spans") if self.labelled else None
        if not isinstance(spans, List | Iterator | None):
            raise LongRNNError(f'{place}: "spans" is {quote(spans)}. It must be a list.')
        is_empty = True
        for batch in placer.placed(place, text, (_mention(place, span) for span in spans or ()), any_unit=from_browser):
            details: list[Parsed] = [mention.details for mention in batch]
            phases = [each["phase"] if each.get("phase") in (1, 2) else 0 for each in details]
            quoted = all(mention.quoted for mention in batch)
            yield RawSpans(place, [mention[:3] for mention in batch], phases, quoted=quoted, details=details)
            is_empty = False
        id = default_id if record.get("id") is None else record["id"]
        yield End(place, id, spans is not None, unannotated=from_browser and is_empty and spans is not None)


def _mention(place: str, span: Parsed) -> Mention:
    if isinstance(span, list) and len(span) >= 3:
        span = {"start": span[0], "end": span[1], "label": span[2]}
    try:
        start, end, label = _SPAN_KEYS(span)
    except (KeyError, TypeError):
        raise LongRNNError(f'{place}: the span {quote(span)} needs the keys "start", "end" and "label".') from None
    return Mention(
        _whole(start),
        _whole(end),
        str(label) if type(label) is int else label,
        str(span["text"]) if isinstance(span.get("text"), str | int) else None,
        {key: span[key] for key in DETAILS if key in span},  # its other keys may be of any size
    )


def _whole(offset: Parsed) -> Parsed:
    return int(offset) if type(offset) is float and offset.is_integer() else offset


def _rows(place: str, rows: list[Parsed]) -> Rows:
    try:
        values = np.array(rows)
        if values.dtype.kind == "O" and not any(isinstance(value, str) for value in values.flat):
            values = values.astype(np.float64)  # null is a gap
    except (ValueError, TypeError, OverflowError):
        values = np.array(None)
    if values.dtype.kind not in "biuf" or (values.ndim != 2 and len(values)):
        raise LongRNNError(f'{place}: "features" is {quote(rows)}. It must be rows of equally many numbers.')
    return Rows(place, values)
