"""The JSON layouts of span annotation: longrnn's own, and those of Prodigy, doccano, Label Studio and spaCy."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from longrnn.errors import LongRNNError, quote
from longrnn.files.long_text import Text
from longrnn.files.offsets.counting import Counting
from longrnn.files.span_json.long_records import List

SPAN_KEYS = ("spans", "entities", "ents", "label", "labels", "annotations")
CONTENT_KEYS = ("text", "data", "features")
FLAT_TASK_KEYS = ("annotation_id", "annotator")
"""The keys by which Label Studio's JSON-MIN and CSV are known. They have a record for each annotation."""

PREDICTED = "tasks that have only predictions, which are taken as their labels: {:,}."
BINARY = "binary decisions of Prodigy's, which label only their span, and leave the rest of the text unlabelled: {:,}."
PASSED_OVER = (
    "regions of Label Studio's that have no offsets in a plain text, such as HyperTextLabels, and are left out: {:,}. "
    "Only Labels on a Text are spans."
)

_OTHER_KEYS = (*CONTENT_KEYS, "id", "completions", "predictions", "answer", "_is_binary", "_view_id")
_DOCCANO_KEYS = ("label", "labels", "annotations")
_BINARY_VIEWS = ("ner", "spans", "pos")
_SPAN_VIEWS = (None, "ner_manual", "spans_manual", "pos_manual", "relations", "blocks", "review")
"""Prodigy's interfaces in which to accept a text without spans is to say that it has none."""
_IN_A_BROWSER = Counting("utf-16")


class Record(NamedTuple):
    """One JSON record's content, spans and id, whichever tool wrote it."""

    content: Any
    spans: Iterable[Any] | None
    """None if nobody has looked. They can be read once."""
    id: Any
    note: str | None = None
    """What the user is to be told of such records, with a place for their number."""
    partial: bool = False
    """Whether nothing is known of the text outside the spans."""
    suspect: Counting | None = None
    """How its tool is known to count offsets, if not in code points."""
    passed_over: int = 0
    """How many of its regions are no spans."""
    maybe_unread: bool = False
    """Whether its tool also gives no spans for a text that nobody has read."""


def is_used(key: str) -> bool:
    """Say whether any layout gives a meaning to a record's key."""
    return key.lower() in SPAN_KEYS or key in _OTHER_KEYS or key in FLAT_TASK_KEYS


def has_spans(record: dict[str, Any]) -> bool:
    """Say whether a record has a list of spans, if only an empty one."""
    return any(_holds_spans(record.get(key)) for key in SPAN_KEYS)


def is_list_of_pairs(value: object) -> bool:
    """Say whether a value is no record, but has spaCy's training pairs as its "annotations". A skipped one is null."""
    if not isinstance(value, dict) or any(key in value for key in CONTENT_KEYS):
        return False
    items = value.get("annotations")
    return isinstance(items, List) and _is_pair(next(filter(None, items), None))


def _is_pair(value: object) -> bool:
    return isinstance(value, list) and len(value) == 2 and isinstance(value[0], Text) and isinstance(value[1], dict)


def is_region(item: object) -> bool:
    """Say whether an item is a span of Label Studio's, which may be under a key of any name."""
    return isinstance(item, dict) and item.keys() >= {"start", "end", "labels"}


def is_any_region(item: object) -> bool:
    """Say whether an item is a labelled stretch of Label Studio's, also of a page or of a dialogue."""
    return isinstance(item, dict) and "start" in item and any(key.endswith("labels") for key in item)


def interpret(value: Any, place: str, *, with_spans: bool) -> Record:
    """Find the content, the spans and the id in a parsed record."""
    if _is_pair(value):
        value = value[1] | {"text": value[0]}  # spaCy's training pairs
    if not isinstance(value, dict):
        raise LongRNNError(f'{place}: {quote(value)} is not a JSON object. Write one {{"text": ...}} a line.')
    if "text" not in value and isinstance(value.get("data"), dict):
        return _task(value, place, with_spans)
    content = value.get("text", value.get("data", value.get("features")))  # doccano once called the text "data"
    if not (isinstance(content, Text) or (isinstance(content, list) and "features" in value and "text" not in value)):
        found = f'"text" is {quote(content)}' if "text" in value else f"the keys are {quote(list(value))}"
        raise LongRNNError(f'{place}: {found}. Each record needs a "text" that is a string.')
    record = Record(content, None, value.get("id"))
    # Prodigy keeps the spans of annotations that were turned down.
    if not with_spans or value.get("answer") in ("reject", "ignore"):
        return record
    lists = _span_lists(value, place)
    if all(key in value for key in FLAT_TASK_KEYS):
        return _flat_task(record, value, lists)
    if value.get("answer") == "accept":
        return _accepted(record, value, lists)
    if any(key in lists for key in _DOCCANO_KEYS) or _has_doccanos_entities(value, lists):
        record = record._replace(suspect=_IN_A_BROWSER, maybe_unread=True)
    return record._replace(spans=_joined(lists))


