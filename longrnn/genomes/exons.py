"""Transcripts as rows on disk, with offsets that count from the start of the corpus.

Exons are in the order of their documents, and not sorted within one. So `Column.search` finds a document's edge in
them, and no other position.
"""

import hashlib
import json
from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np

from longrnn.data.raw.corpus import RawCorpus
from longrnn.files.attachments import Attached, Attachment
from longrnn.files.parts import OPEN_3, OPEN_5
from longrnn.system.column import CHUNK, Column

EXON = np.dtype(
    [
        *(("start", "<i8"), ("end", "<i8"), ("gene", "<i8"), ("transcript", "<i8")),
        *(("strand", "i1"), ("phase", "i1"), ("partial", "u1")),
    ]
)
"""A coding exon `[start, end)`, with the stop codon included. `strand` is 1 or -1, and `phase` is as in GFF3.

A transcript's rows are consecutive, from 5' to 3', and all have the same `partial`. Isoforms share `gene`.
"""
WRAPS = 4
"""The bit of `partial` for a transcript that crosses the origin of a circular sequence. An exon that does
has a row for each side."""
_KEY = "transcripts"


class Transcripts(Attachment):
    """A raw corpus's whole transcripts, which may overlap. Their numbers are unique over all documents."""

    def __init__(self) -> None:
        self.exons = Column(EXON)
        self.genetic_codes: set[int] = set()
        """Those that the files declare."""
        self.numbered = Counter[str]()
        """How many genes and transcripts have been read."""

    @classmethod
    def of(cls, raw: RawCorpus) -> "Transcripts":
        """Give those of a corpus, which may be none."""
        found = raw.attachments.get(_KEY)
        return found if isinstance(found, Transcripts) else cls()

    def blank(self) -> Self:
        """Keep only the genetic codes."""
        other = type(self)()
        other.genetic_codes = set(self.genetic_codes)
        return other

    def cut_near(self, start: int, stop: int, cut: int) -> int:
        """Give the nearest place that cuts no transcript, unless that would double or halve the document's end."""
        exons = self.exons.read(self.exons.search(start, "start"), self.exons.search(stop, "start"))
        for first, last in _covered_stretches(exons).tolist() if len(exons) else ():
            if first < cut < last:
                size = stop - cut
                places = [place for place in (first, last) if start < place and size / 2 <= stop - place <= 2 * size]
                return min(places, key=lambda place: abs(place - cut), default=cut)
        return cut

    def copy_from(self, whole: Self, offsets: Column, start: int, stop: int, shift: int) -> None:
        """Add what is left of the transcripts in `[start, stop)`."""
        documents = offsets.search(start + 1) - 1, offsets.search(stop)
        first, last = (whole.exons.search(int(offsets.read(at, at + 1)[0]), "start") for at in documents)
        while first < last:
            edge = min(first + CHUNK, last)
            while edge < last and len(set(whole.exons.read(edge - 1, edge + 1)["transcript"])) == 1:
                edge += 1
            exons = _clipped(whole.exons.read(first, edge), start, stop)
            exons["start"] += shift
            exons["end"] += shift
            self.exons.append(exons)
            first = edge


@dataclass(frozen=True)
class RawGenes(Attached):
    """All of a document's transcripts, which its spans list too, exon by exon. The reader has checked them."""

    exons: np.ndarray
    """Rows of `EXON`, with offsets and numbers that count within the document."""
    genetic_code: int | None = None
    """NCBI's number, if the file declares one. It may be none that `genetic_codes` has."""

    def add_to(self, attachments: dict[str, Attachment], origin: int) -> None:
        """Add them to the corpus's transcripts, with numbers of their own."""
        transcripts = attachments.setdefault(_KEY, Transcripts())
        assert isinstance(transcripts, Transcripts)
        if self.genetic_code:
            transcripts.genetic_codes.add(self.genetic_code)
        exons = self.exons.copy()
        exons["start"] += origin
        exons["end"] += origin
        for name in ("gene", "transcript"):
            numbers, ranks = np.unique(exons[name], return_inverse=True)
            exons[name] = transcripts.numbered[name] + ranks
            transcripts.numbered[name] += len(numbers)
        transcripts.exons.append(exons)


def exons_of(raw: RawCorpus) -> Column:
    """Give the rows of all of a corpus's transcripts."""
    return Transcripts.of(raw).exons


def digest_of(raw: RawCorpus) -> str:
    """Hash the transcripts and the unlabelled ranges, which a corpus's `identity` leaves out."""
    columns = exons_of(raw), raw.unlabelled_ranges
    digest = hashlib.sha256(json.dumps(list(map(len, columns))).encode())
    for column in columns:
        for rows in column.chunks():
            digest.update(rows.tobytes())
    return digest.hexdigest()


def _clipped(exons: np.ndarray, start: int, stop: int) -> np.ndarray:
    """What is left of whole transcripts in `[start, stop)`. They keep their frame, and are open where cut."""
    numbers = exons["transcript"]
    left = exons.copy()
    left["start"] = np.maximum(exons["start"], start)
    left["end"] = np.minimum(exons["end"], stop)
    lost = np.stack([left["start"] - exons["start"], exons["end"] - left["end"]])
    lost_5, lost_3 = np.where(exons["strand"] > 0, lost, lost[::-1])
    left["phase"] = (exons["phase"] - lost_5) % 3
    kept = left["start"] < left["end"]
    is_first = _is_first(exons)
    for bit, bases, is_outermost in ((OPEN_5, lost_5, is_first), (OPEN_3, lost_3, np.roll(is_first, -1))):
        left["partial"][np.isin(numbers, numbers[is_outermost & (~kept | (bases > 0))])] |= bit
    left = left[kept]
    still_wraps = np.isin(left["transcript"], left["transcript"][_follows_origin(left)])
    left["partial"][~still_wraps] &= OPEN_5 | OPEN_3
    return left


def _covered_stretches(exons: np.ndarray) -> np.ndarray:
    """The ranges `[stretch, 2]` that transcripts cover with their introns, sorted and with overlaps merged."""
    firsts = np.flatnonzero(_is_first(exons) | _follows_origin(exons))
    starts = np.minimum.reduceat(exons["start"], firsts)
    order = np.argsort(starts)
    starts = starts[order]
    reach = np.maximum.accumulate(np.maximum.reduceat(exons["end"], firsts)[order])
    apart = starts[1:] >= reach[:-1]
    return np.stack([starts[np.r_[True, apart]], reach[np.r_[apart, True]]], axis=1)


def _is_first(exons: np.ndarray) -> np.ndarray:
    """Whether each row is the first of its transcript."""
    return np.diff(exons["transcript"], prepend=-1) != 0


def _follows_origin(exons: np.ndarray) -> np.ndarray:
    """Whether each row is the first of its transcript beyond the origin of a circular sequence."""
    goes_back = np.diff(exons["start"], prepend=0) * exons["strand"] < 0
    return goes_back & (exons["partial"] & WRAPS > 0) & ~_is_first(exons)
