"""Records of tokens with a list of tags, as Hugging Face's data sets have them in JSON Lines and in Parquet."""

import functools
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.files import token_lists
from longrnn.files.charsets import decode, read_bytes
from longrnn.files.input_file import File
from longrnn.files.layouts import Entry, RecordLayout, class_names
from longrnn.files.lines import LIMIT
from longrnn.files.long_text import text_of
from longrnn.files.parts import End, Part
from longrnn.files.span_json import exports
from longrnn.files.span_json.long_records import List, LongList
from longrnn.wing import DEFAULT_SCHEME

INFO_FILE = "dataset_info.json"
TOKEN_KEYS = ("tokens", "words")

_TAG_KEY = re.compile(r"(.*[_ -])?(tags?|labels?|ner|[ux]?pos)([_-](ids?|str))?", re.IGNORECASE)
_NO_CLASS = (-1, -100)
"""What Hugging Face gives to the tokens of a test set, and what PyTorch leaves out of its loss."""
_SAMPLED_TAGS = 50_000
_SAMPLED_CHARACTERS = 1 << 22


class _Sentence(NamedTuple):
    tokens: Any
    tags: Any
    end: End


class TokenRecords(RecordLayout):
    """Records with a list of tokens."""

    def uses(self, key: str) -> bool:
        """Say whether a key may hold tokens or their tags."""
        return is_used(key, self.reading)

    def suits(self, record: Any) -> bool:
        """Take a record that has tokens. If it has a text too, only their tags are a reason."""
        if not (key := token_key(record)):
            return False
        if not any(key in record for key in exports.CONTENT_KEYS):
            return True
        has_tags = any(len(record[tags]) == len(record[key]) > 0 for tags in tag_keys(record, self.reading))
        is_asked_for = self.reading.label_column in record or not exports.has_spans(record)
        return self.labelled and has_tags and is_asked_for

    def read(self, file: File, entries: Iterable[Entry], features: object = None) -> Iterator[Part]:
        """Read each record as a document."""
        return _read(file, entries, self.reading, labelled=self.labelled, features=features)


def is_used(key: str, reading: Reading) -> bool:
    """Say whether a record's key may hold its tokens or their tags."""
    return key in TOKEN_KEYS or key == reading.label_column or bool(_TAG_KEY.fullmatch(key))


def token_key(record: object) -> str | None:
    """Find the key under which a record has a list of strings as its tokens."""
    for key in TOKEN_KEYS if isinstance(record, dict) else ():
        tokens = record.get(key)  # type: ignore[attr-defined]
        if isinstance(tokens, List) and not isinstance(next(iter(tokens), ""), dict | list):
            return key
    return None


def tag_keys(record: dict[str, Any], reading: Reading) -> list[str]:
    """List the keys that have tags, and not spans, by their names and their first items."""
    lists = {key: items for key, items in record.items() if key not in TOKEN_KEYS and isinstance(items, List)}
    flat = [key for key, items in lists.items() if not isinstance(next(iter(items), ""), dict | list)]
    return [key for key in flat if is_used(key, reading)]


def _read(
    file: File, entries: Iterable[Entry], reading: Reading, *, labelled: bool, features: Any = None
) -> Iterator[Part]:
    tags = _Tags(file, reading, features)
    sentences = (_sentence(entry, tags if labelled else None) for entry in entries)
    first = []
    sample: list[object] = []
    size = 0
    for sentence in sentences:
        first.append(sentence)
        sample += itertools.islice(sentence.tags or (), _SAMPLED_TAGS)
        size += 100 + sum(map(_characters, (sentence.tokens, sentence.tags, sentence.end.id)))
        if not labelled or len(sample) >= _SAMPLED_TAGS or (sample and size > _SAMPLED_CHARACTERS):
            break
        if not sample:
            yield from _parts(file, [first.pop()], plain=False)
    yield from _parts(file, itertools.chain(first, sentences), plain=token_lists.are_plain(sample))


def _characters(value: object) -> int:
    return _SAMPLED_CHARACTERS if isinstance(value, LongList | _LongTags) else len(str(value))


