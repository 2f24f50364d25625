"""Values and spans as JSON text on one line.

A long document has a span every few positions, and formatting them one at a time would take as long as decoding them.
So a large batch is laid out as a table of bytes, with a row for each span and NUL wherever a row is shorter than
others. JSON holds no NUL, so dropping those leaves the text.
"""

import json
from collections.abc import Sequence

import numpy as np

from longrnn.files.parts import OPEN_ENDS, FoundBatch

DETAILS = ("phase", "gene", "partial")
"""The further keys that a span may have, which are read back too."""

_PARTIAL = {0: ""} | {bits: f', "partial": "{name}"' for bits, name in OPEN_ENDS.items()}
_ENCODER = json.JSONEncoder(ensure_ascii=False)
_FEWEST_FOR_A_TABLE = 256
_LONGEST_LABEL_IN_A_TABLE = 100
"""Every row is as wide as the longest label."""
_BYTES_BESIDE_A_LABEL = 128
_MILLION = 1_000_000
_NEAR_A_TIE = 1e-6
"""In millionths. Far more than the error of multiplying a score by a million, which is about 1e-10."""


def one_line(value: object) -> str:
    """JSON that stays on one line even for `str.splitlines`, which also breaks at these three."""
    text = _ENCODER.encode(value)
    return text.replace("\x85", r"\u0085").replace("\u2028", r"\u2028").replace("\u2029", r"\u2029")


class SpanObjects:
    """Writes spans whose labels index `labels` as JSON objects."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._labels = [one_line(label) for label in labels]
        longest = max(map(len, self._labels), default=0)
        self._label_texts = _encoded(self._labels) if longest <= _LONGEST_LABEL_IN_A_TABLE else None
        self.span_bytes = _BYTES_BESIDE_A_LABEL + longest
        """About the most that one span's text takes."""

    def text(self, batch: FoundBatch) -> str:
        """The batch's objects, with commas between them."""
        if self._label_texts is None or len(batch.rows) < _FEWEST_FOR_A_TABLE or batch.rows["group"].any():
            return self._one_at_a_time(batch)
        scores = batch.rows["score"]
        if np.signbit(scores).any() or not (scores <= 1).all():  # such as NaN, from a damaged model
            return self._one_at_a_time(batch)
        return _all_at_once(batch, self._label_texts)

    def _one_at_a_time(self, batch: FoundBatch) -> str:
        origin = batch.origin
        return ", ".join(
            f'{{"start": {start - origin}, "end": {end - origin}, "label": {self._labels[label]}, "score": {score:.6f}'
            + (f', "phase": {phase}' if phase else "")
            + (f', "gene": {group}{_PARTIAL[partial]}}}' if group else "}")
            for start, end, label, phase, score, group, partial in batch.rows.tolist()
        )


def _all_at_once(batch: FoundBatch, label_texts: np.ndarray) -> str:
    rows = batch.rows
    phases = range(1, rows["phase"].max() + 1)
    endings = _encoded(["}, ", *(f', "phase": {phase}}}, ' for phase in phases)])
    whole, *decimals = _digits(_millionths(rows["score"]), fewest=7)
    table = _side_by_side(
        len(rows),
        b'{"start": ',
        *_digits(rows["start"] - batch.origin),
        b', "end": ',
        *_digits(rows["end"] - batch.origin),
        b', "label": ',
        label_texts.take(rows["label"]),
        b', "score": ',
        whole,
        b".",
        *decimals,
        endings.take(rows["phase"]),
    )
    return table.translate(None, b"\0").decode("utf-8", "surrogatepass").removesuffix(", ")


def _side_by_side(count: int, *columns: bytes | np.ndarray) -> bytes:
    """Join `count` rows, each of which has its entry of every array, and all of every constant."""
    arrays = [np.asarray(column) for column in columns]
    table = np.empty(count, [("", array.dtype) for array in arrays])
    for field, array in zip(table.dtype.names or (), arrays, strict=True):
        table[field] = array
    return table.tobytes()


def _encoded(texts: Sequence[str]) -> np.ndarray:
    """Bytes of one width, filled out with NUL."""
    return np.array([text.encode("utf-8", "surrogatepass") for text in texts], np.bytes_)


def _millionths(scores: np.ndarray) -> np.ndarray:
    """Round as Python's formatting does, which goes by a float's exact value."""
    scaled = scores * _MILLION
    rounded = np.rint(scaled)
    for index in np.flatnonzero(np.abs(scaled - rounded) > 0.5 - _NEAR_A_TIE).tolist():
        rounded[index] = int(f"{scores[index]:.6f}".replace(".", ""))
    return rounded.astype(np.int64)


def _digits(numbers: np.ndarray, fewest: int = 1) -> list[np.ndarray]:
    """A column for each decimal place, the most significant first. Beyond the `fewest`, a leading zero is NUL."""
    columns: list[np.ndarray] = []
    numbers = numbers.astype(np.min_scalar_type(numbers.max()))
    while len(columns) < fewest or numbers.any():
        higher = numbers // 10
        digits = (numbers - 10 * higher + ord("0")).astype(np.uint8)
        columns.append(digits if len(columns) < fewest else digits * (numbers > 0))
        numbers = higher
    return columns[::-1]
