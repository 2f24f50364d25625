"""The JSON layouts of span annotation: longrnn's own, and those of Prodigy, doccano, Label Studio and spaCy."""

from typing import Any, NamedTuple

from longrnn.errors import LongRNNError, quote
from longrnn.formats.genome.span_genes import LABELS, SpanGenes
from longrnn.formats.parts import RawSpans

SPAN_KEYS = ("spans", "entities", "ents", "label", "labels", "annotations")


class Record(NamedTuple):
    """One JSON record's content, spans and id, whichever tool wrote it."""

    content: Any
    spans: list[Any] | None
    """None if nobody has looked."""
    id: Any
    predicted: bool = False
    """Whether the spans are another model's."""


def interpret(value: Any, place: str, *, with_spans: bool) -> Record:
    """Find the content, the spans and the id in a parsed record."""
    if isinstance(value, list) and len(value) == 2 and isinstance(value[0], str) and isinstance(value[1], dict):
        value = value[1] | {"text": value[0]}  # spaCy's training pairs
    if not isinstance(value, dict):
        raise LongRNNError(f'{place}: {quote(value)} is not a JSON object. Write one {{"text": ...}} a line.')
    if "text" not in value and isinstance(value.get("data"), dict):
        return _task(value, place, with_spans)
    content = value.get("text", value.get("data", value.get("features")))  # doccano once called the text "data"
    if not (isinstance(content, str) or (isinstance(content, list) and "features" in value and "text" not in value)):
        found = f'"text" is {quote(content)}' if "text" in value else f"the keys are {quote(list(value))}"
        raise LongRNNError(f'{place}: {found}. Each record needs a "text" that is a string.')
    # Prodigy keeps the spans of annotations that were turned down.
    wanted = with_spans and value.get("answer") not in ("reject", "ignore")
    return Record(content, _spans(value, place) if wanted else None, value.get("id"))


def is_span(item: object) -> bool:
    """Say whether an item is a span. The same keys also hold the labels of whole texts, which are strings."""
    return isinstance(item, dict | list)


def _spans(record: dict[str, Any], place: str) -> list[Any] | None:
    spans = record.get("spans")
    if isinstance(spans, dict) and all(isinstance(group, list) for group in spans.values()):  # spaCy's span groups
        record = record | {"spans": [span for group in spans.values() for span in group]}
    elif not isinstance(spans, list | None):
        raise LongRNNError(f'{place}: "spans" is {quote(spans)}. It must be a list.')
    lists = {key: record[key] for key in SPAN_KEYS if isinstance(record.get(key), list)}
    lists = {key: items for key, items in lists.items() if key == "spans" or any(map(is_span, items)) or not items}
    if "spans" in lists and isinstance(spans, list):
        return spans
    if lists:
        return [span for items in lists.values() for span in items]
    for key, items in record.items():
        if key.lower() in SPAN_KEYS and isinstance(items, list) and any(map(is_span, items)):
            raise LongRNNError(f"{place}: the key is {quote(key)}. Write it in lower case.")
    return None


def _task(task: dict[str, Any], place: str, with_spans: bool) -> Record:
    """A task of Label Studio's. Of several annotations, the one marked as ground truth counts, or else the first."""
    texts = {key: value for key, value in task["data"].items() if isinstance(value, str)}
    if "text" not in texts and len(texts) != 1:
        raise LongRNNError(f'{place}: "data" has the keys {quote(list(task["data"]))}. Name the text\'s "text".')
    text = texts.get("text", next(iter(texts.values())))
    # An export has the key even where nobody has looked. A file without it was made for import, labels and all.
    key = next((key for key in ("annotations", "completions") if key in task), "predictions")
    try:
        made = [item for item in task.get(key) or () if with_spans and not item.get("was_cancelled")]
        if not made:
            return Record(text, None, task.get("id"))
        results = max(made, key=lambda item: bool(item.get("ground_truth")))["result"]
        spans = [result["value"] for result in results if result.get("type", "labels") == "labels"]
    except (AttributeError, KeyError, TypeError):
        raise LongRNNError(
            f'{place}: {quote(key)} is not a list of objects with a "result". Export it again.'
        ) from None
    return Record(text, spans, task.get("id"), key == "predictions")


def raw_spans(place: str, spans: list[Any], text: str | None, genes: SpanGenes) -> RawSpans:
    """Take the offsets, labels and phases out of JSON spans, and check any text that they quote against `text`.

    Coding exons are also added to `genes`.
    """
    found = []
    phases = []
    for span in spans:
        if isinstance(span, list) and len(span) >= 3:
            span = dict(zip(("start", "end", "label"), span, strict=False))
        try:
            start, end = (span[key] if key in span else span[f"{key}_offset"] for key in ("start", "end"))
            labels = [span["label"]] if "label" in span else list(span["labels"])
        except (KeyError, TypeError):
            raise LongRNNError(f'{place}: the span {quote(span)} needs the keys "start", "end" and "label".') from None
        # Where a span quotes its text, offsets counted in other units cannot pass unnoticed.
        if span.get("text") is not None and text and type(start) is type(end) is int:
            start, end = _verified(place, text, start, end, span)
        found += [(start, end, str(label) if type(label) is int else label) for label in labels]
        phases += [span["phase"] if span.get("phase") in (1, 2) else 0] * len(labels)
        if labels and labels[0] in LABELS:
            genes.add(start, end, labels[0], span.get("gene"), span.get("phase"), span.get("partial"))
    return RawSpans(place, found, phases)


def _verified(place: str, text: str, start: int, end: int, span: dict[str, Any]) -> tuple[int, int]:
    def agrees(start: int, end: int) -> bool:
        return span["text"] in (text[start:end], text[start:end].replace("\n", "\\n"))

    if agrees(start, end):
        return start, end
    if "labels" in span:  # Label Studio counts as the browser does, in UTF-16 units
        units = text.encode("utf-16-le", "surrogatepass")
        first, last = (len(units[: 2 * at].decode("utf-16-le", "surrogatepass")) for at in (start, end))
        if agrees(first, last):
            return first, last
    raise LongRNNError(
        f"{place}: span {start}-{end} covers {quote(text[start:end])} but says {quote(span['text'])}. "
        "Were the offsets counted in bytes or UTF-16 units? They must count code points."
    )