def _parts(file: File, sentences: Iterable[_Sentence], *, plain: bool) -> Iterator[Part]:
    yield token_lists.opening(file.name, file.format._replace(scheme=DEFAULT_SCHEME), plain=plain)
    for tokens, tags, end in sentences:
        yield from token_lists.parts_of_tokens(tokens, tags, end.place, plain=plain)
        yield end


def _sentence(entry: Entry, tags: "_Tags | None") -> _Sentence:
    record, place, default_id = entry
    if not (key := token_key(record)):
        raise LongRNNError(f'{place}: {quote(record)} has no "tokens" that is a list of strings, as the first has.')
    found = tags.of(record, place) if tags and len(record[key]) else None
    id = default_id if record.get("id") is None else record["id"]
    return _Sentence(record[key], found, End(place, id, found is not None))


@dataclass
class _LongTags:
    """Tags on disk, which get their names as they are read."""

    tags: LongList
    named: Callable[[object], object]

    def __len__(self) -> int:
        return len(self.tags)

    def __iter__(self) -> Iterator[object]:
        return map(self.named, self.tags)


class _Tags:
    """Finds each record's tags, and gives names to those that are numbers."""

    def __init__(self, file: File, reading: Reading, features: Any) -> None:
        self._file = file
        self._reading = reading
        self._own_features = features
        self._names: dict[str, Sequence[str]] = {}

    def of(self, record: dict[str, Any], place: str) -> Iterable[object] | None:
        """Give a record's tags, or None if it is unlabelled."""
        if not (key := self._key(record, place)):
            return None
        tags = record[key]
        if all(tag in token_lists.NO_TAG or tag in _NO_CLASS for tag in tags):
            return None

        def named(tag: object) -> object:
            return self._name(tag, key, place) if type(tag) is int else tag

        if isinstance(tags, LongList):
            return _LongTags(tags, named)
        return list(map(named, tags)) if int in map(type, tags) else tags

    def _key(self, record: dict[str, Any], place: str) -> str | None:
        keys = tag_keys(record, self._reading)
        named = self._reading.label_column
        if named in keys:
            return named
        # A number is that of a column of CoNLL, on which the model may have been trained.
        if named and not named.lstrip("-").isdecimal():
            if keys and record.get(named, "") is not None:
                raise LongRNNError(
                    f"{place}: --label-column is {quote(named)}, and the tags are under {quote(keys)}. Name one."
                )
            return None
        if len(keys) > 1:
            raise LongRNNError(f"{place}: there are tags under {quote(keys)}. Choose one with --label-column.")
        return keys[0] if keys else None

    def _name(self, number: int, key: str, place: str) -> str | None:
        if number in _NO_CLASS:
            return None
        if key not in self._names:
            self._names[key] = class_names(self._own_features, key) or class_names(self._features_beside, key)
        if not (names := self._names[key]):
            layout = json.dumps({"features": {key: {"feature": {"names": ["O", "B-PER", "I-PER"]}}}})
            raise LongRNNError(
                f"{place}: the tags under {quote(key)} are numbers, such as {number}, and nothing gives their names. "
                f"Write the names in their place, or list them in order in a {INFO_FILE} beside the file: {layout}"
            )
        if not 0 <= number < len(names):
            raise LongRNNError(
                f"{place}: the tag {number} under {quote(key)} has no name, since there are only {len(names)}, "
                f"counted from 0. Does the {INFO_FILE} belong to this file?"
            )
        return names[number]

    @functools.cached_property
    def _features_beside(self) -> Any:
        path = self._file.path.with_name(INFO_FILE)
        if self._file.pipe is not None or not path.is_file():
            return None
        if len(text := text_of(decode(read_bytes(path), str(path), None))) > LIMIT:
            raise LongRNNError(f"{path} has over {LIMIT:,} characters, the limit. Keep only its features.")
        try:
            info = json.loads(text[:])
        except (ValueError, RecursionError) as error:
            raise LongRNNError(f"{path} is broken JSON: {error}. Mend it, or save it again.") from None
        return info.get("features") if isinstance(info, dict) else None
