"""The names by which files of labels refer to recordings."""

import re
from collections.abc import Iterator, Sequence

_SHORTEST_WORD = 4
"""Shorter words are codes, in which one letter tells recordings apart."""


def misspellings(names: Sequence[str], recordings: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Pair names with the recordings from which they differ only by a slip.

    That is a separator, a leading zero, or one letter of a word. Another number or last letter is another recording.
    """
    fewer, more = sorted((names, recordings), key=len)
    known = {form: name for name in fewer for form in _forms(name)}
    for name in more:
        if (like := next((known[form] for form in _forms(name) if form in known), None)) is not None:
            yield (like, name) if fewer is names else (name, like)


def _forms(name: str) -> Iterator[str]:
    """A name's words and numbers, whole and then without each letter in turn."""
    pieces = [piece.lstrip("0") or "0" for piece in re.findall(r"\d+|[^\W\d_]+", name.casefold())]
    yield " ".join(pieces)
    for index, piece in enumerate(pieces):
        if piece.isalpha() and len(piece) >= _SHORTEST_WORD:
            for letter in range(len(piece) - 1):
                yield " ".join([*pieces[:index], piece[:letter] + piece[letter + 1 :], *pieces[index + 1 :]])
