"""What all tables share: choosing columns by name, and turning rows with labels into documents with spans."""

import difflib
import itertools
import logging
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.formats.parts import End, Part, RawSpans, Rows, Tagged

LABEL = "label"
DOCUMENT = "document"
SCORE = "score"
MOST_COLUMNS = 16_384

_INDEX = re.compile(r"(unnamed: ?\d+)?", re.IGNORECASE)
_MISSING = {"", "na", "n/a", "nan", "null", "#n/a"}
_WHOLE = re.compile(r"(-?\d+)[.,]0+")
_FORMULA = re.compile(r"'*[=+\-@\t\r].", re.DOTALL)

log = logging.getLogger(__name__)


Place = Callable[[int], str]


class Roles(NamedTuple):
    """The indices of a table's columns of features, labels, documents and numbers to predict."""

    features: list[int]
    label: int | None
    document: int | None
    targets: Sequence[int] = ()


class Block(NamedTuple):
    """Consecutive rows of a table."""

    rows: Rows
    labels: Sequence[str] | None
    documents: Sequence[str] | None
    place: Place
    """Of each row."""


def choose(names: Sequence[str], numeric: Sequence[bool], name: str, reading: Reading, *, labelled: bool) -> Roles:
    """Give a table's columns their roles.

    By default the features are the columns of numbers, less the label, the targets, the document and an unnamed row
    number.
    """
    if len(names) > MOST_COLUMNS:
        raise LongRNNError(f"{name} has {len(names):,} columns, and the limit is {MOST_COLUMNS:,}. Is it transposed?")
    wanted = reading.feature_columns
    unnamed = list(names) == list(map(str, range(len(names))))
    if wanted and unnamed and len(names) == len(wanted) and not (labelled or reading.target_columns):
        return Roles(list(range(len(names))), None, None)
    find = _Finder(names, name)
    label_advice = "Name the labels' column with --label-column." if labelled else ""
    label = find.numbered(reading.label_column or LABEL, label_advice)
    document_advice = "Check --document-column." if labelled and not wanted and reading.document_column else ""
    document = find.numbered(reading.document_column or DOCUMENT, document_advice)
    targets = [find.numbered(column, "It is one of the targets.") or 0 for column in reading.target_columns or ()]
    if wanted:
        features = [find(column, "It is one of the model's features.") or 0 for column in wanted]
        if label in features and labelled:
            raise LongRNNError(f"{name}: {quote(names[label or 0])} is both the label and a feature. Choose one.")
        if both := set(features) & set(targets):
            raise LongRNNError(f"{name}: {quote(names[min(both)])} is both a target and a feature. Choose one.")
        label = None if label in features else label
        return Roles(features, label, None if document in features else document, targets)
    taken = (label, document, *targets)
    others = [index for index, text in enumerate(names) if index not in taken and not _INDEX.fullmatch(text)]
    if not (features := [index for index in others if numeric[index]]):
        raise LongRNNError(f"{name} has no column of numbers to learn from. For text, see the manual's other formats.")
    if ignored := [names[index] for index in others if not numeric[index]]:
        log.warning(f"{name}: these columns hold no numbers, and are not used: {quote(ignored)}.")
    for index in features:
        find(names[index], "")  # which refuses a name that stands twice
    return Roles(features, label, document, targets)


class _Finder:
    """Finds a table's columns."""

    def __init__(self, names: Sequence[str], name: str) -> None:
        self._names = names
        self._name = name
        self._indices = dict[str, list[int]]()
        for index, text in enumerate(names):
            self._indices.setdefault(_key(text), []).append(index)

    def numbered(self, column: str, advice: str) -> int | None:
        """Find a column by name or else by number, which counts from 0, or from the end if it is negative."""
        count = len(self._names)
        if self(column, "") is None and re.fullmatch(r"-?[0-9]{1,9}", column) and -count <= int(column) < count:
            return int(column) % count
        return self(column, advice)

    def __call__(self, column: str, advice: str) -> int | None:
        """Find a column by name, in any letter case. With `advice`, it must be there."""
        found = self._indices.get(_key(column), [])
        found = [index for index in found if self._names[index] == column] or found
        if len(found) > 1:
            raise LongRNNError(f"{self._name} has {len(found)} columns named {quote(column)}. Rename all but one.")
        if not found and advice:
            close = difflib.get_close_matches(column, self._names, 1)
            has = ", ".join(map(quote, close or [*filter(None, self._names)][:12]))
            raise LongRNNError(f"{self._name} has no column {quote(column)}. It has {has}. {advice}")
        return found[0] if found else None


