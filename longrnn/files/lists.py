"""A caller's iterable of texts, in batches of bounded size."""

import copy
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any, NamedTuple

from longrnn.document import Content, Document
from longrnn.errors import LongRNNError, quote
from longrnn.files.documents import Item, is_tokens

MOST_ITEMS = 4096
_LONG_VALUES = 1 << 21
"""The characters or numbers of a batch's long items. Those run well side by side only if there are many."""


class Kind(NamedTuple):
    """What items must have in common to be read and run as one corpus."""

    form: type
    """`str` for a text, `list` for tokens, and `object` for anything else."""
    long: bool


def require_texts(texts: object, method: str, features: Sequence[str] | None) -> None:
    """Refuse one document in place of an iterable of them, whose characters or rows would each get a result."""
    shape: Sequence[int] = getattr(texts, "shape", ())
    is_table = hasattr(texts, "columns") or (len(shape) == 2 and shape[1] == len(features or ()))
    if is_table or isinstance(texts, str | bytes | Document):
        raise LongRNNError(
            f"{method}_many got one {type(texts).__name__}, and takes an iterable of documents. For one document, "
            f"call {method}, or put it in a list."
        )
    if isinstance(texts, os.PathLike | Mapping) or not isinstance(texts, Iterable):
        raise LongRNNError(f"{method}_many got {quote(texts)}. Give an iterable of documents, such as a list of texts.")


def batches(texts: Iterable[Content | Document], longest: int, positions: int) -> Iterator[list[tuple[Kind, Item]]]:
    """Take items until those of at most `longest` positions have that many `positions`, or the others are large.

    If the iterable raises an exception, the items before it still come.
    """
    batch: list[tuple[Kind, Item]] = []
    short = 0
    long = 0
    try:
        for index, text in enumerate(texts):
            content, id, side = (
                (text.content, text.id, text.features) if isinstance(text, Document) else (text, None, None)
            )
            form, length, values = _measured(content)
            if length > longest:
                long += values
            else:
                short += length
            long += _measured(side)[2]
            is_full = short >= positions or long >= _LONG_VALUES or len(batch) + 1 == MOST_ITEMS
            if form is not str and not is_full:
                content = _snapshot(content)
            batch.append(
                (
                    Kind(form, length > longest),
                    Item(content, id=id, features=side if is_full else _snapshot(side), index=index),
                )
            )
            if is_full:
                yield batch
                batch = []
                short = 0
                long = 0
    except Exception:
        yield batch
        raise
    yield batch


def _measured(content: object) -> tuple[type, int, int]:
    """An item's form, its positions, and its characters or numbers. Whether it is sound is left to the reader."""
    if isinstance(content, str):
        return str, len(content), len(content)
    if is_tokens(content) and isinstance(content, Collection):
        tokens = content if _are_strings(content) else [token for token in content if isinstance(token, str)]
        length = sum(map(len, tokens)) + len(tokens)
        return list, length, length
    shape = getattr(content, "shape", None)
    if shape is None and isinstance(content, Sequence) and content:
        shape = (len(content), len(content[0])) if isinstance(content[0], Sized) else (len(content),)
    if not shape:
        return object, 0, 0
    return object, shape[0], shape[0] * (shape[1] if len(shape) > 1 else 1)


def _are_strings(items: Iterable[object]) -> bool:
    return set(map(type, items)) == {str}


def _snapshot(content: Any) -> Any:
    """A copy, since a generator may fill the same list or array again before its batch is read."""
    if isinstance(content, list | tuple):
        if _are_strings(content):
            return list(content)
        return [each if isinstance(each, str | float | int) else _snapshot(each) for each in content]
    if hasattr(content, "clone"):  # a shallow copy of PyTorch's tensor would share its memory
        return content.clone()
    return copy.copy(content) if isinstance(content, Sized) and not isinstance(content, memoryview) else content
