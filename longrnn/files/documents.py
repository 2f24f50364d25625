"""`Document`s as parts."""

import dataclasses
import itertools
import math
import numbers
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from longrnn.builtin import DOCUMENTS, TARGETS
from longrnn.document import Content, Document, Span
from longrnn.errors import LongRNNError, quote
from longrnn.files import token_lists
from longrnn.files.cells import NO_LABEL, group_of, label_of, runs, text_of
from longrnn.files.parts import DocumentLabel, End, Opening, Part, RawSpans, Rows, SideRows

T = TypeVar("T")

_CHUNK = 1 << 18


class _Tags(NamedTuple):
    """The target of a list of tokens, with the kind that the tags of all documents have."""

    values: list[Any]
    plain: bool


@dataclasses.dataclass(frozen=True, slots=True)
class Item(Document):
    """One of a caller's list of texts, which messages name by its index."""

    index: int = 0


def place_of(document: Document, number: int) -> str:
    """Name a document for a message: by its `number`, or by its index if it is an `Item`."""
    name = f"the item at index {document.index}" if isinstance(document, Item) else f"document {number}"
    return name if document.id is None else f"{name} ({quote(document.id)})"


def is_tokens(content: object) -> bool:
    """Say whether a document's content is a list of tokens."""
    if isinstance(content, list | tuple):
        return bool(content) and isinstance(content[0], str)
    if getattr(content, "ndim", None) != 1 or getattr(getattr(content, "dtype", None), "kind", "f") not in "OTU":
        return False
    return isinstance(next(iter(np.asarray(content)), None), str)


def with_one_kind_of_tags(sources: Iterable[T | Document]) -> Iterator[T | Document]:
    """Have the first lists of tokens decide for all whether tags are plain, since one sentence may not show it."""
    rest = iter(sources)
    plain = None
    for source in rest:
        waiting = [source]
        if plain is None and _has_tags(source):
            waiting, _ = token_lists.sampled(_run_of_tagged(itertools.chain(waiting, rest)), _tags_of)
            if any(isinstance(each, Document) and is_tokens(each.content) for each in waiting):
                plain = token_lists.are_plain(tag for each in waiting for tag in _tags_of(each))
        for each in waiting:
            if plain is not None and isinstance(each, Document) and _has_tags(each):
                each = dataclasses.replace(each, target=_Tags(_tags_of(each), plain))
            yield each


def _has_tags(source: object) -> bool:
    """Whether it is a list of tokens, perhaps an empty one, with a list as its target."""
    if not isinstance(source, Document) or isinstance(source.target, str | bytes | dict | set):
        return False
    is_empty = isinstance(source.content, list | tuple) and not source.content
    is_list = isinstance(source.target, list | tuple) or getattr(source.target, "ndim", None) == 1
    return is_list and (is_empty or is_tokens(source.content))


def _tags_of(source: Any) -> list[Any]:
    """Its tags, with None for the NaN that a data frame has where one is missing."""
    tags = source.target if _has_tags(source) else ()
    return [None if isinstance(tag, float) and np.isnan(tag) else tag for tag in tags]


def _run_of_tagged(sources: Iterator[Any]) -> Iterator[Any]:
    """Copies of the lists of tokens, since a generator may fill the same ones again, and then one other source."""
    for source in sources:
        if not (isinstance(source, Document) and (_has_tags(source) or is_tokens(source.content))):
            yield source
            return
        target = _tags_of(source) if _has_tags(source) else source.target
        yield dataclasses.replace(
            source, content=list(source.content), target=target, features=_copied(source.features)
        )


def _copied(features: object) -> np.ndarray | None:
    return None if features is None else _as_array(features).copy()


