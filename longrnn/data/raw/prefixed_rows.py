"""Rows that are tagged B-EVENT, I-EVENT and O, as the spans that those tags stand for."""

from collections.abc import Iterator, Sequence

import numpy as np

from longrnn.data.raw.corpus import RawCorpus
from longrnn.data.raw.spans import SPAN, uncovered
from longrnn.files.batches import SPAN_BYTES, batch_rows, batched
from longrnn.files.token_lists import PREFIXED
from longrnn.system.column import Column
from longrnn.wing import DEFAULT_SCHEME

_GOING_ON = "IMEL"
"""The prefixes of a row that belongs to the span before it."""
_CLOSING = "ELSU"


def are_prefixed(labels: Sequence[str], *, expected: bool) -> bool:
    """Say whether all labels are such tags. Unless that is `expected`, some label must both begin and go on."""
    tags = [_parts(label) for label in labels if PREFIXED.fullmatch(label)]
    if len(tags) < len(labels):
        return False
    begun = {name for prefix, name in tags if prefix == "B"}
    return expected or any(name in begun for prefix, name in tags if prefix in _GOING_ON)


def join_into_spans(raw: RawCorpus) -> None:
    """Replace the corpus's runs of tags with spans. Rows without a tag stay unlabelled."""
    tags = list(map(_parts, raw.labels))
    names = list(dict.fromkeys(name for _, name in tags if name))
    ids = {name: id for id, name in enumerate(names)}
    spans = Column(SPAN)
    found = (span for edges in raw.document_ranges() for span in _spans(_runs_within(raw, *edges), tags))
    for batch in batched(found, lambda _: SPAN_BYTES):
        spans.append([(start, end, ids[name], 0) for start, end, name in batch])
    raw.levels = (spans, *raw.levels[1:])
    raw.labels = names
    raw.scheme = DEFAULT_SCHEME


def _parts(label: str) -> tuple[str, str]:
    """A tag's prefix and its label, which O lacks."""
    return label[0].upper(), label[2:]


def _runs_within(raw: RawCorpus, start: int, stop: int) -> Iterator[tuple[int, int, int, int]]:
    """One document's runs. The rows between them are noted as unlabelled."""
    runs = raw.levels[0]
    reached = start
    for chunk in runs.chunks(runs.search(start, "start"), runs.search(stop, "start"), batch_rows(SPAN_BYTES)):
        edge = int(chunk["end"][-1])
        gaps = uncovered(chunk, reached, edge)
        raw.unlabelled_ranges.append(np.c_[gaps["start"], gaps["end"]])
        reached = edge
        yield from chunk.tolist()
    if reached < stop:
        raw.unlabelled_ranges.append((reached, stop))


def _spans(runs: Iterator[tuple[int, int, int, int]], tags: list[tuple[str, str]]) -> Iterator[tuple[int, int, str]]:
    """A tag that goes on with no span before it begins one, as in IOB1."""
    last = None
    is_open = False
    for start, end, tag, _ in runs:
        prefix, name = tags[tag]
        if not name:
            continue
        step = end - start if prefix in "IM" else 1
        for row in range(start, end, step):
            if last and is_open and prefix in _GOING_ON and last[1:] == (row, name):
                last = (last[0], row + step, name)
            else:
                if last:
                    yield last
                last = (row, row + step, name)
            is_open = prefix not in _CLOSING
    if last:
        yield last
