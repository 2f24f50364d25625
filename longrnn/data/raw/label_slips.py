"""Labels that may be slips. Learned as they are, each would be a class that nobody meant."""

import unicodedata
from collections.abc import Iterable

from longrnn.data.labels import scheme_named
from longrnn.data.raw.corpus import RawCorpus
from longrnn.errors import LongRNNError, quote

_LIKE_MISSING = ("NA", "N/A", "n/a", "NaN", "nan")
"""Without null, which is a usual name for the class of rows in which nothing happens."""
_OTHERWISE = "If not, pass --literal-labels."


def plainly(name: str) -> str:
    """Spell a name without what differs by a slip: case, Unicode form, blanks and a last punctuation mark."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().rstrip(".,;: ").split())


def group_key(name: str) -> str:
    """Give what the spellings of one group have in common, so that "Ann" and "ann" are on the same side of a split."""
    return plainly(name) if len(name) > 1 else name


def require_plain_labels(raw: RawCorpus) -> None:
    """Refuse a row's label that looks like a missing value, and two that differ only in case, form or punctuation.

    Single letters are codes, as those of heartbeats are, whose case has a meaning. So are the tags of words.
    """
    if not scheme_named(raw.scheme).plain_tags:
        require_no_slips(raw.labels, raw.place, of_cells=bool(raw.features))


def require_no_slips(labels: Iterable[str], place: str, *, of_cells: bool) -> None:
    """Do the same for any labels. Only those `of_cells` may stand for a missing value."""
    seen: dict[str, str] = {}
    for label in labels:
        value = label.rpartition("=")[2]
        if of_cells and value in _LIKE_MISSING:
            raise LongRNNError(
                f"{place} and on: if the label {quote(label)} means that a row has none, empty its cells. " + _OTHERWISE
            )
        other = seen.setdefault(plainly(label), label) if sum(map(str.isalnum, value)) > 1 else label
        if other != label:
            show = ascii if unicodedata.normalize("NFC", other) == unicodedata.normalize("NFC", label) else quote
            raise LongRNNError(
                f"{place} and on: if the labels {show(other)} and {show(label)} mean the same, spell them alike. "
                + _OTHERWISE
            )
