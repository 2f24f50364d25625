"""Records of JSON or Parquet whose text is under another key, or that have a label for the whole of it."""

from collections.abc import Iterable, Iterator

from longrnn.config import Reading, Remembered
from longrnn.files.cells import LABEL, TEXT, group_of, key
from longrnn.files.input_file import File
from longrnn.files.layouts import Entry, RecordLayout, class_names
from longrnn.files.parts import DocumentLabel, End, Part
from longrnn.files.span_json.long_records import List, Parsed

_KEYS_OF_SPANS = frozenset(("spans", "entities", "ents", "annotations", "tags", "ner_tags"))
_TURNED_DOWN = ("reject", "ignore")
"""Prodigy's answers for a label that does not hold."""


def find_key(names: Iterable[str], given: str | None, *usual: str) -> str | None:
    """Find the name that was `given` or, without one, a `usual` name. One that a model remembers may be missing."""
    wanted = [given] if given and not isinstance(given, Remembered) else filter(None, (given, *usual))
    if not (given or usual):
        return None
    by_key = {key(name): name for name in names}
    return next((by_key[key(name)] for name in wanted if key(name) in by_key), None)


def with_text(entry: Entry, reading: Reading) -> Entry:
    """Put the text of `--text-column` under the usual key."""
    record = entry.value
    if reading.text_column and isinstance(record, dict) and (name := find_key(record, reading.text_column)):
        record[TEXT] = record.pop(name)
    return entry


def read(layout: RecordLayout, file: File, entries: Iterable[Entry], features: Parsed = None) -> Iterator[Part]:
    """Read records in a layout, with their groups. Where spans are not asked for, each gets its label as a whole."""
    reading = layout.reading
    if layout.labelled and not reading.group_column:
        yield from layout.read(file, entries, features)
        return
    labels: dict[str, DocumentLabel] = {}
    groups: dict[str, str | None] = {}

    def noted(entry: Entry) -> Entry:
        record = entry.value if isinstance(entry.value, dict) else {}
        if not layout.labelled and (label := _label_of(record, reading, features)):
            labels[entry.place] = label
        if (name := find_key(record, reading.group_column)) is not None:
            groups[entry.place] = group_of(record[name])
        return entry

    for part in layout.read(file, map(noted, entries), features):
        if isinstance(part, End) and part.place in labels:
            yield labels.pop(part.place)
        yield part._replace(group=groups.pop(part.place, None)) if isinstance(part, End) else part


def _label_of(record: dict[str, Parsed], reading: Reading, features: Parsed) -> DocumentLabel | None:
    name = LABEL if LABEL in record and not reading.label_column else None
    name = name or find_key(record, reading.label_column, LABEL, "labels")
    has_spans = any(isinstance(record[each], List) for each in _KEYS_OF_SPANS & record.keys() if each != name)
    if name is None or record.get("answer") in _TURNED_DOWN:
        return DocumentLabel(None, beside_spans=True) if has_spans else None
    value = record[name]
    if names := class_names(features, name):  # among which Hugging Face's -1 stands for no label
        by_number = dict(enumerate(names))
        value = list(map(by_number.get, value)) if isinstance(value, list) else by_number.get(value)
    holds_spans = isinstance(value, List) and any(isinstance(item, List | dict) for item in value)
    return DocumentLabel(value, beside_spans=has_spans or holds_spans)
