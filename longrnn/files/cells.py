"""The cells and the columns' names of tables, as they are read and as they are written for a spreadsheet."""

import csv
import itertools
import re
import unicodedata
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from types import SimpleNamespace

import numpy as np

from longrnn.errors import LongRNNError

LABEL = "label"
TEXT = "text"
DOCUMENT = "document"
IDS = ("id", "document", "doc", "name", "file", "filename", "file name", "path", "idx", "index", "")
"""The keys of the columns that may name a row, the likeliest first."""
MOST_COLUMNS = 16_384
NO_LABEL = frozenset(("", "#n/a"))
"""In lower case, the cells that mean no label."""
_WHOLE = re.compile(r"(-?\d+)[.,]0+")
_FORMULA = re.compile(r"'*[=+\-@\t\r].", re.DOTALL)
Cells = Sequence[str] | np.ndarray
Run = tuple[int, int, str]
"""The start, the stop and the text of consecutive equal cells."""


def label_of(cell: str, missing: Container[str]) -> str:
    """Read a cell as a label, which is empty for none. 1.0 is 1, since a column with gaps is often saved as floats."""
    text = unicodedata.normalize("NFC", from_sheet(cell.strip()))
    if text.casefold() in missing:
        return ""
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else text


def for_sheet(text: str) -> str:
    """Escape text that begins like a formula, which a spreadsheet would run."""
    return "'" + text if _FORMULA.match(text) and not re.fullmatch(r"[-+][\d.,]+([eE][-+]?\d+)?", text) else text


def from_sheet(text: str) -> str:
    """Undo the escape of `for_sheet`."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def runs(cells: Cells) -> list[Run]:
    """Find the runs of equal cells."""
    array = cells if isinstance(cells, np.ndarray) else np.array(cells, object)
    changes = array[1:] != array[:-1]
    if array.dtype.kind == "f":
        changes &= ~(np.isnan(array[1:]) & np.isnan(array[:-1]))
    edges = [0, *(np.flatnonzero(changes) + 1).tolist(), len(array)] if len(array) else []
    values = array[edges[:-1]].tolist()
    return [(*pair, text_of(value)) for pair, value in zip(itertools.pairwise(edges), values, strict=True)]


def text_of(value: object) -> str:
    """Give a value as a cell's text, which is empty for None, NaN, and the missing values of pandas."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    text = str(value)
    return "" if not isinstance(value, str) and text in ("None", "nan", "<NA>", "NaT") else text


def texts_of(column: np.ndarray) -> list[str]:
    """Give a typed column as cells, in which a missing value is empty."""
    if column.ndim == 1 and column.dtype.kind in "fMm":
        return np.where(np.isnan(column), "", column.astype(str)).tolist()
    return [text_of(value.tolist() if isinstance(value, np.ndarray) else value) for value in column.tolist()]


def key(name: str) -> str:
    """Give the form in which columns' names are compared."""
    return " ".join(name.casefold().replace("_", " ").split())


def unused(name: str, taken: Container[str]) -> str:
    """Make a name for a new column, whose `key` is none of those `taken`."""
    return unused(f"{name}_2", taken) if key(name) in taken else name


def too_wide(name: str, width: int) -> LongRNNError:
    """Make the error for a file that has more than `MOST_COLUMNS`."""
    return LongRNNError(f"{name} has {width:,} columns, and the limit is {MOST_COLUMNS:,}. Is it transposed?")


def line_writer(delimiter: str) -> Callable[[Iterable[str]], str]:
    """Make a function that gives a row as a line of delimited text."""
    return csv.writer(SimpleNamespace(write=str), delimiter=delimiter, lineterminator="\n").writerow


class InputColumns:
    """The columns of the input, to be written before the predictions. All their text is escaped for a spreadsheet."""

    def __init__(
        self,
        blocks: Iterable[Mapping[str, list[str]]],
        features: Sequence[str],
        document_column: str | None,
        stale: Container[str] = (),
    ) -> None:
        """A `document_column` comes first. The `stale` columns are left out, unless they are features."""
        rest = iter(blocks)
        first = next(rest, {name: [] for name in features})
        numbers = set(features)
        self._document = [document_column] if document_column else []
        others = (name for name in first if name.casefold() not in map(str.casefold, self._document))
        self.names = [name for name in others if name in numbers or name not in stale]
        self.header = [*self._document, *self.names]
        columns = (
            [block[name] if name in numbers else map(for_sheet, block[name]) for name in self.names]
            for block in itertools.chain([first], rest)
        )
        self._rows = (row for own in columns for row in zip(*own, strict=True))

    def rows(self, id: object) -> Iterator[tuple[str, ...]]:
        """Give the next rows, for as long as they are asked for, as those of one document."""
        before = tuple(for_sheet(str(id)) for _ in self._document)
        rows = self._rows if self.names else ((str(position),) for position in itertools.count())
        return (before + row for row in rows)


def group_of(value: object) -> str | None:
    """Give the name of a document's group, or None if it is missing."""
    return from_sheet(text_of(value).strip()) or None
