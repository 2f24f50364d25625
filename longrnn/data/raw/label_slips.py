"""Labels that may be slips. Learned as they are, each would be a class that nobody meant."""

import unicodedata

from longrnn.data.labels import scheme_named
from longrnn.data.raw.corpus import RawCorpus
from longrnn.errors import LongRNNError, quote

_LIKE_MISSING = ("NA", "N/A", "n/a", "NaN", "nan")
"""Without null, which is a usual name for the class of rows in which nothing happens."""
_OTHERWISE = "If not, pass --literal-labels."


def require_plain_labels(raw: RawCorpus) -> None:
    """Refuse a row's label that looks like a missing value, and two that differ only in case, form or punctuation.

    Single letters are codes, as those of heartbeats are, whose case has a meaning. So are the tags of words.
    """
    seen: dict[str, str] = {}
    for label in () if scheme_named(raw.scheme).plain_tags else raw.labels:
        value = label.rpartition("=")[2]
        if raw.features and value in _LIKE_MISSING:
            raise LongRNNError(
                f"{raw.place} and on: if the label {quote(label)} means that a row has none, empty its cells. "
                + _OTHERWISE
            )
        key = " ".join(unicodedata.normalize("NFKC", label).casefold().rstrip(".,;: ").split())
        other = seen.setdefault(key, label) if sum(map(str.isalnum, value)) > 1 else label
        if other != label:
            show = ascii if unicodedata.normalize("NFC", other) == unicodedata.normalize("NFC", label) else quote
            raise LongRNNError(
                f"{raw.place} and on: if the labels {show(other)} and {show(label)} mean the same, spell them alike. "
                + _OTHERWISE
            )