def _holds_spans(items: object) -> bool:
    """The same keys also hold the labels of whole texts, which are strings."""
    return isinstance(items, List) and (not items or any(isinstance(item, dict | list) for item in items))


def _joined(lists: dict[str, Any]) -> Iterable[Any] | None:
    return itertools.chain.from_iterable(lists.values()) if lists else None


def _span_lists(record: dict[str, Any], place: str) -> dict[str, Any]:
    """The lists of spans that count, by their keys."""
    spans = record.get("spans")
    if isinstance(spans, List):
        return {"spans": spans}
    lists = {}
    if isinstance(spans, dict) and all(isinstance(group, List) for group in spans.values()):  # spaCy's span groups
        lists["spans"] = itertools.chain.from_iterable(spans.values())
    elif spans is not None:
        raise LongRNNError(f'{place}: "spans" is {quote(spans)}. It must be a list.')
    lists |= {key: record[key] for key in SPAN_KEYS if _holds_spans(record.get(key))}
    for key, items in () if lists else record.items():
        if key.lower() in SPAN_KEYS and items and _holds_spans(items) and not is_region(next(iter(items))):
            raise LongRNNError(f"{place}: the key is {quote(key)}. Write it in lower case.")
    return lists


def _has_doccanos_entities(record: dict[str, Any], lists: dict[str, Any]) -> bool:
    """spaCy has the key "entities" too, but with neither relations nor doccano's names for offsets."""
    first = next(iter(lists.get("entities", ())), None)
    return "entities" in lists and ("relations" in record or (isinstance(first, dict) and "start_offset" in first))


def _accepted(record: Record, value: dict[str, Any], lists: dict[str, Any]) -> Record:
    """A record that was accepted in Prodigy, which leaves out "spans" where there are none."""
    view = value.get("_view_id")
    if value.get("_is_binary", view in _BINARY_VIEWS):
        return record._replace(spans=_joined(lists), note=BINARY, partial=True) if any(lists.values()) else record
    is_classified = view is None and ("label" in value or "accept" in value)
    if not lists and view in (*_SPAN_VIEWS, *_BINARY_VIEWS) and not is_classified:
        return record._replace(spans=())
    return record._replace(spans=_joined(lists))


def _flat_task(record: Record, value: dict[str, Any], lists: dict[str, Any]) -> Record:
    """An annotation in Label Studio's JSON-MIN, whose key for spans is the project's, and is absent without any."""
    firsts = {key: next(iter(items), None) for key, items in value.items() if isinstance(items, List)}
    lists = lists | {key: value[key] for key, first in firsts.items() if is_region(first)}
    others = [key for key, first in firsts.items() if is_any_region(first) and not is_region(first)]
    lists = {key: items for key, items in lists.items() if key not in others}
    record = record._replace(passed_over=sum(len(value[key]) for key in others))
    if value["annotation_id"] in (None, "") and not any(lists.values()):
        return record
    return record._replace(spans=_joined(lists) or (), maybe_unread=True)


def _task(task: dict[str, Any], place: str, with_spans: bool) -> Record:
    """A task of Label Studio's. Of several annotations, the one marked as ground truth counts, or else the first."""
    texts = {key: value for key, value in task["data"].items() if isinstance(value, Text)}
    if "text" not in texts and len(texts) != 1:
        raise LongRNNError(f'{place}: "data" has the keys {quote(list(task["data"]))}. Name the text\'s "text".')
    text = texts.get("text", next(iter(texts.values())))
    # An export has the key even where nobody has looked. A file without it was made for import, labels and all.
    key = next((key for key in ("annotations", "completions") if key in task), "predictions")
    problem = f'{place}: {quote(key)} is not a list of objects with a "result". Export it again.'

    def spans(annotation: Any) -> Iterator[Any]:
        try:
            for result in annotation["result"]:
                if result.get("type", "labels") == "labels" or is_region(result.get("value")):
                    yield result["value"]
        except (AttributeError, KeyError, TypeError):
            raise LongRNNError(problem) from None

    try:
        made = (item for item in task.get(key) or () if with_spans and not item.get("was_cancelled"))
        chosen = max(made, key=lambda item: bool(item.get("ground_truth")), default=None)
    except (AttributeError, TypeError):
        raise LongRNNError(problem) from None
    if chosen is None:
        return Record(text, None, task.get("id"))
    results = chosen["result"] if isinstance(chosen.get("result"), List) else ()
    values = (result.get("value") for result in results if isinstance(result, dict))
    passed_over = sum(is_any_region(value) and not is_region(value) for value in values)
    note = PREDICTED if key == "predictions" else None
    return Record(text, spans(chosen), task.get("id"), note, passed_over=passed_over, maybe_unread=True)
