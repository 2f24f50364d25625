"""The names by which files of labels refer to recordings."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath

from longrnn.files.input_file import format_suffix, stem_of
from longrnn.recordings import WING

_SUFFIXES_OF_RECORDINGS = {".txt", ".dat", *(suffix for each in WING.formats for suffix in each.suffixes.split())}
"""A table of text may have one that names no format."""

_LABELS_ENDING = re.compile(r"[-_. ]+(labels?|annotations?|events|intervals|hypnogram|(table\.\d+\.)?selections)$")
_RECORDING_ENDING = re.compile(r"[-_. ]+(psg|i?eeg|meg|emg|ecg|physio|motion)$")
_SLEEP_EDF = re.compile(r"(s[ct]\d{4}[a-z])[0-9a-z](?=-(psg|hypnogram)$)")
"""In that database, the last character before the hyphen names the scorer."""
_SHORTEST_WORD = 4
"""Shorter words are codes, in which one letter tells recordings apart."""


def of_label_file(path: Path) -> str:
    """Give the name of the recording that a file of labels is named after. Like all here, it is in lower case."""
    return _LABELS_ENDING.sub("", _SLEEP_EDF.sub(r"\1", _folded(stem_of(path))))


def of_cell(cell: str) -> str:
    """Give the name in a table's cell, which may be its file's path."""
    path = Path(PureWindowsPath(cell).name)
    return _folded(stem_of(path) if path.name and format_suffix(path) in _SUFFIXES_OF_RECORDINGS else cell)


def of_recording(name: str) -> list[str]:
    """List the names by which labels may refer to a recording, the closest first."""
    whole = of_cell(name)
    shorter = (_RECORDING_ENDING.sub("", each) for each in (whole, _SLEEP_EDF.sub(r"\1", whole)))
    return [whole, *shorter, _folded(name.partition(".")[0])]


def misspellings(names: Sequence[str], recordings: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Pair names with the recordings from which they differ only by a slip.

    That is a separator, a leading zero, or one letter of a word. Another number or last letter is another recording.
    """
    fewer, more = sorted((names, recordings), key=len)
    known = {form: name for name in fewer for form in _forms(name)}
    for name in more:
        if (like := next((known[form] for form in _forms(name) if form in known), None)) is not None:
            yield (like, name) if fewer is names else (name, like)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def _forms(name: str) -> Iterator[str]:
    """A name's words and numbers, whole and then without each letter in turn."""
    pieces = [piece.lstrip("0") or "0" for piece in re.findall(r"\d+|[^\W\d_]+", name.casefold())]
    yield " ".join(pieces)
    for index, piece in enumerate(pieces):
        if piece.isalpha() and len(piece) >= _SHORTEST_WORD:
            for letter in range(len(piece) - 1):
                yield " ".join([*pieces[:index], piece[:letter] + piece[letter + 1 :], *pieces[index + 1 :]])
