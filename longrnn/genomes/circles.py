"""Which sequences their files declare to be circular."""

import re
from typing import Self

from longrnn.data.raw.corpus import RawCorpus
from longrnn.files.attachments import Attached, Attachment
from longrnn.system.column import Column

DECLARATION = re.compile(r"\b(topology=circular|circular=(true|yes|y))\b", re.IGNORECASE)
"""How NCBI and the assemblers say so in the header of a FASTA record."""
_KEY = "circles"


class Circles(Attachment):
    """The positions at which a raw corpus's circular sequences begin. A part of a corpus has none."""

    def __init__(self) -> None:
        self.starts: set[int] = set()

    def blank(self) -> Self:
        """Make one without any."""
        return type(self)()

    def cut_near(self, start: int, stop: int, cut: int) -> int:
        """Leave the cut where it is."""
        return cut

    def copy_from(self, whole: Self, offsets: Column, start: int, stop: int, shift: int) -> None:
        """Copy nothing, since only whole inputs are tagged."""


class Circular(Attached):
    """What a reader yields for a sequence that is circular, and not empty."""

    def add_to(self, attachments: dict[str, Attachment], origin: int) -> None:
        """Note where it begins."""
        circles = attachments.setdefault(_KEY, Circles())
        assert isinstance(circles, Circles)
        circles.starts.add(origin)


def circular_starts(raw: RawCorpus) -> set[int]:
    """Give the positions at which the sequences that were declared circular begin."""
    circles = raw.attachments.get(_KEY)
    return circles.starts if isinstance(circles, Circles) else set()
