"""Three-line FASTA: a header, a sequence, and a line with a label for each of its letters.

Ordinary FASTA may also have two lines of one length, so what the second line holds has to tell the two apart.
"""

import contextlib
import itertools
import operator
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from longrnn.config import Reading
from longrnn.errors import LongRNNError, quote
from longrnn.files.batches import SPAN_BYTES, batched
from longrnn.files.input_file import File
from longrnn.files.lines import LIMIT
from longrnn.files.long_text import Text, blocks_of, text_of
from longrnn.files.parts import End, Part, RawSpans
from longrnn.genomes.circles import Circular
from longrnn.genomes.formats import fasta

Likeness = Literal["labels", "doubtful", "sequence"]

_SEQUENCE = re.compile(r"[A-Za-z*.\-]+")
_RUN = re.compile(r"(.)\1*")
_BASES = frozenset("ACGTUN")
_FILLERS = str.maketrans("", "", "-.* ")
_SAMPLED_RECORDS = 100
_SAMPLED_LINES = 400
_SAMPLED_LETTERS = 1 << 20
_FEWEST_UNEQUAL = 20
"""The letters that it takes to see labels in a line of another length than the sequence's."""
_MORE_REPEATS = 0.35
"""Labels come in runs. In this much more of their positions than in a sequence's, one repeats the last."""


class _Line(NamedTuple):
    number: int
    text: Text


def likeness(chunks: Iterator[str]) -> Likeness:
    """Say what the later lines of a FASTA file's first records look like."""
    records = [lines for lines in _sample(chunks) if len(lines) > 1]
    pairs = [pair for lines in records if (pair := _halves(lines))]
    if not pairs or 2 * len(pairs) < len(records):
        return "sequence"
    sequences = "".join(sequence for sequence, _ in pairs).upper()
    labels = "".join(labels for _, labels in pairs).upper()
    if not _SEQUENCE.fullmatch(sequences):
        return "sequence"
    if 10 * len(_SEQUENCE.sub("", labels).replace(" ", "")) > len(labels):  # such as digits or brackets
        return "labels"
    even = [len(lines[0]) for lines in records if len(lines) == 2 and len(lines[0]) == len(lines[1])]
    if len(even) == len(records) and len(set(even)) > 2:  # wrapped sequences have one width
        return "labels"
    sequences = sequences.translate(_FILLERS)
    labels = labels.translate(_FILLERS)
    has_runs = _repeats(labels) - _repeats(sequences) > _MORE_REPEATS
    if set(labels) <= _BASES | {"X"}:  # as a tail of A or a masked stretch is
        is_protein = 3 * sum(letter not in _BASES for letter in sequences) > len(sequences)
        if has_runs and is_protein and set(labels) != {"X"} and len(even) == len(records):
            return "labels"
        return "doubtful" if has_runs and len(set(labels)) > 1 and len(even) == len(records) else "sequence"
    has_few_kinds = len(labels) >= _FEWEST_UNEQUAL and 3 * len(set(labels)) <= len(set(sequences))
    return "labels" if has_runs or has_few_kinds else "sequence"


def _sample(chunks: Iterator[str]) -> list[list[Text]]:
    """The lines of the first records, without their headers. It ends before a record of very many lines."""
    records: list[list[Text]] = [[]]
    size = 0
    with contextlib.suppress(LongRNNError):  # if it is FASTA at all, its reader will tell
        for line in _lines(chunks, ""):
            if isinstance(line, End):
                records.append([])
            else:
                records[-1].append(line.text)
                size += len(line.text)
            lines = len(records[-1])
            if (
                len(records) > _SAMPLED_RECORDS
                or lines > _SAMPLED_LINES
                or (size > _SAMPLED_LETTERS and lines not in (1, 2))
            ):
                break
    return records[:-1]


def _halves(lines: list[Text]) -> tuple[str, str] | None:
    """The start of what would be a record's sequence and of its labels, if their lengths allow that."""
    lengths = list(map(len, lines))
    half = len(lines) // 2
    if len(lines) <= 4 and len(set(lengths)) == 1:
        half = 1
    elif len(lines) == 2:
        if min(lengths) < max(_FEWEST_UNEQUAL, 0.8 * max(lengths)):
            return None
    elif lengths[:half] != lengths[half:]:
        return None
    sequence = "".join(line[:LIMIT] for line in lines[:half])
    return sequence, "".join(line[:LIMIT] for line in lines[half : 2 * half])


def _repeats(letters: str) -> float:
    """The share of the letters that are the same as the one before."""
    return sum(map(operator.eq, letters, letters[1:])) / max(1, len(letters) - 1)


def read(file: File, reading: Reading, *, labelled: bool) -> Iterator[Part]:
    """Read each record as a document, with each run of one label as a span. One without labels is unlabelled."""
    record: list[_Line] = []
    for line in _lines(file.text(), file.name):
        if isinstance(line, End):
            yield from _document(record, line, file.name, labelled)
            record = []
        elif len(record) == 2:
            raise LongRNNError(
                f"{file.name}, line {line.number}: the record has a fourth line. With labels, FASTA has a header, the "
                "whole sequence on one line, and its labels on the next. If there are none, pass --format fasta."
            )
        else:
            record.append(line)


def _document(lines: list[_Line], end: End, name: str, labelled: bool) -> Iterator[Part]:
    if len(lines) == 2 and len(lines[0].text) != len(lines[1].text):
        raise LongRNNError(
            f"{name}, line {lines[1].number}: {quote(end.id)} has {len(lines[0].text):,} letters and "
            f"{len(lines[1].text):,} labels. Give each letter one label, which is not a blank. If this line is more of "
            "the sequence, pass --format fasta."
        )
    for block in blocks_of(lines[0].text) if lines else ():
        if odd := _SEQUENCE.sub("", block):
            raise LongRNNError(f"{name}, line {lines[0].number}: a sequence holds {quote(odd[0])}, not a letter.")
        yield block.upper() if labelled else block
    if labelled := labelled and len(lines) == 2:
        yield from (RawSpans(end.place, spans) for spans in batched(_runs(lines[1].text), lambda span: SPAN_BYTES))
    yield end._replace(labelled=labelled)


def _runs(labels: Text) -> Iterator[tuple[int, int, str]]:
    start = 0
    for label, pieces in itertools.groupby(
        (run for block in blocks_of(labels) for run in _RUN.finditer(block)), lambda run: run[1]
    ):
        end = start + sum(len(run[0]) for run in pieces)
        if not label.isspace():
            yield start, end, label
        start = end


def _lines(chunks: Iterator[str], name: str) -> Iterator[_Line | End]:
    """Each record's lines that are not blank, of any length and without the blanks around them, and its end."""

    def pieces() -> Iterator[tuple[int | End, str]]:
        for body in fasta.bodies(chunks, name):
            if isinstance(body, Circular):
                continue
            yield from [(body, "")] if isinstance(body, End) else enumerate(body[1].split("\n"), body[0])

    for place, group in itertools.groupby(pieces(), operator.itemgetter(0)):
        text = text_of(piece for _, piece in group)
        if isinstance(place, End):
            yield place
        elif text := text.strip() if isinstance(text, str) else text:
            yield _Line(place, text)