def _key(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").split())


def label_of(cell: str) -> str:
    """Read a cell as a label, which is empty for none. 1.0 is 1, since a column with gaps is often saved as floats."""
    text = from_sheet(cell.strip())
    if text.casefold() in _MISSING:
        return ""
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else text


def for_sheet(text: str) -> str:
    """Escape text that begins like a formula, which a spreadsheet would run."""
    return "'" + text if _FORMULA.match(text) and not re.fullmatch(r"[-+][\d.,]+([eE][-+]?\d+)?", text) else text


def from_sheet(text: str) -> str:
    """Undo the escape of `for_sheet`."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def parts(blocks: Iterator[Block], name: str) -> Iterator[Part]:
    """Turn rows into parts. A run with the same document cell is a document, and one with the same label a span."""
    end = None
    at = 0
    run_start = 0
    run_label = ""
    seen = set[int]()

    def closing() -> Iterator[Part]:
        if end:
            yield RawSpans(end.place, [(run_start, at, run_label)] if run_label else [])
            yield end

    for block in blocks:
        for first, stop, document in runs(block.documents or [name] * len(block.rows.values)):
            if not end or document != end.id:
                yield from closing()
                _check_new(document, seen, block.place(first))
                end = End(block.place(first), document, block.labels is not None)
                at = 0
                run_start = 0
                run_label = ""
            cells = block.rows.cells and {key: column[first:stop] for key, column in block.rows.cells.items()}
            targets = None if block.rows.targets is None else block.rows.targets[first:stop]
            yield block.rows._replace(values=block.rows.values[first:stop], cells=cells, targets=targets)
            spans = []
            for start, _, cell in runs((block.labels or [])[first:stop]):
                if (label := label_of(cell)) != run_label:
                    if run_label:
                        spans.append((run_start, at + start, run_label))
                    run_start = at + start
                    run_label = label
            yield RawSpans(block.place(first), spans)
            at += stop - first
    if not end:
        raise LongRNNError(f"{name} has no rows. Remove it, or fill it.")
    yield from closing()


def _check_new(document: str, seen: set[int], place: str) -> None:
    if not document or hash(document) in seen:
        problem = f"the document {quote(document)} goes on after another" if document else "the document is not named"
        raise LongRNNError(f"{place}: {problem}. Name the document in every row, and sort the rows by it.")
    if len(seen) < 1 << 18:  # interleaving shows long before that
        seen.add(hash(document))


def runs(cells: Sequence[str]) -> list[tuple[int, int, str]]:
    """Give the start, the stop and the value of each run of equal cells."""
    array = np.array(cells, object)
    edges = [0, *(np.flatnonzero(array[1:] != array[:-1]) + 1).tolist(), len(cells)] if len(cells) else []
    return [(start, stop, cells[start]) for start, stop in itertools.pairwise(edges)]


def predictions(document: Tagged) -> Iterator[tuple[str, float]]:
    """Each row's label and its span's score. A row in no span has neither."""
    at = 0
    for start, end, label, _, score, *_ in document.found():
        yield from itertools.repeat(("", math.nan), start - at)
        yield from itertools.repeat((label, score), end - start)
        at = end
    yield from itertools.repeat(("", math.nan), document.length - at)


def unused(name: str, taken: Sequence[str]) -> str:
    """Make a name for a new column, which none of those `taken` has."""
    return unused(f"{name}_2", taken) if _key(name) in map(_key, taken) else name
