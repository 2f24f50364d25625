"""A text corpus with one position for each word."""

import itertools
from collections.abc import Container, Iterator

import numpy as np

from longrnn.data.raw.corpus import RawCorpus
from longrnn.files.batches import SPAN_BYTES, batch_rows
from longrnn.system.column import CHUNK, Column
from longrnn.text.words.splitting import words_in

LETTERS = 24
"""Of a longer word, only the first and the last half of so many characters are kept."""
INSIDE_A_WORD = " (inside a word)"
"""Ends the label of a gold span that no tagger of words could find."""

_WORDS_AT_ONCE = 1 << 13


class WordCorpus(RawCorpus):
    """Its content is `[word, 1 + LETTERS]`: whether the word begins a line, and its code points, padded with zeros."""

    text: RawCorpus
    """The corpus that it was made from."""
    edges: Column
    """Each word's `[start, end)` in that. Only a corpus made by `of` has these two, and not a part of one."""
    widened = 0
    """How many spans began or ended inside a word."""
    lost = 0
    """How many spans held no word, or shared one with the span before."""

    @classmethod
    def of(cls, text: RawCorpus, known: Container[str] = (), *, for_scoring: bool = False) -> "WordCorpus":
        """Take the words that the files gave, and split the other documents as `words_in` does.

        A span that begins or ends inside a word is widened. `for_scoring` also gives it a label that no model has, so
        that it counts as a miss.
        """
        words = cls(Column(text.content.dtype, (1 + LETTERS,)))
        words.text = text
        words.edges = Column(np.int64, (2,))
        words.labels = list(text.labels)
        words.scheme = text.scheme
        words.place = text.place
        words.side = text.side
        words.groups = text.groups
        words.group_names = text.group_names
        words.ids = text.ids
        words.unlabelled = text.unlabelled
        words._add_words(known)
        for depth in text.level_depths[2:]:
            words.add_level(depth)
        for level, own in zip(text.levels, words.levels, strict=True):
            words._add_spans(level, own, for_scoring)
        for ranges in text.unlabelled_ranges.chunks():
            words._add_gaps(ranges)
        return words

    def extents_in_source(self) -> Column:
        """Give each word's `[start, end)` in the text."""
        return self.edges

    def spelled(self, start: int, stop: int) -> tuple[np.ndarray, list[str]]:
        """Say whether each of some words begins a line, and give the words."""
        rows = self.content.read(start, stop)
        return rows[:, 0] > 0, rows[:, 1:].astype("<u4").view(f"<U{LETTERS}")[:, 0].tolist()

    def in_code_points(self, spans: np.ndarray) -> np.ndarray:
        """Give one or more spans of words with the offsets that they have in the text."""
        moved = spans.copy()
        first = int(spans["start"].min())
        stop = int(spans["end"].max())
        if stop - first <= CHUNK:
            edges = self.edges.read(first, stop)
            moved["start"] = edges[spans["start"] - first, 0]
            moved["end"] = edges[spans["end"] - (first + 1), 1]
            return moved
        moved["start"] = self.edges.take(spans["start"][:, None])[:, 0, 0]
        moved["end"] = self.edges.take(spans["end"][:, None] - 1)[:, 0, 1]
        return moved

    def _add_words(self, known: Container[str]) -> None:
        text = self.text
        for first in range(0, text.documents, _WORDS_AT_ONCE):
            offsets = text.offsets.read(first, first + _WORDS_AT_ONCE + 1)
            given = _words_before(text.words, offsets, side=0)
            if np.diff(given).all():
                self.offsets.append(len(self.edges) + given[1:] - given[0])
                self._add_edges(text.words.chunks(int(given[0]), int(given[-1])))
                continue
            extents = itertools.pairwise(offsets.tolist())
            for (origin, stop), (begin, end) in zip(extents, itertools.pairwise(given.tolist()), strict=True):
                self._add_edges(text.words.chunks(begin, end) if begin < end else self._split(origin, stop, known))
                self.offsets.append(len(self.edges))
        previous_end = 0
        for edges in self.edges.chunks(size=_WORDS_AT_ONCE):
            self._spell(edges, previous_end)
            previous_end = int(edges[-1, 1])

    def _add_edges(self, chunks: Iterator[np.ndarray]) -> None:
        for edges in chunks:
            self.edges.append(edges)

    def _split(self, origin: int, stop: int, known: Container[str]) -> Iterator[np.ndarray]:
        """Give the edges of a document's words, in chunks."""
        numbers = itertools.chain.from_iterable(words_in(self.text.read(origin, stop), known))
        while len(chunk := np.fromiter(itertools.islice(numbers, 2 * _WORDS_AT_ONCE), np.int64)):
            yield chunk + origin

    def _spell(self, edges: np.ndarray, previous_end: int) -> None:
        """Add the content of the next words."""
        first = previous_end
        last = int(edges[-1, 1])
        if last - first > CHUNK and len(edges) > 1:  # far apart, or very long
            half = len(edges) // 2
            self._spell(edges[:half], previous_end)
            self._spell(edges[half:], int(edges[half - 1, 1]))
            return
        after_line_end = False
        if edges[0, 0] - first > CHUNK:
            blanks = self.text.content.chunks(first, int(edges[0, 0]))
            after_line_end = any(ord("\n") in codes for codes in blanks)
            first = int(edges[0, 0])
        codes = self.text.content.read(first, last)
        starts, ends = (edges - first).T
        line_ends = np.flatnonzero(codes == ord("\n"))
        begins_line = line_ends.searchsorted(starts) > line_ends.searchsorted(np.append(0, ends[:-1]))
        begins_line[0] |= after_line_end
        done = len(self.content)
        for openers in self.offsets.chunks(self.offsets.search(done), self.offsets.search(done + len(edges))):
            begins_line[openers - done] = True
        rows = np.empty((len(edges), 1 + LETTERS), codes.dtype)
        rows[:, 0] = begins_line
        windows = np.lib.stride_tricks.sliding_window_view(np.append(codes, np.zeros(LETTERS, codes.dtype)), LETTERS)
        rows[:, 1:] = windows[starts] * (np.arange(LETTERS) < (ends - starts)[:, None])
        is_long = ends - starts > LETTERS
        rows[is_long, 1 + LETTERS // 2 :] = windows[ends[is_long] - LETTERS, LETTERS // 2 :]
        self.content.append(rows)

    def _add_spans(self, level: Column, own: Column, for_scoring: bool) -> None:
        reach = 0
        for spans in level.chunks(size=batch_rows(SPAN_BYTES)):
            moved = spans.copy()
            moved["start"] = _words_before(self.edges, spans["start"] + 1, side=1)
            moved["end"] = _words_before(self.edges, spans["end"], side=0)
            kept = moved["start"] < moved["end"]
            reaches = np.maximum.accumulate(np.r_[reach, np.where(kept, moved["end"], 0)])
            kept &= moved["start"] >= reaches[:-1]
            reach = int(reaches[-1])
            moved = moved[kept]
            again = self.in_code_points(moved) if len(moved) else moved
            inexact = (again["start"] != spans["start"][kept]) | (again["end"] != spans["end"][kept])
            self.lost += len(spans) - len(moved)
            self.widened += int(inexact.sum())
            if for_scoring:
                labels = moved["label"][inexact].tolist()
                unreachable = {label: self._unreachable(label) for label in dict.fromkeys(labels)}
                moved["label"][inexact] = [unreachable[label] for label in labels]
            own.append(moved)

    def _unreachable(self, label: int) -> int:
        name = self.labels[label] + INSIDE_A_WORD
        if name not in self.labels:
            self.labels.append(name)
        return self.labels.index(name)

    def _add_gaps(self, ranges: np.ndarray) -> None:
        """Leave unlabelled the words that lie wholly within the text's unlabelled `ranges`."""
        starts = _words_before(self.edges, ranges[:, 0], side=0)
        ends = _words_before(self.edges, ranges[:, 1] + 1, side=1)
        self.unlabelled_ranges.append(np.c_[starts, ends][starts < ends])


def _words_before(words: Column, offsets: np.ndarray, side: int) -> np.ndarray:
    """For each of some sorted offsets, count the words that start (`side` 0) or end (1) before it."""
    first = max(0, words.search(int(offsets[0])) - 1)
    counts = np.full(len(offsets), first)
    for edges in words.chunks(first, words.search(int(offsets[-1]))):
        counts += edges[:, side].searchsorted(offsets)
    return counts
