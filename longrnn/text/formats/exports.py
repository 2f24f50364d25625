"""The records of Prodigy, doccano, Label Studio and spaCy, each rewritten as one of longrnn's own."""

import itertools
import logging
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from longrnn.errors import LongRNNError, quote
from longrnn.files.input_file import File
from longrnn.files.layouts import Entry
from longrnn.files.long_text import Text
from longrnn.files.offsets.placing import Placer
from longrnn.files.parts import End, Part, RawGaps, RawSpans
from longrnn.files.span_json.long_records import List, Parsed
from longrnn.files.span_json.records import SpanRecords

_DOCCANO_KEYS = ("label", "labels", "annotations")
SPAN_KEYS = ("spans", "entities", "ents", *_DOCCANO_KEYS)
CONTENT_KEYS = ("text", "data", "features")
FLAT_TASK_KEYS = frozenset(["annotation_id", "annotator"])
"""The keys by which Label Studio's JSON-MIN and CSV are known. They have a record for each annotation."""

_BINARY_VIEWS = ("ner", "spans", "pos")
_SPAN_VIEWS = (None, "ner_manual", "spans_manual", "pos_manual", "relations", "blocks", "review", *_BINARY_VIEWS)
"""Prodigy's interfaces in which to accept a text without spans is to say that it has none."""

log = logging.getLogger(__name__)


class _Labels(NamedTuple):
    """What a record says of its text."""

    spans: Iterable[Parsed] | None = None
    """None if nobody has looked."""
    from_browser: bool = False
    partial: bool = False
    """Whether nothing is known of the text outside the spans."""


class Exports(SpanRecords):
    """Texts with spans, from any of the tools. Each record shows by its keys which tool's it is."""

    _other_regions = 0

    def suits(self, record: Parsed) -> bool:
        """Take a record that has a text, or that is one of spaCy's training pairs or a list of them."""
        if not isinstance(record, dict):
            return _is_pair(record)
        return isinstance(record.get("text", record.get("data")), Text | dict) or _is_list_of_pairs(record)

    def read(self, file: File, entries: Iterable[Entry], features: Parsed = None) -> Iterator[Part]:
        """Read each text as a document."""
        placer = Placer(self.reading)
        for _, of_one_task in itertools.groupby(_records(entries), _task_of):
            record, place, default_id = next(of_one_task)
            labels = _Labels()
            if isinstance(record, dict):
                own = _with_text(record, place)
                labels = self._labels(record, place) if self.labelled else labels
                record = own | {"spans": None if labels.spans is None else self._own_spans(labels.spans)}
            parts = self.document(Entry(record, place, default_id), placer, from_browser=labels.from_browser)
            yield from _with_gaps(parts) if labels.partial else parts
        placer.finish()
        if self._other_regions:
            log.warning(
                f"{file.name}: regions of Label Studio's that have no offsets in a plain text, such as "
                f"HyperTextLabels, and are left out: {self._other_regions:,}. Only Labels on a Text are spans."
            )

    def _labels(self, record: dict[str, Parsed], place: str) -> _Labels:
        if _is_task(record):
            return _Labels(_regions(record, place), from_browser=True)
        if record.get("answer") in ("reject", "ignore"):  # Prodigy keeps the spans that were turned down
            return _Labels()
        lists = _span_lists(record, place)
        if record.keys() >= FLAT_TASK_KEYS:  # whose key for spans is the project's, and is absent without any
            lists |= {key: items for key, items in record.items() if isinstance(items, List) and _has_regions(items)}
            was_opened = record["annotation_id"] not in (None, "") or any(lists.values())
            return _Labels(itertools.chain(*lists.values()) if was_opened else None, from_browser=True)
        spans = itertools.chain(*lists.values()) if lists else None
        if record.get("answer") != "accept":
            return _Labels(spans, from_browser=_is_doccanos(record, lists))
        view = record.get("_view_id")
        if record.get("_is_binary", view in _BINARY_VIEWS):
            return _Labels(spans, partial=True) if any(lists.values()) else _Labels()
        is_classified = view is None and ("label" in record or "accept" in record)
        return _Labels(spans or (() if view in _SPAN_VIEWS and not is_classified else None))

    def _own_spans(self, spans: Iterable[Parsed]) -> Iterator[Parsed]:
        """Give spans the usual keys. One of Label Studio's may have several labels."""
        for span in spans:
            if not isinstance(span, dict):
                yield span
            elif "start_offset" in span:
                yield {"start": span["start_offset"], "end": span.get("end_offset")} | span
            elif "label" in span or not _has_regions([span]):
                yield span
            elif isinstance(span.get("labels"), list):
                yield from (span | {"label": label} for label in span["labels"])
            else:
                self._other_regions += 1


def has_spans(record: dict[str, Parsed]) -> bool:
    """Say whether a record has a list of spans, if only an empty one."""
    return any(_holds_spans(record.get(key)) for key in SPAN_KEYS)