def read(document: Document, number: int, *, with_spans: bool) -> Iterator[Part]:
    """Read one `Document`. `number` names it in messages, and is its id if it has none."""
    place = place_of(document, number)
    number = document.index if isinstance(document, Item) else number
    content = document.content
    by_row = with_spans and document.target is not None
    id = number if document.id is None else document.id
    tokens = is_tokens(content) or isinstance(document.target, _Tags)
    has_positions = document.spans is not None or document.target is not None
    if with_spans and document.label is not None and not has_positions:
        raise LongRNNError(
            f"{place} has the label {quote(document.label)} for the whole of it, and this run labels positions. One "
            "model takes one kind: give it spans or a target, or give all a label and pass --task classify."
        )
    if tokens and by_row:
        yield from _tagged_tokens(document, place, id)
        return
    yield Opening(place, TARGETS if by_row else DOCUMENTS)
    if tokens:
        yield from token_lists.parts_of_tokens(list(content), None, place)
    elif isinstance(content, str):
        yield from (content[start : start + _CHUNK] for start in range(0, len(content), _CHUNK))
    else:
        yield from rows_of(content, place)
    if by_row:
        yield RawSpans(place, _runs(document, place))
    elif with_spans and document.spans is not None:
        spans = list(document.spans) if isinstance(document.spans, Iterable) else None
        if spans is None or not all(isinstance(span, Span) for span in spans):
            raise LongRNNError(f"{place}: the spans are {quote(document.spans)}. Give a list of longrnn.Span objects.")
        details = [{"gene": span.gene} for span in spans] if any(span.gene is not None for span in spans) else []
        yield RawSpans(place, [(span.start, span.end, span.label) for span in spans], details=details)
    if not with_spans and (document.label is not None or has_positions):
        yield DocumentLabel(document.label, beside_spans=has_positions)
    labelled = by_row or (with_spans and document.spans is not None)
    yield from _ending(document, End(place, id, labelled))


def _tagged_tokens(document: Document, place: str, id: str | int) -> Iterator[Part]:
    if document.spans is not None:
        raise LongRNNError(f"{place}: it has both spans and a target. Give one of them.")
    if not _has_tags(document):
        raise LongRNNError(f"{place}: the target is {quote(document.target)}. Give a list with a tag for each token.")
    tags = document.target
    if not isinstance(tags, _Tags):
        tags = _Tags(_tags_of(document), token_lists.are_plain(tags))
    yield token_lists.opening(place, DOCUMENTS, plain=tags.plain)
    yield from token_lists.parts_of_tokens(list(document.content), tags.values, place, plain=tags.plain)
    labelled = not tags.values or any(tag not in token_lists.NO_TAG for tag in tags.values)
    yield from _ending(document, End(place, id, labelled))


def _ending(document: Document, end: End) -> Iterator[Part]:
    """Give a document's features, and its end with its group."""
    if document.features is not None:
        values = _as_array(document.features)
        yield from side_rows(values, lambda start, stop: values[start:stop], end.place)
    if not isinstance(document.group, str | numbers.Real | None):
        raise LongRNNError(f"{end.place}: the group is {quote(document.group)}. Give a name or a number.")
    yield end._replace(group=group_of(document.group))


def side_rows(values: np.ndarray, read: Callable[[int, int], np.ndarray], place: str) -> Iterator[SideRows]:
    """Check the kind and the shape of the numbers beside a text, and `read(start, stop)` them in parts."""
    if values.dtype.kind not in "biuf" or values.ndim not in (1, 2) or 0 in values.shape[1:]:
        raise LongRNNError(
            f"{place}: the features are {values.dtype} in the shape {values.shape}. They must be numbers as "
            "[position, feature]. Detach a tensor, and move it to the CPU."
        )
    width = math.prod(values.shape[1:])
    size = max(1, _CHUNK // width)
    for start in range(0, len(values), size):
        yield SideRows(place, read(start, start + size).reshape(-1, width))


def _as_array(given: object) -> np.ndarray:
    """Give an array with NaN for what is masked, or one of objects if there can be none."""
    try:
        if np.ma.isMaskedArray(given):
            return np.ma.filled(np.ma.asarray(given, np.float64), np.nan)
        return np.asarray(given)
    except (ValueError, TypeError, RuntimeError):
        return np.array(None)


def rows_of(content: Content, place: str) -> Iterator[Rows]:
    """Check content that is numbers, and give it in parts."""
    values = _as_array(content)
    if values.dtype.kind not in "biuf" or values.ndim not in (1, 2) or 0 in values.shape[1:]:
        raise LongRNNError(
            f"{place}: the content is a {type(content).__name__} of {values.dtype} in the shape {values.shape}. "
            "It must be a str, a list of tokens, or numbers as [position, feature]."
        )
    values = values[:, None] if values.ndim == 1 else values
    names = list(map(str, content.columns)) if hasattr(content, "columns") else None  # a data frame's
    size = max(1, _CHUNK // values.shape[1])
    for start in range(0, len(values), size):
        yield Rows(f"{place}, from row {start}", values[start : start + size], names)


def _runs(document: Document, place: str) -> list[tuple[int, int, str]]:
    target = np.asarray(document.target, object)
    if document.spans is not None or target.shape != (len(document.content),):
        raise LongRNNError(
            f"{place}: the target is {quote(document.target)}. Give either spans, or a target with a label for each "
            f"of the {len(document.content):,} positions."
        )
    labels = [label_of(text_of(value), NO_LABEL) for value in target]
    return [run for run in runs(labels) if run[2]]
