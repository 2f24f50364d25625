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
_USUAL_ESCAPES = {b"\\": rb"\\", b'"': rb"\"", b"\n": rb"\n", b"\r": rb"\r", b"\t": rb"\t", b"\f": rb"\f"}
"""The backslash comes first, or it would be escaped in the others."""
_FEWEST_FOR_REPLACING = 4096
_FEWEST_FOR_A_TABLE = 256
_LONGEST_LABEL_IN_A_TABLE = 100
"""Every row is as wide as the longest label."""
_BYTES_BESIDE_A_LABEL = 128
_MILLION = 1_000_000
_NEAR_A_TIE = 1e-6
"""In millionths. Far more than the error of multiplying a score by a million, which is about 1e-10."""
_PADDED = np.array([b"%03d" % number for number in range(1000)], "S4").view(np.uint32)
_UNPADDED = np.array([b"%d" % number for number in range(1000)], "S4").view(np.uint32)
_BLANK_FOR_ZERO = np.where(np.arange(1000) > 0, _UNPADDED, 0)
"""The digits of 0 to 999, as words of four bytes, which NumPy copies faster than strings."""


def one_line(value: object) -> str:
    """JSON that stays on one line even for `str.splitlines`, which also breaks at these three."""
    text = _ENCODER.encode(value)
    return text.replace("\x85", r"\u0085").replace("\u2028", r"\u2028").replace("\u2029", r"\u2029")


def inside_quotes(text: str) -> str:
    """Give what `one_line` writes between a text's quotes. Ordinary ASCII takes a third of the time."""
    if len(text) >= _FEWEST_FOR_REPLACING and text.isascii():
        escaped = text.encode()
        for character, escape in _USUAL_ESCAPES.items():
            escaped = escaped.replace(character, escape)
        if np.frombuffer(escaped, np.uint8).min() >= ord(" "):
            return escaped.decode()
    return one_line(text)[1:-1]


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
    millionths = _millionths(rows["score"])
    thousandths = millionths // 1000
    whole = thousandths // 1000
    table = _side_by_side(
        len(rows),
        b'{"start": ',
        *_whole_numbers(rows["start"] - batch.origin),
        b', "end": ',
        *_whole_numbers(rows["end"] - batch.origin),
        b', "label": ',
        label_texts.take(rows["label"]),
        _encoded([', "score": 0.', ', "score": 1.']).take(whole),
        _PADDED.take(thousandths - 1000 * whole),
        _PADDED.take(millionths - 1000 * thousandths),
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


def _whole_numbers(numbers: np.ndarray) -> list[np.ndarray]:
    """Columns of up to three digits, the most significant first, with no leading zeros."""
    columns: list[np.ndarray] = []
    while True:
        higher = numbers // 1000
        digits = numbers - 1000 * higher
        leading = _BLANK_FOR_ZERO if columns else _UNPADDED
        if not higher.any():
            return [leading.take(digits), *reversed(columns)]
        padded = _PADDED.take(digits)
        columns.append(padded if higher.all() else np.where(higher > 0, padded, leading.take(digits)))
        numbers = higher
