"""Records of tokens with a list of tags, as Hugging Face's data sets have them in JSON Lines and in Parquet."""

import functools
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from longrnn.errors import LongRNNError, quote
from longrnn.files import token_lists
from longrnn.files.batches import BATCH_BYTES, SPAN_BYTES, batched
from longrnn.files.charsets import decode, read_bytes
from longrnn.files.input_file import File
from longrnn.files.layouts import Entry, RecordLayout, class_names
from longrnn.files.lines import LIMIT
from longrnn.files.long_text import text_of
from longrnn.files.parts import End, Part
from longrnn.files.span_json.long_records import List, LongList, Parsed
from longrnn.text.formats import exports
from longrnn.wing import DEFAULT_SCHEME

INFO_FILE = "dataset_info.json"

_TOKEN_KEYS = ("tokens", "words")
_TAG_KEY = re.compile(r"(.*[_ -])?(tags?|labels?|ner|[ux]?pos)([_-](ids?|str))?", re.IGNORECASE)
_NO_CLASS = (-1, -100)
"""What Hugging Face gives to the tokens of a test set, and what PyTorch leaves out of its loss."""
_SAMPLED_TAGS = 50_000


class _Sentence(NamedTuple):
    tokens: Parsed
    tags: Parsed
    end: End

    def size(self) -> int:
        """Estimate the bytes that it takes."""
        return BATCH_BYTES if isinstance(self.tokens, LongList) else SPAN_BYTES + len(repr(self))


class TokenRecords(RecordLayout):
    """Records with a list of tokens."""

    def uses(self, key: str) -> bool:
        """Say whether a key may hold tokens or their tags."""
        return key in _TOKEN_KEYS or key == self.reading.label_column or bool(_TAG_KEY.fullmatch(key))

    def suits(self, record: Parsed) -> bool:
        """Take a record that has tokens. If it has a text too, only their tags are a reason."""
        if (tokens := _tokens(record)) is None:
            return False
        if not record.keys() & exports.CONTENT_KEYS:
            return True
        has_tags = any(len(record[key]) == len(tokens) > 0 for key in self._tag_keys(record))
        return self.labelled and has_tags and (self.reading.label_column in record or not exports.has_spans(record))

    def read(self, file: File, entries: Iterable[Entry], features: Parsed = None) -> Iterator[Part]:
        """Read each record as a document. The first batch of them that has tags shows whether all are plain."""
        names = _Names(file, features)
        plain = None
        for batch in batched((self._sentence(entry, names) for entry in entries), _Sentence.size):
            if plain is None and any(sentence.tags for sentence in batch):
                sample = (tag for sentence in batch for tag in sentence.tags or ())
                plain = token_lists.are_plain(itertools.islice(sample, _SAMPLED_TAGS))
            yield token_lists.opening(file.name, file.format._replace(scheme=DEFAULT_SCHEME), plain=bool(plain))
            for tokens, tags, end in batch:
                yield from token_lists.parts_of_tokens(tokens, tags, end.place, plain=bool(plain))
                yield end

    def _sentence(self, entry: Entry, names: "_Names") -> _Sentence:
        record, place, default_id = entry
        if (tokens := _tokens(record)) is None:
            raise LongRNNError(f'{place}: {quote(record)} has no "tokens" that is a list of strings, as the first has.')
        key = self._tag_key(record, place) if self.labelled and tokens else None
        has_tags = key and not all(tag in token_lists.NO_TAG or tag in _NO_CLASS for tag in record[key])
        tags = names.of(record[key], key, place) if key and has_tags else None
        id = default_id if record.get("id") is None else record["id"]
        return _Sentence(tokens, tags, End(place, id, tags is not None))

    def _tag_keys(self, record: dict[str, Parsed]) -> list[str]:
        return [key for key, items in record.items() if _is_flat(items) and key not in _TOKEN_KEYS and self.uses(key)]

    def _tag_key(self, record: dict[str, Parsed], place: str) -> str | None:
        keys = self._tag_keys(record)
        named = self.reading.label_column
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


def _tokens(record: Parsed) -> Parsed:
    lists = map(record.get, _TOKEN_KEYS) if isinstance(record, dict) else ()
    return next(filter(_is_flat, lists), None)


def _is_flat(items: Parsed) -> bool:
    """Whether this is a list of tokens or of tags, and not of spans, by its first item."""
    return isinstance(items, List) and not isinstance(next(iter(items), ""), dict | list)


class _Names:
    """The names of tags that are numbers: from the file's own description of its features, or from one beside it."""

    def __init__(self, file: File, features: Parsed) -> None:
        self._file = file
        self._own_features = features
        self._names: dict[str, Sequence[str]] = {}

    def of(self, tags: Parsed, key: str, place: str) -> Parsed:
        """Give a record's tags, with a name in place of each number."""
        if isinstance(tags, LongList):
            return LongList(self.of(batch, key, place) for batch in tags.batches())
        return [self._name(tag, key, place) if type(tag) is int else tag for tag in tags]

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
    def _features_beside(self) -> Parsed:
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
