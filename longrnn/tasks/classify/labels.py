"""The labels of whole documents, as users write them and as they are meant."""

import ast
import itertools
import json
import math
import numbers
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from longrnn.data.read import MAX_LABEL_LENGTH
from longrnn.errors import LongRNNError, quote
from longrnn.files import numerals
from longrnn.files.cells import NO_LABEL, from_sheet, text_of
from longrnn.files.parts import DocumentLabel

Label = str | bool | int | float | tuple[str, ...]
"""A tuple has the labels that apply, in sorted order."""

_LARGEST = 1e100
FEW_CLASSES = 20
"""Whole numbers with no more distinct values are classes."""
_FEWEST_MEASUREMENTS = 4


class Cell(str):
    """A table's text, which stands for a number if that of every other document does."""


def checked(given: DocumentLabel, place: str) -> Label | None:
    """Give a label in its usual form, or None if it is missing."""
    value = given.value
    if given.is_cell:
        value = _of_cell(value, place)
    elif hasattr(value, "tolist"):  # NumPy's, JAX's or PyTorch's
        value = value.tolist()
    if isinstance(value, str):
        return type(value)(_name(value, place)) if value.strip() else None
    if value is None or not text_of(value):
        return None
    if isinstance(value, bool):
        return value
    if isinstance(value, numbers.Real):
        return _number(value, place)
    is_list = isinstance(value, Iterable) and not isinstance(value, Mapping | bytes)
    if is_list and all(isinstance(item, str) and item.strip() for item in value):
        return tuple(sorted({_name(item, place) for item in value}))
    raise LongRNNError(
        f"{place}: the label is {quote(value)}. It must be a string, a number, or a list of the strings that apply."
    )


def with_numbers(labels: Sequence[Label], places: Sequence[str], mark: str | None) -> list[Label]:
    """Read the cells among distinct labels as numbers, if all of them are such or if other labels are numbers."""
    cells = [label for label in labels if isinstance(label, Cell)]
    found = numerals.evidence(cells)
    spelt = {cell: numerals.plain(cell, mark or numerals.likely_mark(found)) for cell in cells}
    are_codes = any(len(cell) > 1 and cell[0] == "0" and cell.isdigit() for cell in cells)  # such as 007
    if are_codes or not all(spelt.values()):
        return list(labels)
    if mark is None and found.keys() == {"?"} and "," in found["?"]:
        raise LongRNNError(
            f"{places[labels.index(found['?'])]}: the comma in {quote(found['?'])} may mark decimals or thousands. "
            "Write the labels without a comma, or pass --decimal."
        )
    pairs = zip(labels, places, strict=True)
    return [_number(float(str(spelt[label])), place) if isinstance(label, Cell) else label for label, place in pairs]


def require_one_kind(labels: Sequence[Label], places: Sequence[str]) -> None:
    """Refuse labels of which some are strings, lists or numbers, and others are not."""
    first = labels[0]
    for label, place in zip(labels, places, strict=True):
        if _kind(label) != _kind(first):
            advice = "Write all as lists." if tuple in (type(first), type(label)) else "Write all alike."
            raise LongRNNError(
                f"{place}: the label {quote(shown(label))} is {_kind(label)}, and that of {places[0]}, "
                f"{quote(shown(first))}, is {_kind(first)}. One model takes one kind. {advice}"
            )


def require_no_stray_text(labels: Sequence[Label], places: Sequence[str]) -> None:
    """Refuse a column of measurements with a little text in it, which would make a class of each number."""
    is_number = [isinstance(label, Cell) and numerals.is_number(label) for label in labels]
    are_whole = all(str(label).isdigit() for label in itertools.compress(labels, is_number))
    are_many = sum(is_number) > (FEW_CLASSES if are_whole else _FEWEST_MEASUREMENTS)
    if are_many and len(labels) / 2 < sum(is_number) < len(labels):
        stray = is_number.index(False)
        raise LongRNNError(
            f"{places[stray]}: the label {quote(shown(labels[stray]))} is no number, and most others are. Mend it, or "
            "empty its cell. If each label is the name of a class, pass --literal-labels."
        )


def names_in(label: Label) -> tuple[str, ...]:
    """Give the name of each class that a label stands for."""
    if isinstance(label, tuple):
        return label
    return (str(label) if isinstance(label, str) else json.dumps(label),)


def shown(label: Label) -> Any:
    """Give a label as its user would write it."""
    return list(label) if isinstance(label, tuple) else str(label) if isinstance(label, str) else label


def _kind(label: Label) -> str:
    kinds = {tuple: "a list", bool: "true or false", int: "a number", float: "a number"}
    return kinds.get(type(label), "a string")


def _name(text: str, place: str) -> str:
    if len(text) > MAX_LABEL_LENGTH:
        raise LongRNNError(
            f"{place}: the label {quote(text)} has over {MAX_LABEL_LENGTH:,} characters. Is --label-column right?"
        )
    return unicodedata.normalize("NFC", text.strip())


def _number(value: Any, place: str) -> int | float:
    """1.0 is 1, since a column with gaps is often saved as floats."""
    if not abs(value) < _LARGEST:
        raise LongRNNError(f"{place}: the label is {quote(value)}. A number must be finite, and below 1e100.")
    return int(value) if value == math.floor(value) else float(value)


def _of_cell(cell: str, place: str) -> object:
    """A list is written as JSON or Python would, and true and false in any case."""
    text = from_sheet(cell.strip())
    if text.casefold() in NO_LABEL:
        return None
    if text.casefold() in ("true", "false"):
        return text.casefold() == "true"
    if not (text.startswith("[") and text.endswith("]")):
        return Cell(text)
    try:
        return ast.literal_eval(_name(text, place))
    except (ValueError, SyntaxError, TypeError):
        raise LongRNNError(f'{place}: the label {quote(text)} is no list. Write one like ["a", "b"].') from None


def as_floats(labels: Sequence[Label], places: Sequence[str]) -> np.ndarray:
    """Give labels that are to be predicted as numbers."""
    for label, place in zip(labels, places, strict=True):
        if isinstance(label, str | tuple) and not (isinstance(label, Cell) and numerals.is_number(label)):
            raise LongRNNError(
                f"{place}: the label {quote(shown(label))} is no number, as --task regress needs. Mend it, or leave "
                "it out if it is unknown. For classes, pass --task classify."
            )
    return np.array(labels, np.float64)
