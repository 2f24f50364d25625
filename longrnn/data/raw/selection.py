"""Some stretches of a raw corpus, as a corpus of their own."""

import itertools
from collections.abc import Iterator

import numpy as np

from longrnn.data.labels import scheme_named
from longrnn.data.raw.corpus import RawCorpus
from longrnn.data.raw.spans import ranges_within


def parted(raw: RawCorpus, edges: np.ndarray) -> tuple[RawCorpus, RawCorpus]:
    """Give what lies outside the ranges between each pair of `edges`, and what lies within them."""
    return selected(raw, np.r_[0, edges, raw.positions]), selected(raw, edges)


def edges_of(raw: RawCorpus, chosen: np.ndarray) -> np.ndarray:
    """Give the edges of the documents whose flags are set."""
    return raw.offsets.read()[np.flatnonzero(np.diff(chosen, prepend=False, append=False))]


def selected(raw: RawCorpus, edges: np.ndarray) -> RawCorpus:
    """Give the ranges between each pair of `edges`. A range's end also ends a document."""
    part = raw.blank()
    for start, stop in edges.reshape(-1, 2).tolist():
        if start == stop:
            continue
        shift = part.positions - start
        for rows in raw.content.chunks(start, stop, raw.chunk):
            part.content.append(rows)
        inside = raw.offsets.search(start + 1), raw.offsets.search(stop)
        for offsets in itertools.chain(raw.offsets.chunks(*inside), [np.array([stop])]):
            part.offsets.append(offsets + shift)
        if raw.group_names:
            part.groups.append(raw.groups_between(inside[0] - 1, inside[1]))
        if raw.side and part.side:
            part.side.copy_from(raw.side, raw.offsets, start, stop)
        for level, copy in zip(raw.levels, part.levels, strict=True):
            for whole in level.chunks(level.search(start + 1, "end"), level.search(stop, "start")):
                spans = scheme_named(raw.scheme).preparation.clipped(whole, start, stop, raw.labels)
                spans["start"] += shift
                spans["end"] += shift
                copy.append(spans)
        for key, attachment in raw.attachments.items():
            part.attachments[key].copy_from(attachment, raw.offsets, start, stop, shift)
        for words in raw.words.chunks(raw.words.search(start), raw.words.search(stop)):
            part.words.append(words.clip(max=stop) + shift)
        part.unlabelled_ranges.append(ranges_within(raw.unlabelled_ranges, start, stop) + shift)
    for name in _names_within(raw, edges):
        part.names.append(name)
    return part


def _names_within(raw: RawCorpus, edges: np.ndarray) -> Iterator[tuple[str, int]]:
    """The recording and the first row of each document that `selected` makes."""
    names = iter(raw.names)
    taken = 0
    latest = ("", 0)
    for start, stop in edges.reshape(-1, 2).tolist() if len(raw.names.column) else ():
        for document in range(raw.offsets.search(start + 1) - 1, raw.offsets.search(stop)) if start < stop else ():
            if document >= taken:
                latest = next(itertools.islice(names, document - taken, None))
                taken = document + 1
            yield latest[0], latest[1] + max(0, start - int(raw.offsets.read(document, document + 1)[0]))