def _span_lists(record: dict[str, Parsed], place: str) -> dict[str, Parsed]:
    """A record's lists of spans by their keys. Where "spans" is a list, it alone counts."""
    spans = record.get("spans")
    if isinstance(spans, List):
        return {"spans": spans}
    lists = {key: items for key, items in record.items() if key.lower() in SPAN_KEYS and _holds_spans(items)}
    if isinstance(spans, dict) and all(isinstance(group, List) for group in spans.values()):  # spaCy's span groups
        lists["spans"] = itertools.chain(*spans.values())
    elif spans is not None:
        raise LongRNNError(f'{place}: "spans" is {quote(spans)}. It must be a list.')
    return lists


def _holds_spans(items: Parsed) -> bool:
    """The same keys also hold the labels of whole texts, which are strings."""
    return isinstance(items, List) and (not items or any(isinstance(item, dict | list) for item in items))


def _has_regions(items: Iterable[Parsed]) -> bool:
    """Whether these are labelled stretches of Label Studio's: of a text, or of a page or a dialogue."""
    first = next(iter(items), None)
    return isinstance(first, dict) and "start" in first and any(key.endswith("labels") for key in first)


def _is_doccanos(record: dict[str, Parsed], lists: dict[str, Parsed]) -> bool:
    """spaCy has the key "entities" too, but with neither relations nor doccano's names for offsets."""
    first = next(iter(lists.get("entities", ())), None)
    if "entities" in lists and ("relations" in record or (isinstance(first, dict) and "start_offset" in first)):
        return True
    return any(key.lower() in _DOCCANO_KEYS for key in lists)


def _is_pair(value: Parsed) -> bool:
    items = list(value) if isinstance(value, List) and len(value) == 2 else [None, None]
    return isinstance(items[0], Text) and isinstance(items[1], dict)


def _is_list_of_pairs(value: Parsed) -> bool:
    """Whether a value is no record, but has spaCy's training pairs as its "annotations". A skipped one is null."""
    items = value.get("annotations") if isinstance(value, dict) and not value.keys() & CONTENT_KEYS else None
    return isinstance(items, List) and _is_pair(next(filter(None, items), None))


def _records(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Make a record of each of spaCy's training pairs."""
    for value, place, id in entries:
        if _is_list_of_pairs(value):
            pairs = enumerate(value["annotations"], 1)
            yield from _records(Entry(pair, f"{place}, pair {n}", f"{id}.{n}") for n, pair in pairs if pair is not None)
        elif _is_pair(value):
            text, annotations = value
            yield Entry(annotations | {"text": text}, place, id)
        else:
            yield Entry(value, place, id)


def _task_of(entry: Entry) -> object:
    """What is equal for neighbouring records only if they are annotations of one task. The first of those counts."""
    record = entry.value
    if isinstance(record, dict) and record.keys() >= FLAT_TASK_KEYS and record.get("id") is not None:
        return record["id"], quote(record.get("text"))
    return object()


def _is_task(record: dict[str, Parsed]) -> bool:
    return "text" not in record and isinstance(record.get("data"), dict)


def _with_text(record: dict[str, Parsed], place: str) -> dict[str, Parsed]:
    """Label Studio has a task's text within its "data", and doccano once called the text itself so."""
    if not _is_task(record):
        return {"text": record["data"]} | record if "data" in record else record
    texts = {key: value for key, value in record["data"].items() if isinstance(value, Text)}
    if "text" not in texts and len(texts) != 1:
        raise LongRNNError(f'{place}: "data" has the keys {quote(list(record["data"]))}. Name the text\'s "text".')
    return record | {"text": texts.get("text", next(iter(texts.values())))}


def _regions(task: dict[str, Parsed], place: str) -> Iterator[Parsed] | None:
    """The regions of a task of Label Studio's: of the annotation that is marked as ground truth, or else the first."""
    # An export has the key even where nobody has looked. A file without it was made for import, labels and all.
    key = next((key for key in ("annotations", "completions") if key in task), "predictions")
    try:
        made = (item for item in task.get(key) or () if not item.get("was_cancelled"))
        if (chosen := max(made, key=lambda item: bool(item.get("ground_truth")), default=None)) is None:
            return None
        results = chosen["result"]
        is_sound = isinstance(results, List) and all(isinstance(result, dict) for result in results)
    except (AttributeError, KeyError, TypeError):
        is_sound = False
    if not is_sound:
        raise LongRNNError(f'{place}: {quote(key)} is not a list of objects with a "result". Export it again.')
    return (each.get("value") for each in results if each.get("type") == "labels" or _has_regions([each.get("value")]))


def _with_gaps(parts: Iterable[Part]) -> Iterator[Part]:
    """Leave all of a text unlabelled that none of its spans covers."""
    ranges: list[tuple[int, int]] = []
    length = 0
    for part in parts:
        if isinstance(part, End):
            ranges = [*sorted(ranges), (length, length)]
            reached = itertools.accumulate((end for _, end in ranges), max, initial=0)
            yield RawGaps([(end, start) for end, (start, _) in zip(reached, ranges, strict=False) if end < start])
        elif isinstance(part, RawSpans):
            ranges += [span[:2] for span in part.spans]
        elif isinstance(part, str):
            length += len(part)
        yield part
